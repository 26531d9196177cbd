"""From a table's units to the model's, in which no column's unit or origin matters."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..._io.container import Arrays, require
from ..._kernels import DType, Floats, Ids
from ..._kernels.model.filling import FARTHEST
from ..em.prior import EXACT
from .coding import NewLevels
from .moments import ENOUGH, Moments, RobustSummary, most_outliers

# Fitting rounds standard values to this. A column in other units then gives the same numbers, not
# numbers that differ in the last bit, which many steps would magnify.
GRID = 2.0**-24
# Neighbours may carry a fill only so many deviations from its column's mean.
FAR = 8


def floors_of(counts: Ids, lows: Floats) -> Floats:
    """The least fill of each column: 0 if it has enough entries and none is negative, or -inf."""
    return np.where((counts >= ENOUGH) & (lows >= 0), 0, -np.inf)


def within(lows: Floats, highs: Floats, dtype: DType) -> tuple[Floats, Floats]:
    """Finite, and moved inwards to numbers of that type, so that rounding keeps to them."""
    limit = float(np.finfo(dtype).max)
    lows, highs = lows.clip(-limit, limit), highs.clip(-limit, limit)
    low, high = lows.astype(dtype), highs.astype(dtype)
    inner_low = np.where(low < lows, np.nextafter(low, high), low)
    return inner_low, np.where(high > highs, np.nextafter(high, low), high)


def filler_bounds(lows: Floats, highs: Floats) -> Floats:
    """The bounds (d,) of the fills, as a `Filler` takes them."""
    return np.array([end for dtype in "fd" for end in within(lows, highs, np.dtype(dtype))], float)


def on_grid(standard: Floats) -> Floats:
    """Round standard values in place, by adding and taking away a number whose last bit is GRID."""
    standard += 1.5 * 2**52 * GRID
    standard -= 1.5 * 2**52 * GRID
    return standard


class Scale(NamedTuple):
    """z = (entry - centre) factor, for transformed entries.

    Each field has the shape (d,). All but the first two and the floors are in terms of z.
    """

    centres: Floats
    factors: Floats
    lows: Floats  # the range of the entries that it saw; NaN for a column that had none
    highs: Floats
    averages: Floats  # what a row with nothing observed gets
    low_fences: Floats  # past these, an entry is an outlier, and counts as a gap
    high_fences: Floats
    floors: Floats  # no fill is lower
    is_discrete: Floats  # 1 for a column of a few values, whose fills keep to their range
    counts: Floats  # of the entries that the model learned from
    # For the indicators of a category that is filled with probabilities, and otherwise 0: their
    # sum, in the table's units; and at the last of them, how many they are.
    totals: Floats
    spans: Floats

    @classmethod
    def of(cls, rows: Floats, floors: Floats | float = -np.inf) -> Self:
        """That of the transformed `rows` (n, d).

        Outliers that mostly share their rows with others are extreme rows, not bad cells. They get
        no fence, as they tell of the other columns.
        """
        robust, zeros = RobustSummary(rows), np.zeros(rows.shape[1])
        fences = np.array(robust.fences())
        is_outlier = (rows < fences[0]) | (rows > fences[1])
        if is_outlier.any():
            robust = RobustSummary(np.where(is_outlier, np.nan, rows))
        n_alone = is_outlier[is_outlier.sum(axis=1) == 1].sum(axis=0)
        is_fenced = 2 * n_alone > is_outlier.sum(axis=0)
        sizes = robust.sizes()
        usual = np.median(sizes[sizes > 0]) if sizes.any() else 1  # for a constant column
        factors = 1 / np.where(sizes > 0, sizes, usual).clip(np.finfo(float).tiny)
        fences = _shifted(fences, robust.medians, factors)
        fences = np.where(is_fenced, fences, [[-np.inf], [np.inf]])
        fields: dict[str, Any] = dict.fromkeys(cls._fields, zeros)
        fields |= {"centres": robust.medians, "factors": factors}
        fields |= {"lows": zeros + np.nan, "low_fences": fences[0], "floors": zeros + floors}
        fields |= {"highs": zeros + np.nan, "high_fences": fences[1]}
        fields["is_discrete"] = 1.0 * robust.is_discrete
        return cls(**fields).widened(rows)

    def with_categories(self, fields: Ids | None, totals: Floats | None) -> Self:
        """With the sums of the indicators of each field."""
        if fields is None or totals is None:
            return self
        is_last, sizes = np.diff(fields, append=-1) != 0, np.bincount(fields)[fields]
        return self._replace(totals=totals, spans=sizes * is_last * (totals > 0.0) * 1.0)

    def with_levels(self, added: NewLevels) -> Self:
        """With indicators that were 0 in every row, in the units of their category's others."""
        fields = {name: own[added.origins] for name, own in self._asdict().items()}
        for name in "centres", "lows", "highs", "averages":
            fields[name][added.is_new] = 0
        fields["low_fences"][added.is_new], fields["high_fences"][added.is_new] = -np.inf, np.inf
        counts = np.bincount(added.origins)
        fields["spans"][:] = 0
        fields["spans"][np.cumsum(counts) - 1] = (self.spans + counts - 1) * (self.spans > 0)
        return type(self)(**fields)

    def widened(self, rows: Floats) -> Self:
        """For these transformed rows (n, d) too. A fence goes if too many of them pass it."""
        counts = np.count_nonzero(~np.isnan(rows), axis=0)
        scale, found = self, Moments.of(self.standardize(rows))
        if (is_open := counts - found.counts > most_outliers(counts)).any():
            low, high = np.where(is_open, [[-np.inf], [np.inf]], self._fences)
            scale = self._replace(low_fences=low, high_fences=high)
            found = Moments.of(scale.standardize(rows))
        total = self.counts + found.counts
        averages = self.averages + (found.means - self.averages) * found.counts / total.clip(1)
        lows, highs = np.fmin(self.lows, found.lows), np.fmax(self.highs, found.highs)
        return scale._replace(lows=lows, highs=highs, averages=averages, counts=total)

    @property
    def _fences(self) -> tuple[Floats, Floats]:
        return self.low_fences, self.high_fences

    def standardize(self, rows: Floats) -> Floats:
        """The z (n, d) of transformed rows, with NaN for an outlier, and for a category unless it
        has a level that was fitted."""
        standard = _shifted(rows, self.centres, self.factors)
        if np.isfinite(self._fences).any():
            standard[(standard < self.low_fences) | (standard > self.high_fences)] = np.nan
        for last in np.flatnonzero(self.spans).tolist():
            own = slice(last + 1 - int(self.spans[last]), last + 1)
            lows, highs = self.lows[own], self.highs[own]
            is_fitted = (standard[:, own] > (lows + highs) / 2) & (lows < highs)
            standard[~is_fitted.any(axis=1), own] = np.nan
        return np.asarray(standard.clip(-FARTHEST, FARTHEST, out=standard))

    def for_standard_rows(self) -> Self:
        """One that takes z itself. Its fills are clipped as little as any column's are, so that
        they keep to exact relations."""
        zeros = np.zeros(len(self.factors))
        plain = {"centres": zeros, "factors": zeros + 1, "floors": zeros - np.inf}
        return self._replace(**plain, is_discrete=zeros, spans=zeros)

    @property
    def widenings(self) -> Floats:
        """The factors that take the variance of each column's entries to the one whose 90% interval
        holds one more. The ratio of Student's quantile to the Gaussian's is fitted to within 1%."""
        spare = np.maximum(self.counts - 1, 1)
        return np.asarray((1 + 0.93 / spare + 1.9 / spare**2.7) ** 2 * (spare + 2) / spare)

    def for_kernel(self, deviations: Floats, noise: Floats) -> list[Floats]:
        """Its fields, with the `widenings` in place of the counts, and in one more row the reach
        of neighbours, by the columns' `deviations` (d,).

        A column that the others fix, by its residual variance in `noise` (d,), may take any value.
        """
        is_free = (self.is_discrete == 0) & (self.lows < self.highs)
        room = FARTHEST * (is_free & (noise < EXACT))
        fields = self._replace(
            counts=self.widenings, lows=self.lows - room, highs=self.highs + room
        )
        return [*fields, np.where(is_free, FAR * deviations + room, FARTHEST)]

    def state(self) -> Arrays:
        return {"scale": np.array(self)}

    @classmethod
    def restore(cls, arrays: Arrays, d: int) -> Self:
        saved = arrays["scale"]
        require(saved.shape == (len(cls._fields), d) and not np.isnan(saved[4:]).any(), "scale")
        require(np.isfinite(saved[:2]).all() and saved[1].all(), "scale")
        return cls(*saved)


def _shifted(rows: Floats, centres: Floats, factors: Floats) -> Floats:
    """(rows - centres) factors, by halves, whose difference cannot overflow."""
    with np.errstate(over="ignore"):
        halves = rows * 0.5
        halves -= centres / 2
        return np.asarray(np.multiply(halves, 2 * factors, out=halves))
