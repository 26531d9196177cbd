"""Slow, plain versions of the mathematics. They share no code and few methods with the library."""

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import multigammaln


def unit(rows):
    rows = np.asarray(rows, np.float64)
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return np.divide(rows, norms, out=np.zeros_like(rows), where=norms > 0)


def cosine(queries, candidates):
    return unit(queries) @ unit(candidates).T


def masked_cosine(X, Y):
    result = np.empty((len(X), len(Y)))
    for i, x in enumerate(X):
        shared = ~np.isnan(x) & ~np.isnan(Y)
        result[i] = np.sum(unit(np.where(shared, x, 0)) * unit(np.where(shared, Y, 0)), axis=1)
    return result


def trust_region(factor, targets, radius=1.0):
    """For each target, the x with |x| <= radius that minimises |factor x - target|, and its mu."""
    u, s, vt = np.linalg.svd(factor, full_matrices=False)
    kept = s > 1e-13 * s[0]
    u, s, vt = u[:, kept], s[kept], vt[kept]
    solutions, multipliers = [], []
    for c in targets @ u * s:

        def excess(log_mu, c=c):
            return np.linalg.norm(c / (s**2 + np.exp(log_mu))) - radius

        mu = np.exp(brentq(excess, -200, 200, xtol=1e-14)) if excess(-200) > 0 else 0.0
        solutions.append(c / (s**2 + mu) @ vt)
        multipliers.append(mu)
    return np.array(solutions), np.array(multipliers)


def projection(queries, candidates):
    embedded, _ = trust_region(unit(candidates), masked_cosine(queries, candidates))
    return embedded @ unit(candidates).T


def top_k(scores, k):
    ids = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(scores, ids, axis=1), ids


def least_bordered_eigenvalue(kernel, similarities, self_similarity=1.0):
    """Not below 0, beyond rounding, exactly when every row of similarities is valid."""
    return min(
        np.linalg.eigvalsh(np.block([[kernel, v[:, None]], [v, self_similarity]]))[0]
        for v in np.asarray(similarities, np.float64)
    )


def expected_direction(query, moment, shrinkage):
    m, o = np.isnan(query), ~np.isnan(query)
    regression = np.linalg.solve(moment[o][:, o], moment[o][:, m]).T
    filled = query.copy()
    filled[m] = regression @ query[o]
    trace = np.trace(moment[m][:, m] - regression @ moment[o][:, m])
    scale = query[o] @ np.linalg.solve(moment[o][:, o], query[o]) / o.sum()
    return filled / np.sqrt(filled @ filled + shrinkage * trace * scale)


def margins(distances, eps=0.0):
    """Of rows by rising distance, over the last of them."""
    rounding = max(eps**0.5, 1e-6)
    unit = rounding * (distances[-1] ** 0.5 + rounding)
    return np.maximum((distances[-1] - distances) / unit - 0.01, 0)


def learned(
    queries,
    candidates,
    ridge,
    shrinkage,
    neighbor_weight=0.0,
    sample=slice(None),
    least_variance=0.0,
    prior=None,
    weighting=None,
):
    rows = unit(candidates)
    shares = np.ones(len(rows))
    if weighting:
        whitener, nu, size = weighting
        shares *= size * (nu + rows.shape[1]) / (nu + np.sum((rows @ whitener.T) ** 2, axis=1))
    moment = rows.T * shares @ rows / len(rows)
    residual = np.linalg.eigvalsh(moment)[:-1].sum()
    close = 0.02 * (residual if residual > 1e-14 else 1)
    is_coupled = moment.diagonal() >= least_variance / rows.shape[1]
    moment *= np.outer(is_coupled, is_coupled) | np.eye(len(moment), dtype=bool)
    if prior:
        noise, strength = prior
        moment = (len(rows) * moment + strength * np.diag(noise)) / (len(rows) + strength)
    moment += ridge / rows.shape[1] * np.eye(rows.shape[1])
    embedded = []
    cosines, best = top_k(masked_cosine(queries, rows[sample]), 32)
    for query, distances, ids in zip(queries, (1 - cosines).clip(0), best, strict=True):
        weights = margins(distances) ** 2
        weights[-1] = 1
        weights /= weights.sum()
        near = rows[sample][ids[:-1]]
        local = near.T * weights[:-1] @ near / np.clip(weights @ distances / close, 1e-3, 1)
        embedded.append(expected_direction(query, moment + neighbor_weight * local, shrinkage))
    return np.array(embedded)


def scores(metric, X, Y):
    return {
        "cosine": lambda: 1 - cdist(X, Y, "cosine"),
        "correlation": lambda: 1 - cdist(X, Y, "correlation"),
        "inner_product": lambda: np.float64(X) @ np.float64(Y).T,
        "euclidean": lambda: cdist(X, Y),
    }[metric]()


def masked_scores(metric, X, Y):
    """Pair by pair, over the shared features. Sums are scaled up to all the features."""
    result = np.full((len(X), len(Y)), 0 if metric == "cosine" else np.nan, float)
    for i, j in np.ndindex(result.shape):
        shared = ~np.isnan(X[i] + Y[j])
        x, y = np.float64(X[i, shared]), np.float64(Y[j, shared])
        if len(x) == 0:
            continue
        if metric == "correlation":
            x, y = (row - row.mean() if np.ptp(row) else 0 * row for row in (x, y))
        if metric == "inner_product":
            result[i, j] = x @ y / shared.mean()
        elif metric == "euclidean":
            result[i, j] = np.linalg.norm(x - y) / shared.mean() ** 0.5
        else:
            result[i, j] = unit(x) @ unit(y)
    return result


def condition(row, mean, covariance):
    """The row filled, the covariance of its errors, and its squared Mahalanobis distance."""
    m, o = np.isnan(row), ~np.isnan(row)
    inverse = np.linalg.inv(covariance[o][:, o])
    filled, errors = row.copy(), np.zeros(covariance.shape)
    filled[m] = mean[m] + covariance[m][:, o] @ inverse @ (row - mean)[o]
    errors[np.ix_(m, m)] = covariance[m][:, m] - covariance[m][:, o] @ inverse @ covariance[o][:, m]
    return filled, errors, (row - mean)[o] @ inverse @ (row - mean)[o]


def matrix_of(covariance):
    factors, rest = covariance.split()
    return factors.T @ factors + (rest if rest.ndim == 2 else np.diag(rest))


def expected_statistics(rows, mean, covariance, nu=np.inf):
    """The mean and the scatter of the E step. A Student-t's weights count in the scatter alone."""
    filled, errors, squares = map(
        np.array, zip(*(condition(r, mean, covariance) for r in rows), strict=True)
    )
    weights = np.ones(len(rows))
    if nu < np.inf:
        weights = (nu + np.isfinite(rows).sum(axis=1)) / (nu + squares)
    centred = filled - filled.mean(axis=0)
    return filled.mean(axis=0), (centred.T * weights @ centred + errors.sum(0)) / weights.mean()


def log_evidence(scatter, n, noise, strength):
    """Of n Gaussian rows, under an inverse Wishart of scale strength x diag(noise)."""
    d, scale = len(scatter), strength * np.diag(noise)
    gammas = multigammaln((strength + n) / 2, d) - multigammaln(strength / 2, d)
    before, after = np.linalg.slogdet(scale)[1], np.linalg.slogdet(scale + scatter)[1]
    return gammas + strength / 2 * before - (strength + n) / 2 * after - n * d / 2 * np.log(np.pi)


def residual_variances(scatter, n, noise, strength):
    for _ in range(3):
        noise = 1 / np.linalg.inv((scatter + strength * np.diag(noise)) / (n + strength)).diagonal()
    return noise


def near_mixture(row, mean, covariance, pool, pool_gaps, weight, eps):
    """The mean and the covariance of the model mixed with the row's neighbours."""
    distances = np.nanmean((pool - row) ** 2, axis=1)
    ids = np.argsort(distances, kind="stable")[:32]
    ranked = np.r_[distances[ids[:-1]], max(distances[ids[-1]], eps, 1e-12)]
    weights = margins(ranked, eps) * (~pool_gaps[ids])[:, np.isnan(row)].mean(axis=1)
    weights *= (~pool_gaps[ids])[:, ~np.isnan(row)].any(axis=1)
    if not weights.any():
        return mean, covariance
    weight *= weights.sum() / (weights.sum() + 1)
    share, offset = weight / (1 + weight), np.average(pool[ids], 0, weights) - mean
    near = np.cov(pool[ids].T, aweights=weights, bias=True)
    mixed = (1 - share) * covariance + share * near + share * (1 - share) * np.outer(offset, offset)
    return mean + share * offset, mixed


def recall(ids, true_ids):
    return (ids[:, :, None] == true_ids[:, None]).sum() / true_ids.size
