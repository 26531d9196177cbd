"""Fits the scale-free model, and chooses its weights by hiding features of held-out rows."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..._kernels import Floats, Ids
from ..base import N_NEIGHBORS
from ..gaussian.covariance import LEAST_RIDGE, Covariance
from ..holdout.choice import LEAST_GAIN, search_weight
from ..holdout.near_copies import near_copies
from ..holdout.split import HOLD_OUT_EVERY, N_KINDS, Trials, block_masks, random_masks
from ..holdout.validation import Validation
from .model import ScaleFreeModel, UnitRows, Weights, residual_variance_of, to_unit_length

# The search starts here, and stays here if there is nothing to hold out. The ridge and its range
# fall with the residual variance, which is small when the rows crowd about one direction.
START = Weights(ridge=0.01, neighbor_weight=0.1, shrinkage=1.0)
SEARCH_RANGE = 1e-5, 1e2
SHRINKAGES = 2 ** np.linspace(-2, 2, 33)
# Recall counts every query alike. So the neighbours' weight is searched again, on blocks too, by
# this power of the squared errors, which the hardest trials do not dominate. It needs a clear gain.
ROBUST_POWER = 0.25
CLEAR_GAIN = 0.01
# With so many columns, a query's time is mostly its Cholesky factor.
LEAST_COUPLED, LEAST_VARIANCES, MOST_WORK_LEFT = 256, (0.1, 0.03, 0.01, 1e-3, 1e-6), 0.8
# A shortlist may lose this share of what the neighbours gain. It pays only among so many rows.
SHORTLISTS, LOST_GAIN, ROWS_PER_SHORTLISTED = 2 ** np.arange(8, 12), 0.05, 64


def fit_scale_free(
    moment: Covariance,
    rows: UnitRows,
    fixed: dict[str, float],
    shortlist: int | None,
    rng: np.random.Generator,
    n_threads: int,
) -> ScaleFreeModel:
    """`rows` are some or all of those in the second `moment`."""
    variance = residual_variance_of(moment)
    scale = 10.0 ** np.ceil(np.log10(min(variance, 1)))
    least, most = (max(LEAST_RIDGE, float(scale * end)) for end in SEARCH_RANGE)
    weights = START._replace(ridge=max(least, float(scale * START.ridge)))._replace(**fixed)
    model = ScaleFreeModel.of(moment, weights, variance, rows.shape[1])
    model = replace(model, shortlist=shortlist or 0)
    chooses_shortlist = shortlist is None and _may_shortlist(model, rows)
    least_variances = [] if "least_variance" in fixed else _least_variances(moment, rows.shape[1])
    if fixed.keys() >= set(Weights._fields[:3]) and not (chooses_shortlist or least_variances):
        return model
    if not (trial := _trial_of(replace(model, shortlist=0), rows, rng, n_threads)):
        return model
    check, passed = trial
    shrinkages = np.array([weights.shrinkage]) if "shrinkage" in fixed else SHRINKAGES
    losses = _Losses(check, moment, shrinkages, n_threads)

    ridge, weight, _, least_variance = weights
    if "ridge" not in fixed:
        ridge = search_weight(
            lambda value: losses.plain(value, 0.0).min(),
            ridge,
            (100, 10, 10**0.5),
            (least, most),
            scans=True,
        )
    if "neighbor_weight" not in fixed:
        weight = search_weight(
            lambda value: losses.plain(ridge, value).min(), weight, (4, 2), SEARCH_RANGE
        )
        weight = search_weight(
            lambda value: losses.robust(ridge, value).min(), weight, (4,), SEARCH_RANGE, CLEAR_GAIN
        )
    # Where the losses tie, rounding must not decide: take the shrinkage nearest to 1.
    best = losses.plain(ridge, weight) + LEAST_GAIN * np.abs(np.log(shrinkages + 1e-9))
    chosen = Weights(ridge, weight, float(shrinkages[np.argmin(best)]), least_variance)

    def loss_with(changed: Validation[ScaleFreeModel]) -> float:
        return float(_Losses(changed, moment, shrinkages, n_threads).plain(ridge, weight).min())

    exact = losses.plain(ridge, weight).min()
    for variance in least_variances:
        tried = chosen._replace(least_variance=variance)
        cheaper = check._replace(models=[check.models[0].with_weights(tried)])
        if (loss := loss_with(cheaper)) - exact <= CLEAR_GAIN:
            chosen, check, exact = tried, cheaper, loss
            break
    model = model.with_weights(chosen)
    if not chooses_shortlist:
        return model
    alone = losses.plain(ridge, 0.0).min()
    blind = check.models[0].with_weights(model.chosen)
    for size in SHORTLISTS[rows.shape[0] >= SHORTLISTS * ROWS_PER_SHORTLISTED].tolist():
        near = replace(blind, shortlist=size).neighbors(check.trials.queries(), n_threads, passed)
        if loss_with(check._replace(neighbors=near)) - exact <= max(
            LOST_GAIN * (alone - exact), CLEAR_GAIN
        ):
            return replace(model, shortlist=size)
    return model


def _least_variances(moment: Covariance, d: int) -> list[float]:
    """Those that would save much of a query's time, most first."""
    if len(moment.coupled()) < LEAST_COUPLED:
        return []
    counts = {own: len(moment.independent_below(own / d).coupled()) for own in LEAST_VARIANCES}
    return [own for own, count in counts.items() if (count / d) ** 3 < MOST_WORK_LEFT]


def _may_shortlist(model: ScaleFreeModel, rows: UnitRows) -> bool:
    """It pays if the fill that guides it takes far less time than reading the rows."""
    has_neighbors = rows.kernel.has_head and model.chosen.neighbor_weight > 0
    return has_neighbors and rows.kernel.scan_work > 4 * model.guide.work_per_query


def validation_of(
    model: ScaleFreeModel, rows: UnitRows, rng: np.random.Generator, n_threads: int
) -> Validation[ScaleFreeModel] | None:
    """On some of the rows that the model has seen. None if there is nothing to hold out."""
    trial = _trial_of(model, rows, rng, n_threads)
    return trial and trial[0]


def _trial_of(
    model: ScaleFreeModel, rows: UnitRows, rng: np.random.Generator, n_threads: int
) -> tuple[Validation[ScaleFreeModel], Ids] | None:
    """And the rows that each trial may not draw on."""
    n = rows.shape[0]
    if min(rows.shape) < 2:
        return None
    masks = random_masks(rows.shape, rng)
    numbers = rng.choice(n, min(len(masks), max(1, n // HOLD_OUT_EVERY)), replace=False)
    held_out = rows.take(numbers)
    trials = Trials.of(held_out, np.vstack([masks, block_masks(rows.shape, rng)]))
    if not (trials := trials.some((np.abs(trials.queries()) > 0).any(axis=1))):
        return None
    copies = near_copies(held_out, rows.kernel, n_threads)
    twins = np.setdiff1d(copies, [-1, *numbers])[: max(0, n - len(numbers) - 1)]
    covariance = model.distribution.covariance.without(np.r_[held_out, rows.take(twins)])
    others = model.distribution._replace(covariance=covariance)
    most = min(N_NEIGHBORS, n - 2)
    blind = replace(model, distribution=others, pool=rows, most_neighbors=most, dtype=rows.dtype)
    passed = np.c_[numbers, copies][trials.sources]
    return Validation([blind], trials, blind.neighbors(trials.queries(), n_threads, passed)), passed


class _Losses:
    """Each is for a ridge and a neighbours' weight, and has an entry for each shrinkage."""

    def __init__(
        self,
        check: Validation[ScaleFreeModel],
        moment: Covariance,
        shrinkages: Floats,
        n_threads: int,
    ) -> None:
        (blind,), trials, self._neighbors = check
        self._with_ridge = lru_cache(2)(
            lambda r: blind.with_weights(blind.chosen._replace(ridge=r))
        )
        self._floor = 1e-12 * blind.residual_variance
        self._moment, self._shrinkages, self._n_threads = moment, shrinkages, n_threads
        self._truth, self._queries = trials.truth, trials.queries()
        to_unit_length(self._queries)
        kinds = np.unique(trials.kinds)
        self._groups = [trials.kinds == kind for kind in kinds]
        self._n_random = np.count_nonzero(kinds < N_KINDS - 1)
        self._known: dict[tuple[float, ...], Floats] = {}

    def plain(self, ridge: float, weight: float) -> Floats:
        """The mean logarithm of the mean errors at each random share."""
        errors, groups = self._errors(ridge, weight), self._groups[: self._n_random or None]
        return self._mean_log([errors[..., group].mean(axis=-1) for group in groups])

    def robust(self, ridge: float, weight: float) -> Floats:
        """The same with the blocks, and with a mean of ROBUST_POWER."""
        powers = self._errors(ridge, weight) ** ROBUST_POWER
        means = [powers[..., group].mean(axis=-1) ** (1 / ROBUST_POWER) for group in self._groups]
        return self._mean_log(means)

    def _mean_log(self, means: list[Floats]) -> Floats:
        return np.asarray(np.log(np.vstack(means) + self._floor).mean(axis=0))

    def _errors(self, *weights: float) -> Floats:
        if weights not in self._known:
            self._known[weights] = self._squared_errors(*weights)
        return self._known[weights]

    def _squared_errors(self, ridge: float, weight: float) -> Floats:
        """Two, for each shrinkage and each trial.

        That of the cosines, (x - q)'C(x - q), sees mostly the leading directions. That of the
        vector, |x - q|^2, sees the small ones too, which tell close neighbours apart.
        """
        x, q = self._queries.copy(), self._truth
        model = self._with_ridge(ridge)
        model = model.with_weights(model.chosen._replace(neighbor_weight=weight, shrinkage=1.0))
        model.conditioner().run(x, self._neighbors, self._n_threads)

        # Another shrinkage s only rescales x, by a = 1 / sqrt(|x|^2 + s (1 - |x|^2)).
        squares = np.sum(x * x, axis=1)
        a = 1 / np.sqrt(squares + self._shrinkages[:, None] * (1 - squares))
        forms = self._moment.quadratic_form, lambda v: np.sum(v * v, axis=1)
        return np.abs(
            [a * (a - 1) * form(x) + a * form(x - q) + (1 - a) * form(q) for form in forms]
        )
