"""A Gaussian of rows whose gaps lie beyond known limits. An ordinary gap has none. EM fits it, with
expectation propagation for each row's gaps."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from ..._inputs.limits import Limits
from ..._kernels import Floats, Ids, Mask
from ..._kernels.lapack import cholesky, gram
from ..._runtime.progress import CountStep, tick
from ..columns.moments import FEW
from ..em.loop import FINE_TOL, Run, run_em
from ..em.prior import LEAST_NOISE
from ..gaussian.covariance import DenseCovariance, Loadings
from ..gaussian.distribution import Distribution
from ..kinds import is_wide
from .propagation import Marginals, Sites, marginals
from .truncated import Beyond

# A site moves this share of the way in each pass. New rows get so many passes.
DAMPING, N_PASSES = 0.7, 6
# A site with a negative precision takes at most this share of the room that its row has.
MOST_WIDENING = 0.9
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
    def of(cls, rows: Floats, limits: Limits, weights: Floats | None = None) -> Self:
        """By EM. The entries are within a few orders of 1, and each column has two that differ.
        The rows may have `weights` of about 1."""
        (n, d), gaps = rows.shape, np.isnan(rows)
        weights = np.ones(n) if weights is None else weights
        counts = np.einsum("i,ij->j", weights, ~gaps)
        origins = np.nansum(weights[:, None] * rows, axis=0) / counts
        squares = np.nansum(weights[:, None] * (rows - origins) ** 2, axis=0)
        columns, limits, repeats = _distinct(gaps, limits.map(lambda own: own - origins), weights)
        totals = counts + np.bincount(columns, repeats, d)

        def step(given: tuple[Floats, Floats]) -> tuple[tuple[Floats, Floats], float]:
            means, variances = Beyond(given[0][columns], given[1][columns], limits).moments()
            mean = np.bincount(columns, repeats * means, d) / totals
            variance = squares + np.bincount(columns, repeats * (means**2 + variances), d)
            variance = variance / totals - mean**2
            change = np.max(np.abs(mean - given[0]) * np.sqrt(counts / variance), initial=0)
            return (mean, np.sqrt(variance)), float(change)

        mean, deviation = run_em(step, (0 * origins, np.sqrt(squares / counts)), FINE_TOL).found
        beyond = repeats * Beyond(mean[columns], deviation[columns], limits).log_chances()
        seen = (squares + counts * mean**2) / deviation**2 + 2 * counts * np.log(deviation)
        return cls(origins + mean, deviation, np.bincount(columns, beyond, d) - seen / 2)

    def standardize(self, rows: Floats) -> Floats:
        return np.asarray((rows - self.means) / self.deviations)


def _distinct(gaps: Mask, limits: Limits, weights: Floats) -> tuple[Ids, Limits, Floats]:
    """The columns and the limits of the gaps that have one, and the weight of each run of those."""
    cells = (gaps & limits.exist).T
    (columns, rows), limits = np.nonzero(cells), limits.map(np.transpose).at(cells)
    keys, is_new = np.fmin([columns, *limits], np.inf), np.ones(len(columns), bool)
    is_new[1:] = np.any(keys[:, 1:] != keys[:, :-1], axis=0)
    repeats = np.add.reduceat(weights[rows], np.flatnonzero(is_new))
    return columns[is_new], limits.at(is_new), repeats


class Propagation:
    """The sites of some rows, which stay as the model changes."""

    def __init__(self, rows: Floats, limits: Limits, n_threads: int) -> None:
        rows = np.ascontiguousarray(rows)
        self.gaps: Mask = np.isnan(rows)
        self._rows, self._n_threads = rows, n_threads
        self._limits = limits.at(self.gaps)
        self.sites = Sites(*np.zeros((2, *rows.shape)))

    def step(self, given: Distribution) -> tuple[Beyond, Marginals]:
        """One pass. Returns each gap as all else leaves it, and the Gaussians before the pass."""
        (precisions, shifts), gaps = self.sites, self.gaps
        precisions[gaps] = np.maximum(precisions[gaps], least := -self._rooms(given))
        about = Sites(precisions, shifts - precisions * given.mean)
        found = marginals(given.covariance, self._rows - given.mean, about, self._n_threads)
        inverses, old = 1 / found.variances[gaps], Sites(precisions[gaps], shifts[gaps])
        rests = np.maximum(inverses - old.precisions, 1e-10 * inverses)
        pulls = (found.means + given.mean)[gaps] * inverses - old.shifts
        cavities = Beyond(pulls / rests, rests**-0.5, self._limits)
        means, variances = cavities.moments()
        rate = (DAMPING if old.precisions.any() else 1) * self._limits.exist
        wanted = np.maximum(1 / variances - rests, least)
        precisions[gaps] += rate * (wanted - old.precisions)
        shifts[gaps] += rate * (means * (rests + wanted) - pulls - old.shifts)
        return cavities, found

    def _rooms(self, given: Distribution) -> Floats:
        """How far below 0 the precision of each gap's site may go.

        A gap that may lie on either side is wider than its cavity, which takes a negative one. The
        precision of a row's gaps stays positive definite while it is diagonally dominant.
        """
        has_both = self._limits.are_both
        if not (has_both.any() and isinstance(given.covariance, DenseCovariance)):
            return np.zeros(len(has_both))
        diagonal = (precision := given.inverted.precision).diagonal()
        shares = 2 - self.gaps @ (np.abs(precision) / np.sqrt(np.outer(diagonal, diagonal)))
        is_dominant = np.all(shares > 0, axis=1, where=self.gaps, keepdims=True)
        return np.asarray((MOST_WIDENING * shares * diagonal * is_dominant)[self.gaps] * has_both)

    def settled(self, given: Distribution) -> Beyond:
        for _ in range(N_PASSES - 1):
            self.step(given)
        return self.step(given)[0]

    def normal_scores(self, given: Distribution, chances: Callable[[int], Floats]) -> Floats:
        """Random ones for the gaps, with the correlations that each row's have. `chances` gives so
        many uniform numbers for each row.

        A draw x from the model, less its mean given what x would have shown, has the covariance of
        the gaps. It shows its observed entries, and to each site itself with that site's noise.
        """
        from scipy.special import ndtri  # which would slow the import of the package

        (factors, rest), d = given.covariance.split(), len(given.mean)
        own, noise, shared = np.split(ndtri(chances(2 * d + len(factors))), [d, 2 * d], axis=1)
        x = shared @ factors + (own @ cholesky(rest).T if rest.ndim == 2 else own * np.sqrt(rest))
        precisions = self.sites.precisions.clip(0)
        sites = Sites(precisions, precisions * x + np.sqrt(precisions) * noise)
        found = marginals(given.covariance, np.where(self.gaps, np.nan, x), sites, self._n_threads)
        return np.asarray((x - found.means)[self.gaps] / np.sqrt(found.variances[self.gaps]))

    def filled(self, fills: Floats) -> Floats:
        rows = self._rows.copy()
        rows[self.gaps] = fills
        return rows


def usual_shrinkage(n: int, d: int) -> float:
    return PRIOR_ROWS_PER_COLUMN * d / (n + PRIOR_ROWS_PER_COLUMN * d)


def fit_censored(
    rows: Floats,
    limits: Limits,
    shrinkage: float,
    tol: float,
    max_iter: int,
    n_threads: int,
    count_step: CountStep = tick,
    weights: Floats | None = None,
) -> Run[Distribution]:
    """The rows are in the units of their `Margins`. `shrinkage` is that of a full covariance's
    correlations, towards their mean. Factors go without the rows' `weights`, as a heavy row would
    pass for one."""
    (n, d), propagation = rows.shape, Propagation(rows, limits, n_threads)
    has_limit = limits.exist.any(axis=0)
    shares = (np.ones(n) / n if weights is None else weights / weights.sum())[:, None]

    def improved(given: Distribution) -> Distribution:
        cavities, found = propagation.step(given)
        means, variances = cavities.moments()
        filled, spreads = propagation.filled(means), np.zeros(rows.shape)
        spreads[propagation.gaps] = variances
        mean, left = (shares * filled).sum(axis=0), (shares * spreads).sum(axis=0) + LEAST_NOISE
        filled -= mean
        if found.total is None:
            # Factors that were fitted to a column's own fills push those too low. So its mean
            # moves to bring the filled column towards the mean of its `Margins`, which is 0.
            moved = KEPT_SHIFT * given.mean - has_limit * mean
            return Distribution(moved, _factors_of(filled, left))
        # The gaps' covariance keeps its correlations, and takes the variances of the pass.
        sizes = np.sqrt(left / (found.total.diagonal() + LEAST_NOISE))
        matrix = gram(filled * np.sqrt(shares)) + found.total * np.outer(sizes, sizes)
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
