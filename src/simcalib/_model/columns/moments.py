"""What the observed entries say of each column alone."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..._inputs.table import SparseTable, Table
from ..._kernels import Array, Floats, Ids, Mask
from ..._kernels.model.filler import SNAP
from ..._runtime.blocks import SAMPLE_ROWS
from ..._runtime.lazy import lazy

FLOAT_MAX = float(np.finfo(float).max)
# Entries within this many powers of two of 1 have squares, and sums of those, in range.
SAFE_EXPONENT = 200
# The robust figures of a wide table come from a sample of about this many entries.
SAMPLE_ITEMS = 1 << 22
# So few values tell little of a spread, and so many show the shape of a distribution.
FEW, ENOUGH = 10, 20
# The farthest entry of a column, and one in this many, are winsorised to the next farthest.
WINSORIZED_EVERY = 200
# Outliers are this many times as far from the median as all the other entries. A long tail has no
# such jump. More of them than these few and this share are a cluster, not errors.
JUMP, MOST_OUTLIERS, OUTLIER_SHARE = 3, 3, 0.025
# A discrete column has at most so many values.
FEW_VALUES = 16


class Moments(NamedTuple):
    """An entry is 2^exponent (centre + spread z), for a standard score z."""

    counts: Ids
    lows: Floats  # NaN for an empty column, as are the highs
    highs: Floats
    exponents: Ids
    centres: Floats  # 0 for an empty column
    spreads: Floats  # 0 if the entries are all equal

    @classmethod
    def of(cls, rows: Table | Floats) -> Self:
        """Refuses infinity."""
        table = rows if isinstance(rows, Table) else Table("X", rows, False)
        is_sparse = isinstance(table, SparseTable)
        counts, sums, lows, highs = (
            _sparse_extent(table) if is_sparse else table.reduce(_extent, _joint_extent)
        )
        if np.isinf([lows, highs]).any():
            table.reject_infinity()
        exponents = np.frexp(np.fmax(np.maximum(-lows, highs), 0))[1].astype(np.int64)
        exponents[np.abs(exponents) < SAFE_EXPONENT] = 0
        # About a point within the column, the sums lose nothing to an offset.
        divisors = np.maximum(counts, 1)
        origins = np.nan_to_num(np.nan_to_num(sums / divisors).clip(lows, highs))
        about = np.ldexp(origins, -exponents), exponents
        sums, squares = (
            _sparse_sums(table, *about) if is_sparse else table.reduce(_sums, np.add, *about)
        )
        spreads = np.sqrt(((squares - sums**2 / divisors) / divisors).clip(0))
        centres = about[0] + sums / divisors
        return cls(counts.astype(np.int64), lows, highs, exponents, centres, spreads)

    @classmethod
    def of_array(cls, saved: Floats) -> Self:
        """From `np.array` of one."""
        counts, lows, highs, exponents, centres, spreads = saved
        return cls(counts.astype(int), lows, highs, exponents.astype(int), centres, spreads)

    @property
    def means(self) -> Floats:
        return np.ldexp(self.centres, self.exponents)

    @property
    def deviations(self) -> Floats:
        return np.ldexp(self.spreads, self.exponents)

    def take(self, columns: Ids) -> Self:
        parts: list[Array] = [part[columns] for part in self]
        return type(self)(*parts)

    def in_range(self, rows: Floats) -> Floats:
        """Without their power of two, which rounds nothing."""
        return np.ldexp(rows, -self.exponents) if self.exponents.any() else rows

    def standardize(self, rows: Floats) -> Floats:
        centred = self.in_range(rows) - self.centres
        return np.divide(centred, np.where(self.spreads > 0, self.spreads, 1), out=centred)

    def restore(self, standard: Floats) -> Floats:
        return np.ldexp(standard * self.spreads + self.centres, self.exponents)


def zero_gaps(block: Floats) -> Mask:
    """Returns where they were not."""
    is_observed = block == block
    # Zeroing the bits takes no branch, which scattered gaps would mispredict.
    bits = block.view(np.int64)
    bits *= is_observed
    return np.asarray(is_observed)


def _extent(block: Floats) -> Floats:
    """The counts, the sums, the lows and the highs."""
    ends = [end.reduce(block, initial=np.nan) for end in (np.fmin, np.fmax)]
    counts = np.einsum("ij->j", zero_gaps(block), dtype=np.int64)
    return np.array([counts, np.einsum("ij->j", block), *ends])


def _joint_extent(a: Floats, b: Floats) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array([*(a[:2] + b[:2]), np.fmin(a[2], b[2]), np.fmax(a[3], b[3])])


def _sums(block: Floats, origins: Floats, exponents: Ids) -> Floats:
    """Of the differences, and of their squares."""
    if exponents.any():
        np.ldexp(block, -exponents, out=block)
    block -= origins
    zero_gaps(block)
    return np.array([np.einsum("ij->j", block), np.einsum("ij,ij->j", block, block)])


def _sparse_extent(table: Table) -> Floats:
    matrix = table.float64_csr()
    (n, d), columns = matrix.shape, matrix.indices
    lows, highs = np.tile(np.where(np.bincount(columns, minlength=d) < n, 0, np.nan), (2, 1))
    np.fmin.at(lows, columns, matrix.data)
    np.fmax.at(highs, columns, matrix.data)
    counts = n - np.bincount(columns, ~zero_gaps(matrix.data), d)
    return np.array([counts, np.bincount(columns, matrix.data, d), lows, highs])


def _sparse_sums(table: Table, origins: Floats, exponents: Ids) -> Floats:
    matrix = table.float64_csr()
    (n, d), columns = matrix.shape, matrix.indices
    values = np.nan_to_num(np.ldexp(matrix.data, -exponents[columns]) - origins[columns])
    n_zeros = n - np.bincount(columns, minlength=d)
    return np.array(
        [np.bincount(columns, values**p, d) + n_zeros * (-origins) ** p for p in (1, 2)]
    )


class RobustSummary:
    """The figures that a few outliers do not move. All are 0 for an empty column."""

    def __init__(self, rows: Floats) -> None:
        self._counts = np.count_nonzero(~np.isnan(rows), axis=0)
        ordered = np.sort(rows, axis=0)
        self.medians = _ranked(ordered, (self._counts - 1) // 2)
        n_values = 1 + np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)
        # Flags, ratings and small counts: a few values, which recur.
        self.is_discrete: Mask = (n_values <= FEW_VALUES) & (2 * n_values <= self._counts)
        with np.errstate(over="ignore"):
            self._distances = np.sort(np.abs(rows - self.medians).clip(max=FLOAT_MAX), axis=0)

    def spreads(self) -> Floats:
        """The root mean square about the median."""
        reach, squares = self._winsorized()
        return np.asarray(reach * np.sqrt(squares.sum(axis=0) / np.maximum(self._counts, 1)))

    def sizes(self) -> Floats:
        """sqrt(m4 / (3 m2)), from the moments about the median. For a Gaussian that is the
        deviation, and for a column that is seldom other than 0, the size of its rare entries."""
        reach, squares = self._winsorized()
        ratios = np.einsum("ij,ij->j", squares, squares) / np.maximum(3 * squares.sum(axis=0), 1)
        return np.asarray(reach * np.sqrt(ratios))

    def fences(self) -> tuple[Floats, Floats]:
        """The limits past which an entry is an outlier; infinite if none of these entries is."""
        least_inliers = np.maximum(
            np.count_nonzero(self._distances == 0, axis=0) + FEW,  # which show what is usual
            self._counts - most_outliers(self._counts),
        )
        is_last_inlier = self._distances[1:] / JUMP > self._distances[:-1]
        is_last_inlier &= np.arange(1, len(self._distances))[:, None] >= least_inliers
        reach = np.min(self._distances[:-1], axis=0, where=is_last_inlier, initial=np.inf)
        with np.errstate(over="ignore"):
            return self.medians - JUMP * reach, self.medians + JUMP * reach

    def _winsorized(self) -> tuple[Floats, Floats]:
        """Each column's reach, and its squared distances as shares of that: at most 1."""
        distances, counts = self._distances, self._counts
        reach = _ranked(distances, counts - 2 - counts // WINSORIZED_EVERY)
        reach = np.where(reach > 0, reach, _ranked(distances, counts - 1))
        shares = np.minimum(distances, reach) / np.where(reach > 0, reach, 1)
        zero_gaps(shares)
        return reach, shares * shares


def snapped(fills: Floats) -> Floats:
    """With those that are within rounding of a whole number made that number, so that a fill at the
    end of a column's range does not pass it on the way back from a model's units."""
    whole = np.rint(fills)
    return np.where(np.abs(fills - whole) <= SNAP * np.abs(whole), whole, fills)


def most_outliers(counts: Ids) -> Floats:
    return MOST_OUTLIERS + OUTLIER_SHARE * counts


def _ranked(ordered: Floats, ranks: Array) -> Floats:
    found = ordered[np.maximum(ranks, 0), np.arange(len(ranks))]
    return np.where(np.isnan(found), 0, found)


@dataclass(eq=False, repr=False)
class Survey:
    """Both kinds of figure for a whole table. Each is made when it is first read."""

    table: Table

    @lazy
    def moments(self) -> Moments:
        return Moments.of(self.table)

    @property
    def has_gaps(self) -> bool:
        return bool(self.moments.counts.min() < self.table.n_rows)

    @lazy
    def medians_and_spreads(self) -> tuple[Floats, Floats]:
        """A sparse table's medians are 0, so that no centring by them fills it in."""
        (n, d), moments = self.table.values.shape, self.moments
        if isinstance(self.table, SparseTable):
            return np.zeros(d), moments.deviations
        size = min(n, SAMPLE_ROWS, max(WINSORIZED_EVERY, SAMPLE_ITEMS // d))
        sample = self.table.block(np.sort(np.random.default_rng(0).choice(n, size, replace=False)))
        robust = RobustSummary(sample)
        medians = np.where(np.isnan(sample).all(axis=0), moments.means, robust.medians)
        return medians, np.where((spreads := robust.spreads()) > 0, spreads, moments.deviations)
