"""Chooses the few numbers of a table's model that its prior does not give, on one hold-out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..._kernels import Floats
from ..base import N_NEIGHBORS, Trial
from ..columns.moments import Moments
from ..columns.scale import FAR
from ..em.prior import EXACT
from ..gaussian.distribution import DEGREES_OF_FREEDOM
from ..holdout.choice import CLEAR_GAIN, LEAST_GAIN, RIDGES, choose, tempering, wins
from ..holdout.recall import K, Recall
from ..holdout.split import HoldOut, count_trials, masks_like
from .request import Request

if TYPE_CHECKING:
    from .model import TableModel

Table = TypeVar("Table", bound="TableModel")

NEIGHBOR_WEIGHTS = 0, 1, 4, 32, 1024
NEIGHBOR_RIDGES = 1e-3, 0.03, 1
# Each time that the pool is filled again, that share times the share of its gaps must be this.
REFILL_GAIN = 0.08
# 1 gives the expected squared distance. The usual one has the best recall on most tables.
VARIANCE_WEIGHTS, USUAL_VARIANCE_WEIGHT = (0.1, 0.3, 0.6), 0.5


def is_short(n_entries: int, d: int) -> bool:
    """Whether so few observed entries, in d columns, leave the prior alone too sure of itself."""
    return n_entries < 2 * d**2


def tuned(model: Table, rows: Floats, standard: Floats, request: Request) -> tuple[Table, float]:
    """The fitted model with all its weights, and the share of the squared error that its neighbours
    save. `rows` (n, d) are those of the fit, and `standard` has them in the model's units."""
    given, n_threads = request.given, request.n_threads
    # The neighbours' covariance has the prior too, at its least strength of d rows.
    weights = {"neighbor_ridge": rows.shape[1] / N_NEIGHBORS} | given
    weights.pop("degrees_of_freedom", None)
    model = model.changed(**weights)
    misses = _recall_loss(model, rows, request)
    if misses and "degrees_of_freedom" not in given:
        student = model.refitted(standard, request, DEGREES_OF_FREEDOM, is_cold=False).found
        weight = given.get("variance_weight", USUAL_VARIANCE_WEIGHT)
        usual = misses(model)(weight)
        if wins(misses(student)(weight), usual, LEAST_GAIN * usual.mean(), deviations=2):
            model = student

    saving = 0.0
    needs_ridge = is_short(int(np.sum(rows == rows)), rows.shape[1]) and "ridge" not in given
    if request.n_pooled or request.measures_errors or needs_ridge:
        trial, saving = _tuned_trial(model, standard, request, needs_ridge)
        names = "ridge", "neighbor_weight", "neighbor_ridge"
        found = {name: getattr(trial.model, name) for name in names}
        if request.measures_errors:
            found |= {"variance_factor": variance_factor(trial, request), "is_calibrated": True}
        model = model.changed(**found)
        if pool := trial.model.pool:  # whose held-out rows get their entries back
            own = trial.holdout.rows[trial.holdout.rows < pool.size]
            whole = trial.model.with_pool_of(standard[own], n_threads).pool
            model = model.changed(pool=whole and pool.with_rows_at(own, whole))
            if _repays_refill(saving, standard):
                model = model.with_pool_of(standard[: pool.size], n_threads)

    if request.ranking and "variance_weight" not in given:
        weight = USUAL_VARIANCE_WEIGHT
        if misses:
            weight = choose(VARIANCE_WEIGHTS, misses(model), usual=VARIANCE_WEIGHTS[1])
        model = model.changed(variance_weight=weight)
    return model, saving


def _repays_refill(saving: float, rows: Floats) -> bool:
    """Whether a pool of these rows (n, d) is worth filling again, by neighbours that save that."""
    return bool(saving * np.isnan(rows).mean() > REFILL_GAIN)


def with_blind_pool(trial: Trial[Table], standard: Floats, request: Request) -> Trial[Table]:
    """With neighbours among the first standard rows (n, d), which lack its hidden entries too."""
    pooled = trial.holdout.blind(standard)[: request.n_pooled]
    model = trial.model.with_pool_of(pooled, request.n_threads)
    near = model.changed(neighbor_weight=1).neighbors(trial.holdout.queries(), request.n_threads)
    return Trial(model, trial.holdout, near)


def variance_factor(trial: Trial[Table], request: Request) -> float:
    """What the variances must be multiplied by, from a trial on standard rows. Only the numbers
    count, as a category's codes have no intervals.

    The real gaps may be unlike any that can be hidden, as when some columns never meet. If their
    fills explain nearly nothing, their variances must add up to the columns' own.
    """
    holdout = trial.holdout
    filled = trial.fill(request.n_threads, deviations := np.zeros(holdout.truth.shape))
    # An exact fill lies well within its deviation, and would narrow those of all the others.
    factor = holdout.widening(filled, deviations, request.is_number & (deviations**2 > EXACT)) ** 2
    if (gaps := np.isnan(holdout.truth) & request.is_number & (deviations > 0)).any():
        scale = trial.model.scale
        squares = np.minimum((filled - scale.averages) ** 2, FAR**2)
        seen = squares[~np.isnan(holdout.queries()) & gaps.any(axis=0)]
        whole = seen.mean() if seen.size else 1
        left = 1 - min(1, squares[gaps].mean() / whole) if whole else 0
        factor = max(factor, left**4 * whole / np.mean((deviations**2 / scale.widenings)[gaps]))
    return float(factor)


def _tuned_trial(
    model: Table, standard: Floats, request: Request, needs_ridge: bool
) -> tuple[Trial[Table], float]:
    """A trial whose model has the best ridges and neighbours' weight, and what the neighbours save.

    If they get a weight, it has a pool, which is filled without them, and if that pays with them.
    """
    trial, given = model.trial(standard, request), request.given
    holdout, spreads = trial.holdout, Moments.of(standard).deviations
    units = np.where(request.is_number & (spreads > 0), spreads, 1) ** -2

    known: dict[tuple[float, ...], Floats] = {}  # for the present pool

    def fill(tried: Trial[Table]) -> Floats:
        if (key := tuple(tried.model.weights.values())) not in known:
            known[key] = tried.fill(request.n_threads)
        return known[key]

    def chosen(
        name: str, values: Sequence[float], tempered: Callable[[Floats], Floats], **how: float
    ) -> Trial[Table]:
        @cache
        def tried(value: float) -> Trial[Table]:
            return trial._replace(model=trial.model.changed(**{name: value}))

        def loss(value: float) -> Floats:
            return tempered(holdout.squares(fill(tried(value)), units))

        return trial if name in given else tried(choose(values, loss, **how))

    if needs_ridge:
        trial = chosen("ridge", RIDGES, tempering(holdout.squares(fill(trial), units)))
    if not request.n_pooled:
        return trial, 0.0
    alone, unaided = trial, fill(trial)
    plain, trial = holdout.squares(unaided, units), with_blind_pool(trial, standard, request)
    tempered = tempering(plain)
    if trial.model.neighbor_weight:  # it was given
        known.clear()
    trial = chosen("neighbor_weight", NEIGHBOR_WEIGHTS, tempered, least_gain=LEAST_GAIN)
    weight, ridge = trial.model.neighbor_weight, trial.model.neighbor_ridge
    if weight == 0:
        return alone, 0.0

    def saved() -> float:
        gains = tempered(plain) - tempered(holdout.squares(fill(trial), units))
        return float(-np.expm1(-gains.sum() / max(1, len(gains))))

    if "neighbor_weight" in given or _repays_refill(saved(), standard):
        trial = with_blind_pool(trial, standard, request)
        known.clear()
    if weight > 1:
        ridges = [ridge * own for own in NEIGHBOR_RIDGES]
        trial = chosen("neighbor_ridge", ridges, tempered, usual=ridge)
    if trial.model.neighbor_ridge < ridge:  # which makes them worth more
        trial = chosen("neighbor_weight", NEIGHBOR_WEIGHTS[1:], tempered, usual=weight)
    saving = saved()
    if "neighbor_weight" in given or saving > CLEAR_GAIN or np.all(request.is_number):
        return trial, saving
    # What they save in the categories must not cost the numbers.
    numbers = units * request.is_number
    lost = holdout.squares(fill(trial), numbers) - holdout.squares(unaided, numbers)
    return (alone, 0.0) if lost.sum() > 0 else (trial, saving)


def _recall_loss(
    first: Table, rows: Floats, request: Request
) -> Callable[[Table], Callable[[float], Floats]] | None:
    """The neighbours that a model misses at each variance weight, among the fullest of the rows
    (n, d) when those lose more entries. None if there is no index, or nothing to choose."""
    ranking, n_threads, gaps = request.ranking, request.n_threads, np.isnan(rows)
    if ranking is None or request.given.keys() >= {"degrees_of_freedom", "variance_weight"}:
        return None
    counts = gaps.sum(axis=1)
    is_gappier = counts > np.median(counts)
    order = np.argsort(is_gappier, kind="stable")
    count = min(2 * count_trials(rows.shape[1]), int(np.sum(~is_gappier)))
    if count < 6 * K:
        return None
    numbers = order[:count]
    masks = masks_like(gaps[order], count, request.rng(2), request.fields, is_light=False)
    holdout, hidden = HoldOut.of(rows[order], masks), np.zeros(masks.shape, bool)
    hidden[holdout.rows] = holdout.hidden
    first.condition(truth := rows[numbers], n_threads)
    recall = Recall.of(ranking, truth)

    def misses(model: Table) -> Callable[[float], Floats]:
        filled = np.where(hidden, np.nan, rows[numbers])
        near = model.neighbors(filled, n_threads, numbers[:, None])
        # The errors in a row's own gaps are the truth's too.
        deviations = model.deviations(filled, n_threads, near) * hidden
        filled, factor = np.where(hidden, filled, truth), model.variance_factor
        return lambda weight: recall.misses(filled, deviations, weight * factor)

    return misses
