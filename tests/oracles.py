"""Slow, plain versions of the mathematics. They share no code and few methods with the library."""

import numpy as np
from scipy.optimize import brentq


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


def learned(queries, candidates, ridge, shrinkage, neighbor_weight=0.0, sample=slice(None)):
    rows = unit(candidates)
    moment = rows.T @ rows / len(rows) + ridge / rows.shape[1] * np.eye(rows.shape[1])
    embedded = []
    cosines, best = top_k(masked_cosine(queries, rows[sample]), 32)
    for query, leads, ids in zip(queries, cosines - cosines[:, -1:], best, strict=True):
        near = rows[sample][ids]
        local = near.T * leads**2 @ near / (leads @ leads + 1e-8)
        embedded.append(expected_direction(query, moment + neighbor_weight * local, shrinkage))
    return np.array(embedded)
