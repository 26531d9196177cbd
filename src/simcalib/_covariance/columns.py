"""A table's columns in standard units, and which of them define anything."""

from typing import NamedTuple, Self

import numpy as np

from .._kernels import Array, Floats, Ids, Mask
from .._runtime.blocks import row_blocks

# Entries within this many powers of two of 1 have squares, and sums of those, in range.
SAFE_EXPONENT = 200


class Columns(NamedTuple):
    """An entry is 2^exponent (centre + spread z). `values` lacks only that first factor, so it has
    every digit of the table."""

    values: Floats
    exponents: Ids
    counts: Ids
    centres: Floats  # the mean of the observed entries, or 0
    spreads: Floats  # their root mean square about it; 0 if they are all equal

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Takes over the array."""
        lows = np.fmin.reduce(values, initial=np.inf)
        highs = np.fmax.reduce(values, initial=-np.inf)
        exponents = np.frexp(np.where(lows <= highs, np.maximum(-lows, highs), 0))[1].astype(
            np.int64
        )
        exponents[np.abs(exponents) < SAFE_EXPONENT] = 0
        if exponents.any():
            np.ldexp(values, -exponents, out=values)
        # About a point within the column, the sums lose nothing to an offset.
        origins = np.ldexp(np.where(lows <= highs, lows, 0), -exponents)
        counts, sums, _ = _sums_about(values, origins)
        centres = origins + sums / np.maximum(counts, 1)
        _, sums, squares = _sums_about(values, centres)
        variances = (squares - sums**2 / np.maximum(counts, 1)) / np.maximum(counts, 1)
        return cls(values, exponents, counts, centres, np.sqrt(variances.clip(0)))

    def take(self, positions: Ids) -> Self:
        if np.array_equal(positions, np.arange(len(self.counts))):
            return self
        parts: list[Array] = [part.take(positions, axis=-1) for part in self]
        return type(self)(*parts)

    def standard(self, rows: slice = slice(None)) -> Floats:
        return (self.values[rows] - self.centres) / np.where(self.spreads > 0, self.spreads, 1)

    def ranked(self) -> Self:
        """Equal entries share the mean of their ranks."""
        ranks = np.full(self.values.shape[::-1], np.nan)
        for column, count, out in zip(self.values.T, self.counts, ranks, strict=True):
            order = np.argsort(column)[:count]
            starts = np.flatnonzero(np.diff(column[order], prepend=-np.inf))
            lengths = np.diff(starts, append=count)
            out[order] = np.repeat(starts + (lengths + 1) / 2, lengths)
        return self.of(np.ascontiguousarray(ranks.T))


def zero_gaps(block: Floats) -> Mask:
    """Returns where they were not."""
    is_observed = block == block
    # Zeroing the bits takes no branch, which scattered gaps would mispredict.
    bits = block.view(np.int64)
    bits *= is_observed
    return np.asarray(is_observed)


def _sums_about(values: Floats, centres: Floats) -> tuple[Ids, Floats, Floats]:
    counts = np.zeros(len(centres), np.int64)
    sums, squares = np.zeros((2, len(centres)))
    for rows in row_blocks(len(values), 8 * len(centres)):
        block = values[rows] - centres
        counts += np.einsum("ij->j", zero_gaps(block), dtype=np.int64)
        sums += np.einsum("ij->j", block)
        squares += np.einsum("ij,ij->j", block, block)
    return counts, sums, squares
