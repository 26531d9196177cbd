"""Chooses the weights of the scale-free model by hiding features of held-out candidates."""

from functools import cache, lru_cache

import numpy as np

from .._kernels import Floats, Ids
from .._kernels.scanning.panels import Panels
from .._kernels.reports import STATUS_CODES
from .._kernels.scanning.store import MASKED_COSINES
from .._metrics.cosine import COSINE
from .._stores.base import Store
from .._stores.moments import Moment
from .direction_model import DirectionFiller, Weights
from .filler import N_NEIGHBORS
from .options import LIMITS
from .trials import HOLD_OUT_EVERY, LEAST_GAIN, block_masks, descend, random_masks

# The search starts here, and stays here if there is nothing to hold out. The ridge and its range
# fall with the minor variance, which is small when the rows crowd about one direction.
START = Weights(ridge=0.01, neighbor_weight=0.1, shrinkage=1.0)
SEARCH_RANGE = 1e-5, 1e2
SHRINKAGES = 2 ** np.linspace(-2, 2, 33)
# Recall counts every query alike. So the neighbours' weight is searched again, on blocks too, by
# this power of the squared errors, which the hardest trials do not dominate. It needs a clear gain.
ROBUST_POWER = 0.25
CLEAR_GAIN = 0.01


def choose_weights(
    moment: Moment,
    variance: float,
    rows: Store,
    fixed: dict[str, float],
    rng: np.random.Generator,
    n_threads: int,
) -> Weights:
    """`rows` are some or all of the candidates in `moment`, whose minor variance is given."""
    scale = 10.0 ** np.ceil(np.log10(min(variance, 1)))
    least, most = (max(LIMITS["ridge"][0], float(scale * end)) for end in SEARCH_RANGE)
    weights = START._replace(ridge=max(least, float(scale * START.ridge)))._replace(**fixed)
    if len(fixed) == len(weights) or min(rows.shape) < 2:
        return weights
    trials = Trials(moment, variance, rows, weights.neighbor_weight > 0, rng, n_threads)
    if len(trials.truth) == 0:
        return weights
    shrinkages = np.array([weights.shrinkage]) if "shrinkage" in fixed else SHRINKAGES

    @cache
    def errors(ridge: float, neighbor_weight: float) -> Floats:
        return trials.errors(ridge, neighbor_weight, shrinkages)

    def robust_loss(weight: float) -> float:
        return float(trials.robust_losses(errors(ridge, weight)).min())

    def loss(ridge: float, weight: float) -> float:
        return float(trials.losses(errors(ridge, weight)).min())

    ridge, weight, _ = weights
    if "ridge" not in fixed:
        ridge = descend(lambda value: loss(value, 0.0), ridge, (10, 10**0.5), (least, most))
    if "neighbor_weight" not in fixed:
        weight = descend(lambda value: loss(ridge, value), weight, (4, 2), SEARCH_RANGE)
        weight = descend(robust_loss, weight, (4,), SEARCH_RANGE, CLEAR_GAIN)
    best = trials.losses(errors(ridge, weight))
    # Where the losses tie, rounding must not decide: take the shrinkage nearest to 1.
    shrinkage = shrinkages[np.argmin(best + LEAST_GAIN * np.abs(np.log(shrinkages + 1e-9)))]
    return Weights(ridge, weight, float(shrinkage))


class Trials:
    """Candidates with features hidden, and the second moment of the others. Needs two of each."""

    def __init__(
        self,
        moment: Moment,
        variance: float,
        rows: Store,
        is_local: bool,
        rng: np.random.Generator,
        n_threads: int,
    ) -> None:
        n, d = rows.shape
        hidden = random_masks(rows.shape, rng)
        held_out = rng.choice(n, min(len(hidden), max(1, n // HOLD_OUT_EVERY)), replace=False)
        blocks = block_masks(rows.shape, rng)
        hidden = np.vstack([hidden, blocks])
        kinds = np.arange(len(hidden)) // len(blocks)
        truth = rows.take(np.resize(held_out, len(kinds)))
        queries = np.where(hidden, np.nan, truth)
        usable = COSINE.kernel.encode(queries)["status"] == STATUS_CODES["raw"]
        self.truth, self.hidden, self._queries = truth[usable], hidden[usable], queries[usable]
        self._groups = [kinds[usable] == kind for kind in np.unique(kinds[usable])]
        self._n_random = np.count_nonzero(np.unique(kinds[usable]) < kinds[-1])

        self._moment = moment
        self._variance = variance
        self._rows = rows
        self._n_threads = n_threads
        others = moment.without(rows.take(held_out))
        self._parts = lru_cache(2)(lambda ridge: others.parts(ridge / d).for_results_in(rows.dtype))
        self._n_neighbors = min(N_NEIGHBORS, n - 2) if is_local else 0
        self.neighbors = self._find_neighbors() if self._n_neighbors else None

    def _find_neighbors(self) -> tuple[Ids, Panels]:
        """Leaves out the trial's own row, or else the last. A duplicate does as well."""
        k = self._n_neighbors + 1
        _, found = self._rows.kernel.top_k(self._queries, MASKED_COSINES, k + 1, self._n_threads)
        found, panels = self._rows.gather(found)
        is_itself = np.ones(found.shape, bool)
        for trial, row in enumerate(self.truth):
            is_itself[trial, :k] = (panels.take(found[trial, :k].clip(0)) == row).all(axis=1)
        others = np.arange(k + 1) != is_itself.argmax(axis=1)[:, None]
        return found[others].reshape(-1, k), panels

    def filler(self, weights: Weights) -> DirectionFiller:
        near = self._variance, self._rows, self._n_neighbors, self._n_threads
        return DirectionFiller.of(self._parts(weights.ridge), weights, *near)

    def losses(self, errors: Floats) -> Floats:
        """For each shrinkage, the mean logarithm of the mean errors at each random share."""
        groups = self._groups[: self._n_random or None]
        return self._mean_log([errors[..., group].mean(axis=-1) for group in groups])

    def robust_losses(self, errors: Floats) -> Floats:
        """The same with the blocks, and with a mean of ROBUST_POWER."""
        powers = errors**ROBUST_POWER
        means = [powers[..., group].mean(axis=-1) ** (1 / ROBUST_POWER) for group in self._groups]
        return self._mean_log(means)

    def _mean_log(self, means: list[Floats]) -> Floats:
        return np.asarray(np.log(np.vstack(means) + 1e-12 * self._variance).mean(axis=0))

    def errors(self, ridge: float, neighbor_weight: float, shrinkages: Floats) -> Floats:
        """Two squared errors, for each shrinkage and each trial.

        That of the cosines, (x - q)'C(x - q), sees mostly the leading directions. That of the
        vector, |x - q|^2, sees the small ones too, which tell close neighbours apart.
        """
        x = self._queries.copy()
        q = self.truth
        kernel = self.filler(Weights(ridge, neighbor_weight, 1.0)).kernel
        kernel.run(x, self.neighbors, self._n_threads)

        # Another shrinkage s only rescales x, by a = 1 / sqrt(|x|^2 + s (1 - |x|^2)).
        squares = np.sum(x * x, axis=1)
        a = 1 / np.sqrt(squares + shrinkages[:, None] * (1 - squares))
        forms = self._moment.mean_square_product, lambda v: np.sum(v * v, axis=1)
        return np.abs(
            [a * (a - 1) * form(x) + a * form(x - q) + (1 - a) * form(q) for form in forms]
        )
