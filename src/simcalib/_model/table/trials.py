"""The trials of a table's model: which rows are held out, and what their errors cost."""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Array, Floats, Ids, Mask
from ..._kernels.scanning.panels import Panels
from ..columns.scale import Scale
from ..holdout.near_copies import near_copies
from ..holdout.split import HOLD_OUT_EVERY, Trials, masks_for

# A short table is dealt into folds, until this many rows are held out in all. Each fold takes a
# model of its own, which costs about d^3.
ENOUGH_HELD_OUT, MOST_FOLDS, FOLDS_BUDGET = 64, 8, 3e8
LEAST_ROWS = 4
# A trial costs about d^2 for each weight that is tried, and a wide one has many entries to score.
TRIALS_BUDGET, LEAST_TRIALS = 1 << 25, 192
# With so many typical errors added, the loss is the squared error but for outliers.
NEARLY_SQUARED = 30


class HeldOut(NamedTuple):
    """The first rows of a table."""

    trials: Trials
    # For each such row, its own position and those of its near copies, or -1.
    twins: Ids
    n_folds: int

    @classmethod
    def of(
        cls,
        rows: Floats,
        standard: Floats,
        n: int,
        fields: Ids | None,
        rng: np.random.Generator,
        n_threads: int,
    ) -> Self:
        """Of the first n rows, which EM is to see. `standard` has them all in the model's units."""
        gaps = np.isnan(standard)
        masks = masks_for(gaps[:n], rng, fields)
        most = max(LEAST_TRIALS, TRIALS_BUDGET // rows.shape[1] ** 2)
        masks = masks[:: -(-len(masks) // most) or 1]
        size = min(len(masks), max(1, n // HOLD_OUT_EVERY)) if n >= LEAST_ROWS else 0
        wanted = min(-(-ENOUGH_HELD_OUT // max(1, size)), FOLDS_BUDGET // rows.shape[1] ** 3)
        n_folds = int(np.clip(wanted, 1, min(MOST_FOLDS, n))) if size else 1
        count = min(size * n_folds, len(masks))
        twins = twins_of(standard, count, rng, n_threads)
        if size:
            copies = twins[:, 1:]
            # Their copies are held out too, so many copies leave room for fewer of them.
            counts = np.cumsum(np.maximum(1, np.sum((copies >= 0) & (copies < n), axis=1)))
            twins = twins[: max(n_folds, np.sum(counts <= 2 * count))]
        truth = np.where(gaps[: len(twins)], np.nan, rows[: len(twins)])
        return cls(Trials.of(truth, masks, n_folds), twins, n_folds)

    def of_fold(self, fold: int) -> Ids:
        """The positions that its model may not see."""
        twins = self.twins[fold :: self.n_folds]
        return np.unique(twins[twins >= 0])

    def training(self, sample: Floats, fold: int) -> Floats:
        is_kept = ~np.isin(np.arange(len(sample)), self.of_fold(fold))
        return sample[is_kept] if is_kept.any() else sample


def twins_of(standard: Array, count: int, rng: np.random.Generator, n_threads: int) -> Ids:
    """For each of the first rows, its own position and those of its near copies, or -1."""
    if count == 0:
        return np.zeros((0, 1), np.int64)
    gaps = np.isnan(standard)
    zeroed = np.where(gaps, 0, standard).astype(float, order="C", copy=False)
    kinds = np.einsum("ij,j->i", gaps, rng.integers(1, 2**40, gaps.shape[1]))
    kinds *= np.minimum(gaps.sum(axis=1), (~gaps).sum(axis=1) // 3) >= 2
    panels = Panels.of(zeroed, np.float32)
    copies = near_copies(zeroed[:count], panels, n_threads, (kinds[:count], kinds))
    return np.asarray(np.c_[np.arange(count), copies])


class TrialLoss:
    """For each held-out row, the logarithm of its trials' squared errors plus a typical one, so
    that neither an outlier nor a lucky fill decides. Errors count in the units of `scale`, and in
    `units`."""

    def __init__(self, trials: Trials, scale: Scale, units: Floats | float) -> None:
        self._trials, self._factors = trials, scale.factors
        sizes = np.divide(
            1 / scale.factors, units, out=np.zeros(len(scale.lows)), where=scale.lows < scale.highs
        )
        self._weights = np.column_stack([sizes > 0, (sizes / (sizes.max() or 1)) ** 2])
        self._floors: Floats | None = None

    def squares(self, filled: Floats) -> Floats:
        """Of each entry's error."""
        with np.errstate(over="ignore"):
            errors = (filled / 2 - self._trials.truth / 2) * (2 * self._factors)
        return np.asarray(np.where(self._trials.hidden, errors, 0).clip(-1e50, 1e50) ** 2)

    def __call__(self, filled: Floats) -> Floats:
        sums = self.squares(filled) @ self._weights
        if self._floors is None:
            self._floors = np.median(sums, axis=0) + 1e-12
        return self._trials.by_row(np.log(sums + self._floors).mean(axis=1))

    def nearly_squared(self, filled: Floats, columns: Mask | bool) -> float:
        """Of those columns, in all the trials."""
        sums = np.sum(self.squares(filled), axis=1, where=columns)
        assert self._floors is not None
        return float(np.log1p(sums / (NEARLY_SQUARED * self._floors[0])).sum())
