"""A Gaussian of rows whose gaps lie below known limits. A column of ordinary gaps has an infinite
limit. EM fits it, with expectation propagation for each row's gaps."""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Floats, Mask
from ..._kernels.lapack import gram
from ..._runtime.progress import CountStep, tick
from ..columns.moments import FEW
from ..em.loop import FINE_TOL, Run, run_em
from ..em.prior import LEAST_NOISE
from ..gaussian.covariance import DenseCovariance, Loadings
from ..gaussian.distribution import Distribution
from ..kinds import is_wide
from .propagation import Marginals, Sites, joint, marginals
from .truncated import Truncated

# A site moves this share of the way in each pass. New rows get so many passes.
DAMPING, N_PASSES = 0.7, 6
# A long table has a full covariance, shrunk as by so many prior rows for each column.
PRIOR_ROWS_PER_COLUMN = 0.2
# A wide one has at most so many factors, and one for every few rows.
MOST_FACTORS = 16
# Below 1, so that the mean of a column with few gaps settles.
KEPT_SHIFT = 0.9


class Margins(NamedTuple):
    """Each column's own censored Gaussian."""

    means: Floats
    deviations: Floats
    log_likelihoods: Floats

    @classmethod
    def of(cls, rows: Floats, limits: Floats) -> Self:
        """By EM. The entries are within a few orders of 1, and each column has two that differ."""
        from scipy.special import log_ndtr  # which would slow the import of the package

        counts, origins = np.sum(~np.isnan(rows), axis=0), np.nanmean(rows, axis=0)
        squares = np.nansum((rows - origins) ** 2, axis=0)
        below = (len(rows) - counts) * (limits < np.inf)

        def step(given: Truncated) -> tuple[Truncated, float]:
            means, variances = given.moments()
            mean = below * means / (counts + below)
            variance = (squares + below * (means**2 + variances)) / (counts + below) - mean**2
            change = np.max(np.abs(mean - given.means) * np.sqrt(counts / variance), initial=0)
            return given._replace(means=mean, deviations=np.sqrt(variance)), float(change)

        start = Truncated(0 * origins, np.sqrt(squares / counts), limits - origins)
        found = run_em(step, start, FINE_TOL).found
        mean, variance = found.means, found.deviations**2
        seen = (squares + counts * mean**2) / variance + counts * np.log(variance)
        return cls(origins + mean, found.deviations, below * log_ndtr(found.reaches()) - seen / 2)


class Propagation:
    """The sites of some rows, which stay as the model changes. `limits` has one for each entry."""

    def __init__(self, rows: Floats, limits: Floats, n_threads: int) -> None:
        rows = np.ascontiguousarray(rows)
        self.gaps: Mask = np.isnan(rows)
        self._rows, self._n_threads = rows, n_threads
        self._limits = np.broadcast_to(limits, rows.shape)[self.gaps]
        self.sites = Sites(*np.zeros((2, *rows.shape)))

    def step(self, given: Distribution) -> tuple[Truncated, Marginals]:
        """One pass. Returns each gap as all else leaves it, and the Gaussians before the pass."""
        (precisions, shifts), gaps = self.sites, self.gaps
        about = Sites(precisions, shifts - precisions * given.mean)
        found = marginals(given.covariance, self._rows - given.mean, about, self._n_threads)
        inverses, old = 1 / found.variances[gaps], Sites(precisions[gaps], shifts[gaps])
        rests = np.maximum(inverses - old.precisions, 1e-10 * inverses)
        pulls = (found.means + given.mean)[gaps] * inverses - old.shifts
        cavities = Truncated(pulls / rests, rests**-0.5, self._limits)
        means, variances = cavities.moments()
        rate = (DAMPING if old.precisions.any() else 1) * (self._limits < np.inf)
        precisions[gaps] += rate * ((1 / variances - rests).clip(0) - old.precisions)
        shifts[gaps] += rate * (means / variances - pulls - old.shifts)
        return cavities, found

    def settled(self, given: Distribution) -> Truncated:
        for _ in range(N_PASSES - 1):
            self.step(given)
        return self.step(given)[0]

    def normal_scores(self, given: Distribution, seeds: list[int]) -> Floats:
        """Random ones for the gaps, with the correlations that each row's have."""
        scores = [np.empty(0)]
        for gaps, precisions, seed in zip(self.gaps, self.sites.precisions, seeds, strict=True):
            own = joint(given.covariance, gaps, precisions)
            scores.append(own.draw(np.random.default_rng(seed)) / np.sqrt(own.diagonal()))
        return np.concatenate(scores)

    def filled(self, fills: Floats) -> Floats:
        rows = self._rows.copy()
        rows[self.gaps] = fills
        return rows


def usual_shrinkage(n: int, d: int) -> float:
    return PRIOR_ROWS_PER_COLUMN * d / (n + PRIOR_ROWS_PER_COLUMN * d)


def fit_censored(
    rows: Floats,
    limits: Floats,
    shrinkage: float,
    tol: float,
    max_iter: int,
    n_threads: int,
    count_step: CountStep = tick,
) -> Run[Distribution]:
    """The rows are in the units of their `Margins`. `shrinkage` is that of a full covariance's
    correlations, towards their mean."""
    (n, d), propagation = rows.shape, Propagation(rows, limits, n_threads)
    has_limit = np.any(np.atleast_2d(limits) < np.inf, axis=0)

    def improved(given: Distribution) -> Distribution:
        cavities, found = propagation.step(given)
        means, variances = cavities.moments()
        filled, spreads = propagation.filled(means), np.zeros(rows.shape)
        spreads[propagation.gaps] = variances
        mean, left = filled.mean(axis=0), spreads.mean(axis=0) + LEAST_NOISE
        filled -= mean
        if found.total is None:
            # Factors that were fitted to a column's own fills push those too low. So its mean
            # moves to bring the filled column towards the mean of its `Margins`, which is 0.
            moved = KEPT_SHIFT * given.mean - has_limit * mean
            return Distribution(moved, _factors_of(filled, left))
        # The gaps' covariance keeps its correlations, and takes the variances of the pass.
        sizes = np.sqrt(left / (found.total.diagonal() + LEAST_NOISE))
        matrix = gram(filled) / n + found.total * np.outer(sizes, sizes)
        matrix.flat[:: d + 1] += LEAST_NOISE
        return Distribution(mean, DenseCovariance(shrunk_to_equal(matrix, shrinkage)))

    def step(given: Distribution) -> tuple[Distribution, float]:
        return (found := improved(given)), found.distance(given)

    start = Loadings(np.zeros((0, d)), np.ones(d))
    first = Distribution(np.zeros(d), start if is_wide(n, d) else DenseCovariance(np.eye(d)))
    return run_em(step, first, tol, max_iter, count_step)


def shrunk_to_equal(matrix: Floats, share: float) -> Floats:
    d, roots = len(matrix), np.sqrt(matrix.diagonal())
    mean = (1 / roots @ matrix @ (1 / roots) - d) / max(1, d * (d - 1))
    target = np.outer(roots, roots * np.clip(mean, -0.99 / max(1, d - 1), 0.99))
    np.fill_diagonal(target, matrix.diagonal())
    return np.asarray((1 - share) * matrix + share * target)


def _factors_of(centred: Floats, left: Floats) -> Loadings:
    """Those that stand out from the eigenvalues of noise, each shrunk by what noise adds to it.

    Each column keeps the mean and the variance of its `Margins`. With so few rows, its own low
    fills would otherwise widen it, which lowers them further.
    """
    n, d = centred.shape
    variances = np.einsum("ij,ij->j", centred, centred) / n + left
    values, vectors = np.linalg.eigh(gram((centred / np.sqrt(variances * n)).T))
    most = min(MOST_FACTORS, n // FEW)
    values, vectors = values[::-1], vectors[:, ::-1]
    bulk = max(values[most:].sum() / max(1, n - 1 - most), 1e-12)
    is_kept = values[:most] > bulk * (1 + (n / d) ** 0.5) ** 2
    shares = (1 - bulk * (1 + n / d) / values[:most][is_kept]) ** 0.5
    factors = (vectors[:, :most][:, is_kept] * shares).T @ centred / np.sqrt(n)
    noise = 1 - np.einsum("ij,ij->j", factors, factors) / variances
    # The noise is raised by what the fit took of it.
    raised = noise * n / max(1, n - 1 - len(factors))
    factors /= np.sqrt(variances * (1 - noise + raised))
    return Loadings(factors, raised / (1 - noise + raised) + LEAST_NOISE)
