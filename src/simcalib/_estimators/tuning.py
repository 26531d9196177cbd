"""Chooses the weights of a learned estimator by hiding features of held-out candidates."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from .._kernels import Array, Floats, Ids, Mask
from .._kernels.cosine import CosineKernel
from .._kernels.gaussian import GaussianModel
from .._kernels.panels import Panels
from .._kernels.reports import STATUS_CODES, blank_reports
from .._kernels.store import MASKED_COSINES
from .._stores.base import Store
from .._stores.moments import Moment


class Weights(NamedTuple):
    ridge: float  # as a share of the mean of C's diagonal, 1 / d
    neighbor_weight: float  # 0 for "gaussian"
    shrinkage: float


# With the query, they fill two panels of columns.
N_NEIGHBORS = 31

MISSING_SHARES = (0.2, 0.5, 0.8)
# Trials that share a mask share its Cholesky factor.
TRIALS_PER_MASK = 8
# A trial costs about d^2, so wide data gets fewer masks of each share; so do few rows.
MASKS_BUDGET = 1 << 22
LEAST_MASKS, MOST_MASKS = 4, 24

# The search starts here, and stays here if there is nothing to hold out.
START = Weights(ridge=0.01, neighbor_weight=0.1, shrinkage=1.0)
SEARCH_RANGE = 1e-5, 1e2
SHRINKAGES = 2 ** np.linspace(-2, 2, 33)
# A step must lower the loss, a mean of logarithms, by this much.
LEAST_GAIN = 1e-3


def choose_weights(
    moment: Moment, rows: Store, fixed: dict[str, float], rng: np.random.Generator, n_threads: int
) -> Weights:
    """`rows` are some or all of the candidates in `moment`."""
    weights = START._replace(**fixed)
    if len(fixed) == len(weights) or min(rows.shape) < 2:
        return weights
    trials = Trials(moment, rows, weights.neighbor_weight > 0, rng, n_threads)
    if len(trials.truth) == 0:
        return weights
    shrinkages = np.array([weights.shrinkage]) if "shrinkage" in fixed else SHRINKAGES

    @cache
    def losses(ridge: float, neighbor_weight: float) -> Floats:
        return trials.losses(ridge, neighbor_weight, shrinkages)

    ridge, neighbor_weight, _ = weights
    if "ridge" not in fixed:
        ridge = _descend(lambda value: losses(value, 0.0).min(), ridge, (10, 10**0.5))
    if "neighbor_weight" not in fixed:
        neighbor_weight = _descend(
            lambda value: losses(ridge, value).min(), neighbor_weight, (4, 2)
        )
    best = losses(ridge, neighbor_weight)
    # Where the losses tie, rounding must not decide: take the shrinkage nearest to 1.
    shrinkage = shrinkages[np.argmin(best + LEAST_GAIN * np.abs(np.log(shrinkages + 1e-9)))]
    return Weights(ridge, neighbor_weight, float(shrinkage))


def _descend(loss: Callable[[float], float], value: float, factors: tuple[float, ...]) -> float:
    """Multiply or divide by each factor in turn, for as long as that pays."""
    for factor in factors:
        for step in factor, 1 / factor:
            start = value
            while SEARCH_RANGE[0] <= value * step <= SEARCH_RANGE[1]:
                if not loss(value * step) < loss(value) - LEAST_GAIN:
                    break
                value *= step
            if value != start:
                break
    return value


def hide_features(shares: Floats, d: int, rng: np.random.Generator) -> Mask:
    """A random mask for each share, which hides at least one of the d features and not all."""
    ranks = rng.random((len(shares), d)).argsort(axis=1)
    return np.asarray(ranks < np.clip(np.round(shares * d), 1, d - 1)[:, None])


class Trials:
    """Candidates with features hidden, and the second moment of the others."""

    def __init__(
        self, moment: Moment, rows: Store, is_local: bool, rng: np.random.Generator, n_threads: int
    ) -> None:
        n, d = rows.shape
        n_masks = int(np.clip(min(MASKS_BUDGET // d**2, n // 32), LEAST_MASKS, MOST_MASKS))
        shares = np.repeat(MISSING_SHARES, n_masks)
        hidden = hide_features(shares, d, rng)
        hidden, shares = (np.repeat(each, TRIALS_PER_MASK, axis=0) for each in (hidden, shares))

        held_out = rng.choice(n, min(len(shares), max(1, n // 8)), replace=False)
        ids = np.resize(held_out, len(shares))
        truth = rows.take(ids)
        queries = np.where(hidden, np.nan, truth)
        usable = CosineKernel().encode(queries)["status"] == STATUS_CODES["raw"]
        self.truth, self._queries = truth[usable], queries[usable]
        self._groups = [shares[usable] == share for share in np.unique(shares[usable])]

        self._moment = moment
        self._n_threads = n_threads
        self._parts = lru_cache(2)(moment.without(rows.take(held_out)).parts)
        self._n_neighbors = min(N_NEIGHBORS, n - 2) if is_local else 0
        self._neighbors = self._find_neighbors(rows) if self._n_neighbors else None

    def _find_neighbors(self, rows: Store) -> tuple[Array, Ids, Panels]:
        """Leaves out the trial's own row, or else the last. A duplicate does as well."""
        k = self._n_neighbors + 1
        cosines, found = rows.kernel.top_k(self._queries, MASKED_COSINES, k + 1, self._n_threads)
        found, panels = rows.gather(found)
        is_itself = np.ones(found.shape, bool)
        for trial, row in enumerate(self.truth):
            is_itself[trial, :k] = (panels.take(found[trial, :k]) == row).all(axis=1)
        others = np.arange(k + 1) != is_itself.argmax(axis=1)[:, None]
        return cosines[others].reshape(-1, k), found[others].reshape(-1, k), panels

    def losses(self, ridge: float, neighbor_weight: float, shrinkages: Floats) -> Floats:
        """For each shrinkage, the mean logarithm of two squared errors at each share missing.

        That of the cosines, (x - q)'C(x - q), sees mostly the leading directions. That of the
        vector, |x - q|^2, sees the small ones too, which tell close neighbours apart.
        """
        n_neighbors = self._n_neighbors if neighbor_weight else 0
        x = self._queries.copy()
        q = self.truth
        model = GaussianModel(*self._parts(ridge), n_neighbors, neighbor_weight, 1.0)
        model.embed_near(x, blank_reports(len(x)), self._neighbors, self._n_threads)

        # Another shrinkage s only rescales x, by a = 1 / sqrt(|x|^2 + s (1 - |x|^2)).
        squares = np.sum(x * x, axis=1)
        a = 1 / np.sqrt(squares + shrinkages[:, None] * (1 - squares))
        logs = []
        for form in self._moment.mean_square_product, lambda v: np.sum(v * v, axis=1):
            errors = a * (a - 1) * form(x) + a * form(x - q) + (1 - a) * form(q)  # of a x - q
            logs += [np.log(errors[:, group].mean(axis=1) + 1e-12) for group in self._groups]
        return np.asarray(np.mean(logs, axis=0))
