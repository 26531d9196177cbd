"""Draws the rows that the model of a table is fitted to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._kernels import Floats, Ids, Mask
from ..._runtime.blocks import BLOCK_ITEMS, row_blocks
from ..table.fitting import EM_ROWS
from .copies import record_numbers
from .split import MOST_HELD_OUT

# Of a column so rare that a random sample misses it, EM gets this many entries.
RARE_ROWS = 16


class Source(NamedTuple):
    """A table that may be too large to copy."""

    shape: tuple[int, int]
    read: Callable[[slice | Ids], Floats]

    def draw(self, is_observed: Mask, most: int, seed: int) -> tuple[Ids, Floats]:
        """As `first`, in random order, with every column that `is_observed` among EM's rows."""
        order = shuffled(self.shape[0], seed)
        numbers, rows = self.first(order, most)
        if (rare := np.isnan(rows[:EM_ROWS]).all(axis=0) & is_observed).any():
            return self.first(self._with_columns(order, rare), most)
        return numbers, rows

    def first(self, order: Ids, most: int) -> tuple[Ids, Floats]:
        """The first rows in that order that are not empty, and their numbers. A copy of a record
        tells nothing new, and would give away what trials hide, so it is left out."""
        most, d = min(most, len(order)), self.shape[1]
        numbers, rows, count = np.empty(most, np.int64), np.empty((most, d)), 0
        while len(order) and count < most:
            some, order = np.split(
                order, [min(max(most - count, EM_ROWS), 4 * BLOCK_ITEMS // d + 1)]
            )
            block = self.read(np.sort(some))[np.argsort(np.argsort(some))]
            kept = np.flatnonzero(~np.isnan(block).all(axis=1))[: most - count]
            numbers[count : count + len(kept)] = some[kept]
            rows[count : count + len(kept)] = block[kept]
            count += len(kept)
        rows = rows[:count]
        kept = np.sort(np.unique(record_numbers(rows), return_index=True)[1])
        return numbers[kept], rows if len(kept) == len(rows) else rows[kept]

    def _with_columns(self, order: Ids, columns: Mask) -> Ids:
        """The same order, but with some rows that have each of these columns among EM's."""
        found: list[Ids] = []
        wanted = RARE_ROWS * columns
        for rows in row_blocks(*self.shape):
            has = ~np.isnan(self.read(rows))
            is_wanted = (has & (has.cumsum(axis=0) <= wanted)).any(axis=1)
            found.append(rows.start + np.flatnonzero(is_wanted))
            wanted -= has.sum(axis=0)
        moved = np.concatenate(found)
        rest = order[~np.isin(order, moved)]
        return np.insert(rest, min(len(rest), MOST_HELD_OUT), moved)


def shuffled(n: int, seed: int) -> Ids:
    """The rows in a random order."""
    return np.argsort(np.random.default_rng(seed).random(n))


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
