"""Fits the model in a table's own units, and chooses its weights on hidden entries."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels import Floats
from .base import Neighbors
from .em import FINE_TOL, first_estimate, run_em, student_step
from .holdout import HOLD_OUT_EVERY, Trials, masks_for
from .scale import Scale, on_grid
from .table import TableModel
from .tuning import search_weight
from .variances import Validation

# EM sees at most this many rows.
EM_ROWS = 8192
# Its steps, before and after the held-out rows join. It is slower to settle the more is missing,
# and a gappy row costs about d^3, so wide tables get fewer than they could use.
LEAST_STEPS, STEPS_IF_ALL_MISSING, LAST_STEPS = 2, 20, 2
# It has converged if its last step is within this share of the sampling error, times the share
# observed, to which its rate is about proportional.
LAST_TOL = 0.4
EM_BUDGET = 1 << 40
STEPS_PER_RIDGE = 4
# The searches start here, and stay here if there is nothing to hold out.
START = {"ridge": 0.01, "neighbor_weight": 1.0}
SEARCH_RANGE = 1e-6, 1e2


class TableFit(NamedTuple):
    model: TableModel
    validation: Validation
    iterations: int
    converged: bool


def fit_table(
    rows: Floats,
    n_pooled: int,
    fixed: dict[str, float],
    seed: int,
    n_threads: int,
    units: Floats | float = 1.0,
    least_gain: float | None = None,
) -> TableFit:
    """The rows are in random order, and not empty. An error counts in its column's `units`.

    The first n_pooled rows become the pool, unless it saves less than the share `least_gain` of
    the trials' squared error. The `fixed` weights are not searched for.
    """
    rng = np.random.default_rng([seed, 1])  # apart from the stream that drew the rows
    scale = Scale.of(rows[:EM_ROWS]).widened(rows)
    standard = on_grid(scale.standardize(rows))
    sample, (n, d) = standard[:EM_ROWS], standard[:EM_ROWS].shape
    masks = masks_for(np.isnan(sample), rng) if d > 1 else np.ones((0, d), bool)
    n_held_out = min(len(masks), n // HOLD_OUT_EVERY)
    trials = Trials.of(sample[:n_held_out], masks)
    loss = _Loss(trials, scale, units, n_threads)
    ridge, weight = (START | fixed).values()

    # This model is blind to the held-out rows, and takes standard ones.
    rest = sample[n_held_out:]
    blind = TableModel(first_estimate(rest, rng).with_ridge(ridge), scale.for_standard_rows())
    step, n_steps, iterations = student_step(rest, rng, n_threads), count_steps(rest), 0
    for count in np.diff([0, *range(n_steps, 0, -STEPS_PER_RIDGE)[::-1]]):
        run = run_em(step, blind.distribution, FINE_TOL / np.sqrt(n), count)
        blind, iterations = (
            replace(blind, distribution=run.distribution),
            iterations + run.iterations,
        )
        if trials and "ridge" not in fixed:
            blind = _with_best_ridge(blind, loss)
    del step
    step = student_step(sample, rng, n_threads)
    run = run_em(
        step, blind.distribution, LAST_TOL * np.mean(sample == sample) / np.sqrt(n), LAST_STEPS
    )
    del step
    model = replace(blind, distribution=run.distribution, neighbor_weight=weight)

    if n_pooled:
        model = model.with_pool_of(standard[:n_pooled], n_threads)
        gain = 0.0
        if trials and "neighbor_weight" not in fixed:
            near = loss.neighbors(tried := replace(model, distribution=blind.distribution))

            def loss_at(weight: float) -> float:
                return loss.of(replace(tried, neighbor_weight=weight), near)

            weight = search_weight(loss_at, weight, (2,), SEARCH_RANGE)
            gain = np.inf if least_gain is None else loss_at(0) - loss_at(weight)
        model = replace(model, neighbor_weight=weight)
        if least_gain is None or gain >= least_gain:
            assert model.pool is not None
            model.pool.gaps[:n_held_out] = 0xFF  # so that no fill draws on what the trials hide
            model = model.with_pool_of(standard[:n_pooled], n_threads)
        else:
            model = replace(model, pool=None)

    blind = replace(model, distribution=blind.distribution)
    in_units = trials._replace(truth=np.where(np.isnan(trials.truth), np.nan, rows[trials.sources]))
    validation = Validation(replace(blind, scale=scale), in_units, loss.neighbors(blind))
    iterations += run.iterations
    return TableFit(replace(model, scale=scale), validation, iterations, run.converged)


def count_steps(rows: Floats) -> int:
    gaps = np.isnan(rows)
    affordable = EM_BUDGET / (1 + gaps.any(axis=1).sum() * float(rows.shape[1]) ** 3)
    return LEAST_STEPS + int(min(STEPS_IF_ALL_MISSING * gaps.mean(), affordable))


class _Loss:
    """The mean logarithm of each trial's squared error plus a typical one, so that neither an
    outlier nor a lucky fill decides. Errors count in the model's units, and in the given ones."""

    def __init__(self, trials: Trials, scale: Scale, units: Floats | float, n_threads: int) -> None:
        self._trials, self._queries, self._n_threads = trials, trials.queries(), n_threads
        sizes = np.divide(
            1 / scale.factors, units, out=np.zeros(len(scale.lows)), where=scale.lows < scale.highs
        )
        self._weights = np.column_stack([np.ones(len(sizes)), (sizes / (sizes.max() or 1)) ** 2])
        self._floors: Floats | None = None

    def neighbors(self, model: TableModel) -> Neighbors:
        return model.neighbors(self._queries, self._n_threads, self._trials.sources)

    def of(self, model: TableModel, near: Neighbors = None) -> float:
        filled = self._queries.copy()
        model.condition(filled, self._n_threads, near)
        squares = np.where(self._trials.hidden, filled - self._trials.truth, 0) ** 2 @ self._weights
        if self._floors is None:
            self._floors = np.median(squares, axis=0) + 1e-12
        return float(np.log(squares + self._floors).mean())


def _with_best_ridge(model: TableModel, loss: _Loss) -> TableModel:
    def with_ridge(ridge: float) -> TableModel:
        return replace(model, distribution=model.distribution.with_ridge(ridge))

    start = model.weights["ridge"]
    best = search_weight(lambda ridge: loss.of(with_ridge(ridge)), start, (10**0.5,), SEARCH_RANGE)
    return with_ridge(best)
