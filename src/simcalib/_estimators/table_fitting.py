"""Fits the model in a table's own units, and chooses its weights on hidden entries."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from .._kernels import DType, Floats, Ids, Mask
from .._metrics.base import Metric
from .._stores.moments import Parts
from .calibration import Calibration, calibrate
from .em import Fit
from .filler import Neighbors
from .options import Options
from .table_model import Frame, Pool, TableFiller
from .trials import HOLD_OUT_EVERY, block_masks, descend, random_masks
from .uncertainty import N_REFERENCES

# EM sees at most this many rows.
EM_ROWS = 8192
# Its steps, before and after the held-out rows join. It is slower to settle the more is missing,
# and a gappy row costs about d^3, so wide tables get fewer than they could use.
LEAST_STEPS, STEPS_IF_ALL_MISSING, LAST_STEPS = 2, 20, 2
EM_BUDGET = 1 << 40
STEPS_PER_RIDGE = 4
# The searches start here, and stay here if there is nothing to hold out.
START = {"ridge": 0.01, "neighbor_weight": 1.0}
SEARCH_RANGE = 1e-6, 1e2


class Fitted(NamedTuple):
    frame: Frame
    fit: Fit
    weights: dict[str, float]
    calibration: Calibration
    pool: Pool | None


def fit_table(
    rows: Floats,
    ids: Ids,
    n_pooled: int,
    metric: Metric,
    dtype: DType,
    options: Options,
    n_threads: int,
    least_gain: float | None = None,
) -> Fitted:
    """`rows` are scaled, in random order, and not empty. The first n_pooled become the pool,
    unless it saves less than the share `least_gain` of the trials' squared error."""
    rng = np.random.default_rng([options.seed, 1])  # apart from the stream that drew the rows
    fixed = options.weights
    frame = Frame.of(rows[:EM_ROWS])
    seen = frame.see(rows)
    sample, pooled = seen[:EM_ROWS], seen[:n_pooled]
    trials = TableTrials(rows[:EM_ROWS], frame, rng, n_threads)
    ridge, weight = (START | fixed).values()

    rest = sample[trials.n_held_out :]
    fit = Fit.start(rest, rng)
    n_steps = count_steps(rest)
    for step in range(n_steps):
        fit = fit.step(rest, ridge, rng, n_threads)
        if trials and "ridge" not in fixed and (n_steps - 1 - step) % STEPS_PER_RIDGE == 0:
            ridge = descend(trials.ridge_loss(fit), ridge, (10**0.5,), SEARCH_RANGE)
    blind = fit, fit.moment.parts(ridge)  # to the held-out rows
    for _ in range(LAST_STEPS):
        fit = fit.step(sample, ridge, rng, n_threads)

    pool = None
    if n_pooled:
        # Its rows are filled without neighbours, and then again with those that this gives them.
        parts = fit.moment.parts(ridge)

        def refilled(pool: Pool | None) -> Pool:
            filled = pooled.copy()
            units = frame.for_seen_rows()
            TableFiller.of(parts, units, fit.mean, pool, weight, n_threads).fill(filled)
            return Pool.of(ids[:n_pooled], pooled, filled, dtype)

        pool = refilled(None)
        gain = 0.0
        if trials and "neighbor_weight" not in fixed:
            loss = trials.weight_loss(*blind, pool)
            weight = descend(loss, weight, (2,), SEARCH_RANGE)
            gain = np.inf if least_gain is None else loss(0) - loss(weight)
        pool.gaps[: trials.n_held_out] = 0xFF  # so that no fill draws on what the trials hide
        pool = refilled(pool) if least_gain is None or gain >= least_gain else None

    calibration = Calibration()
    if options.calibrates:
        filler = trials.filler(*blind, pool, weight)
        references = rows[rng.integers(len(rows), size=N_REFERENCES)]
        filler.fill(references)
        metric.kernel.normalize(references)
        near = trials.neighbors(filler)
        calibration = calibrate(filler, metric, trials.truth, trials.hidden, near, references)
    return Fitted(frame, fit, {"ridge": ridge, "neighbor_weight": weight}, calibration, pool)


def count_steps(rows: Floats) -> int:
    gaps = np.isnan(rows)
    affordable = EM_BUDGET / (1 + gaps.any(axis=1).sum() * float(rows.shape[1]) ** 3)
    return LEAST_STEPS + int(min(STEPS_IF_ALL_MISSING * gaps.mean(), affordable))


def _trial_masks(own: Mask, rng: np.random.Generator) -> Mask:
    """The table's own masks take the place of the largest random share, or if most rows have
    gaps, of the two largest."""
    masks, blocks = random_masks(own.shape, rng), block_masks(own.shape, rng)
    if len(gappy := own[own.any(axis=1)]):
        count = len(blocks) * (2 if 2 * len(gappy) > len(own) else 1)
        masks[-count:] = gappy[rng.integers(len(gappy), size=count)]
    return np.vstack([masks, blocks])


class TableTrials:
    """The first rows, with more of their entries hidden."""

    def __init__(
        self, rows: Floats, frame: Frame, rng: np.random.Generator, n_threads: int
    ) -> None:
        n, d = rows.shape
        masks = _trial_masks(np.isnan(rows), rng) if d > 1 else np.ones((0, d), bool)
        self.n_held_out = min(len(masks), n // HOLD_OUT_EVERY)
        masks = masks[: len(masks) if self.n_held_out else 0]
        positions = np.resize(np.arange(self.n_held_out), len(masks))
        is_observed = ~np.isnan(rows[positions])
        usable = (masks & is_observed).any(axis=1) & (~masks & is_observed).any(axis=1)
        self._positions = positions[usable]
        self.truth = rows[self._positions]
        self.hidden = (masks & is_observed)[usable]
        self._queries = np.where(self.hidden, np.nan, self.truth)
        self._frame = frame
        self._n_threads = n_threads
        self._floors: Floats | None = None

    def __bool__(self) -> bool:
        return len(self.truth) > 0

    def filler(self, fit: Fit, parts: Parts, pool: Pool | None, weight: float) -> TableFiller:
        return TableFiller.of(parts, self._frame, fit.mean, pool, weight, self._n_threads)

    def neighbors(self, filler: TableFiller) -> Neighbors:
        return filler.neighbors(self._queries, self._positions)

    def ridge_loss(self, fit: Fit) -> Callable[[float], float]:
        return cache(
            lambda ridge: self._loss(self.filler(fit, fit.moment.parts(ridge), None, 0), None)
        )

    def weight_loss(self, fit: Fit, parts: Parts, pool: Pool) -> Callable[[float], float]:
        near = self.neighbors(self.filler(fit, parts, pool, 1))
        return cache(lambda weight: self._loss(self.filler(fit, parts, pool, weight), near))

    def _loss(self, filler: TableFiller, near: Neighbors) -> float:
        """The mean logarithm of each trial's squared error plus a typical one, so that neither a
        wild entry nor a lucky fill decides. Errors count in the model's units and in the rows'."""
        filled = self._queries.copy()
        filler.run(filled, near)
        errors = np.where(self.hidden, self._frame.see(filled) - self._frame.see(self.truth), 0)
        factors = self._frame.factors
        squares = errors**2 @ np.array([np.ones(len(factors)), (factors.min() / factors) ** 2]).T
        if self._floors is None:
            self._floors = np.median(squares, axis=0) + 1e-12
        return float(np.log(squares + self._floors).mean())
