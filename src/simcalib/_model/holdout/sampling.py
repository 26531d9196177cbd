"""Draws the rows that a model is fitted to, by their values, so that their order does not count."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._kernels import Floats, Ids, Mask
from ..._runtime.blocks import BLOCK_ITEMS, row_blocks
from ..columns.moments import FEW, Moments, zero_gaps
from .copies import record_numbers

# A fit sees at most this many rows.
FIT_ROWS = 8192


class Source(NamedTuple):
    """A table of that shape, which may be too large to copy. `read` gives a copy of some rows."""

    shape: tuple[int, int]
    read: Callable[[slice | Ids], Floats]

    def order(self, columns: Moments, seed: int) -> Ids:
        """The numbers (n,) of the rows, shuffled. Sorting the table, or changing a column's unit,
        gives the same rows in the same order.

        They are ranked by a random sum of their standard scores, in which a gap counts as pi.
        """
        rng, keys = np.random.default_rng(seed), np.empty(self.shape[0])
        slopes = rng.uniform(1, 2, self.shape[1])
        for rows in row_blocks(*self.shape):
            zero_gaps(scores := columns.standardize(self.read(rows)) - np.pi)
            keys[rows] = np.einsum("ij,j->i", scores, slopes)
        return rng.permutation(np.argsort(keys))

    def draw(self, order: Ids, is_observed: Mask, most: int) -> tuple[Ids, Floats]:
        """As `first`, but each column that `is_observed` has entries among the rows of a fit."""
        numbers, rows = self.first(order, most)
        if not (is_rare := np.isnan(rows[:FIT_ROWS]).all(axis=0) & is_observed).any():
            return numbers, rows
        blocks = row_blocks(*self.shape)
        has = np.vstack([~np.isnan(self.read(rows)[:, is_rare]) for rows in blocks])[order]
        is_wanted = (has & (has.cumsum(axis=0) <= 2 * FEW)).any(axis=1)
        return self.first(np.r_[order[is_wanted], order[~is_wanted]], most)

    def first(self, order: Ids, most: int) -> tuple[Ids, Floats]:
        """The numbers and the values of the first rows in that order that are not empty, up to
        `most`. A copy of a record tells nothing new, so it is left out."""
        most, d = min(most, len(order)), self.shape[1]
        numbers, rows, count = np.empty(most, np.int64), np.empty((most, d)), 0
        while len(order) and count < most:
            size = min(max(most - count, FIT_ROWS), 4 * BLOCK_ITEMS // d + 1)
            some, order = order[:size], order[size:]
            block = self.read(np.sort(some))[np.argsort(np.argsort(some))]
            kept = np.flatnonzero(~np.isnan(block).all(axis=1))[: most - count]
            numbers[count : count + len(kept)] = some[kept]
            rows[count : count + len(kept)] = block[kept]
            count += len(kept)
        rows = rows[:count]
        kept = np.sort(np.unique(record_numbers(rows), return_index=True)[1])
        return numbers[kept], rows if len(kept) == len(rows) else rows[kept]


def value_order(rows: Floats, seed: int) -> Ids:
    """`Source.order` for rows (n, d) in memory."""
    return Source(rows.shape, rows.__getitem__).order(Moments.of(rows), seed)


def resample(
    old: Ids, n_offered: int, size: int, counts: tuple[int, int], rng: np.random.Generator
) -> tuple[Ids, Ids]:
    """Which of a uniform sample stay, and which rows on offer join, so that it stays uniform.
    `counts` are those of all the earlier rows and of all the new ones."""
    size = min(size, sum(counts))
    kept = rng.permutation(old)
    share = rng.binomial(size, counts[1] / sum(counts))
    joins = rng.permutation(n_offered)[: max(share, size - len(kept))]
    return np.sort(kept[: size - len(joins)]), joins
