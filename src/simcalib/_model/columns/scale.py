"""From a table's units to the model's, in which no column's unit or origin matters."""

from typing import NamedTuple, Self

import numpy as np

from ..._io.container import Arrays, require
from ..._kernels import Floats, Ids
from ..._kernels.model.filling import FARTHEST
from .moments import Moments, RobustSummary, most_outliers

# Fitting rounds standard values to this. A column in other units then gives the same numbers, not
# numbers that differ in the last bit, which many steps would magnify.
GRID = 2.0**-24
# A fill is far if it passes this many deviations, and all but this many of its column's entries.
FAR, RARE_ENTRIES = 4.0, 16

# A column with this many entries, of which none is negative, gets no negative fill.
LEAST_FOR_FLOOR = 20
# With fewer, a column's own spread is too uncertain for the intervals of its fills to hold.
ENOUGH_ENTRIES = 10
UNSEEN_FENCE = 0.01


def floors_of(found: Moments) -> Floats:
    return np.where((found.counts >= LEAST_FOR_FLOOR) & (found.lows >= 0), 0, -np.inf)


def on_grid(standard: Floats) -> Floats:
    return np.asarray(np.round(standard / GRID) * GRID)


class Scale(NamedTuple):
    """z = (entry - centre) factor, for transformed entries. The other fields are in terms of z."""

    centres: Floats  # the winsorised means
    factors: Floats
    lows: Floats  # the range of the entries that it saw; NaN for a column that had none
    highs: Floats
    averages: Floats  # what a row with nothing observed gets
    low_fences: Floats  # past these, an entry is an outlier, and counts as a gap
    high_fences: Floats
    far_lows: Floats  # past these, neighbours may not carry a fill
    far_highs: Floats
    floors: Floats  # no fill is lower; unlike the rest, in the table's units
    marginals: Floats  # the variance of one more entry, as far as so many tell it
    rarities: Floats  # the share of that below which a rare column's variances do not go
    counts: Floats  # of the entries that the model learned from
    # For the indicators of a category that is filled with probabilities, and otherwise 0: their
    # sum, in the table's units; and at the last of them, how many they are.
    totals: Floats
    spans: Floats

    @classmethod
    def of(cls, rows: Floats, floors: Floats | float = -np.inf) -> Self:
        """With no range yet: see `widened`.

        Outliers that mostly share their rows with others are extreme rows, not bad cells. They get
        no fence, as they tell of the other columns.
        """
        robust = RobustSummary(rows)
        low, high = robust.fences()
        is_outlier = (rows < low) | (rows > high)
        inliers = rows
        if is_outlier.any():
            robust = RobustSummary(inliers := np.where(is_outlier, np.nan, rows))
        n_alone = is_outlier[is_outlier.sum(axis=1) == 1].sum(axis=0)
        is_fenced = 2 * n_alone > is_outlier.sum(axis=0)

        sizes = robust.sizes()
        usual = np.median(sizes[sizes > 0]) if sizes.any() else 1  # for a constant column
        factors = 1 / np.where(sizes > 0, sizes, usual).clip(np.finfo(float).tiny)
        scale = cls._unlimited(robust.medians, factors, *np.full((3, len(sizes)), np.nan))
        shifts = Moments.of(scale.standardize(inliers).clip(-FAR, FAR)).means
        scale = scale._replace(centres=2 * (robust.medians / 2 + shifts / 2 / factors))
        found = Moments.of(scale.standardize(inliers))
        averages, marginals = found.means, found.deviations**2 * _student_factors(found.counts)
        scale = scale._replace(
            floors=np.broadcast_to(floors, len(sizes)).copy(),
            marginals=marginals,
            rarities=_rarities(found.counts),
            counts=found.counts.astype(float),
        )
        fences = np.where(is_fenced, scale._shift(np.array([low, high])), [[-np.inf], [np.inf]])
        scale = scale._replace(averages=averages, low_fences=fences[0], high_fences=fences[1])
        return scale._replace(far_lows=averages, far_highs=averages)

    @classmethod
    def _unlimited(
        cls, centres: Floats, factors: Floats, lows: Floats, highs: Floats, averages: Floats
    ) -> Self:
        limits = np.outer([-1, 1, -1, 1, -1], np.full(len(centres), np.inf))
        rest = np.outer([0, 0, ENOUGH_ENTRIES, 0, 0], np.ones(len(centres)))
        return cls(centres, factors, lows, highs, averages, *limits, *rest)

    def with_categories(self, fields: Ids | None, totals: Floats | None) -> Self:
        """An unseen level has indicators below 0, and a fence makes it a gap."""
        if fields is None or totals is None:
            return self
        is_last = np.diff(fields, append=-1) != 0
        fences = np.where(totals > 0, self._shift(-UNSEEN_FENCE * totals), self.low_fences)
        spans = np.bincount(fields)[fields] * is_last * (totals > 0.0)
        return self._replace(totals=totals, spans=spans.astype(float), low_fences=fences)

    def widened(self, rows: Floats) -> Self:
        """For these rows too. A fence goes if too many of their entries pass it."""
        counts = np.count_nonzero(~np.isnan(rows), axis=0)
        standard = self.standardize(rows)
        scale = self
        if (is_open := counts - np.sum(~np.isnan(standard), axis=0) > most_outliers(counts)).any():
            low, high = np.where(is_open, [[-np.inf], [np.inf]], self[5:7])
            scale = self._replace(low_fences=low, high_fences=high)
            standard = scale.standardize(rows)
        found = Moments.of(standard)
        about_mean = np.nan_to_num(standard - self.averages)
        kth = min(RARE_ENTRIES, (len(rows) - 1) // 2)
        rare = np.partition(about_mean, [kth, -1 - kth], axis=0)[[kth, -1 - kth]]
        reach = FAR * found.deviations
        return scale._replace(
            lows=np.fmin(self.lows, found.lows),
            highs=np.fmax(self.highs, found.highs),
            far_lows=np.minimum(self.far_lows, self.averages + np.minimum(rare[0], -reach)),
            far_highs=np.maximum(self.far_highs, self.averages + np.maximum(rare[1], reach)),
        )

    def standardize(self, rows: Floats) -> Floats:
        standard = self._shift(rows)
        if np.isfinite(self[5:7]).any():
            standard[(standard < self.low_fences) | (standard > self.high_fences)] = np.nan
        return np.asarray(standard.clip(-FARTHEST, FARTHEST, out=standard))

    def _shift(self, rows: Floats) -> Floats:
        """By halves, whose difference cannot overflow."""
        with np.errstate(over="ignore"):
            return np.asarray((rows / 2 - self.centres / 2) * (2 * self.factors))

    def for_standard_rows(self) -> Self:
        ones = np.ones(len(self.factors))
        return self._replace(centres=0 * ones, factors=ones, floors=-np.inf * ones, spans=0 * ones)

    def state(self, mean: Floats) -> Arrays:
        """The model's mean shares an array with it."""
        return {"frame": np.array([*self[:4], mean]), "limits": np.array(self[4:])}

    @classmethod
    def restore(cls, arrays: Arrays, d: int) -> tuple[Self, Floats]:
        """It, and the mean. Format 2 has no limits."""
        frame = arrays["frame"]
        is_sound = frame.shape == (5, d) and np.isfinite(frame[[0, 1, 4]]).all() and frame[1].all()
        require(is_sound, "frame")
        if (limits := arrays.get("limits")) is None:
            return cls._unlimited(*frame), frame[4]
        require(limits.shape == (len(cls._fields) - 4, d) and not np.isnan(limits).any(), "limits")
        return cls(*frame[:4], *limits), frame[4]


def _student_factors(counts: Ids) -> Floats:
    """From the variance of so many entries to that whose 90% interval holds one more. The ratio
    of Student's quantile to the Gaussian's is fitted to within 1%."""
    spare = np.maximum(counts - 1, 1)
    return np.asarray((1 + 0.93 / spare + 1.9 / spare**2.7) ** 2 * (spare + 2) / spare)


def _rarities(counts: Ids) -> Floats:
    """A regression fits a column that has hardly more entries than it has predictors, and claims
    to know it. Trials show how far that goes for the common columns, but not for a rare one."""
    predictors = 2 + min(len(counts), counts.max() / 4)
    return np.asarray((1.5 * predictors / np.maximum(counts, 1) - 0.5).clip(0, 1) ** 2)
