"""A table as a model sees it: numbers, with indicators in place of categories."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Array, Floats, Ids, Mask

# Only a column's commonest categories get an indicator, and only they are ever filled in.
MOST_LEVELS = 32
# By its own deviation, a rare category would lie far from all else.
INDICATOR_SPREAD = 0.5


class Indicators(NamedTuple):
    """Of one column. Two levels share one indicator, that of the second."""

    column: int
    levels: Floats  # the commonest first
    coverage: float  # their share of the column's entries

    @classmethod
    def of(cls, table: Floats, column: int) -> Self:
        codes = table[~np.isnan(table[:, column]), column]
        levels, counts = np.unique(codes, return_counts=True)
        kept = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        if len(levels) > MOST_LEVELS:  # as in a column of names, which would only add noise
            kept = kept[: max(1, np.count_nonzero(counts > 1))]
        return cls(column, levels[kept], counts[kept].sum() / len(codes))

    @property
    def shown(self) -> Floats:
        return self.levels if len(self.levels) > 2 else self.levels[1:]

    def encode(self, table: Floats) -> Floats:
        codes = table[:, self.column, None]
        return np.where(np.isnan(codes), np.nan, codes == self.shown)

    def decode(self, scores: Floats) -> Floats:
        if len(self.levels) <= 2:
            scores = np.column_stack([np.full(len(scores), 0.5), scores])
        return np.asarray(self.levels[scores.argmax(axis=1)])


class Coding:
    def __init__(self, table: Floats, is_categorical: Mask) -> None:
        is_categorical = is_categorical & ~np.isnan(table).all(axis=0)
        self._is_numeric = ~is_categorical
        self.categories = [Indicators.of(table, int(j)) for j in np.flatnonzero(is_categorical)]
        self._ends = np.cumsum([self._is_numeric.sum(), *(len(c.shown) for c in self.categories)])

    @property
    def width(self) -> int:
        return int(self._ends[-1])

    @property
    def is_indicator(self) -> Mask:
        return np.arange(self.width) >= int(self._ends[0])

    def fields(self) -> Ids | None:
        """For each coded column, the number of the column that it comes from, in their order."""
        counts = np.r_[np.ones(self._ends[0], int), np.diff(self._ends)]
        counts = counts[counts > 0]
        return np.repeat(np.arange(len(counts)), counts) if self.categories else None

    def spread_out(self, values: Any, for_indicators: Any) -> Array:
        """From one value for each of the table's columns to one for each coded column."""
        numeric = np.asarray(values, object if isinstance(values, tuple) else None)[
            self._is_numeric
        ]
        return np.append(numeric, np.full(self.width - len(numeric), for_indicators))

    def gathered(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """The other way, with None for a category."""
        numeric = iter(values)
        return tuple(next(numeric) if is_numeric else None for is_numeric in self._is_numeric)

    def encode(self, table: Floats) -> Floats:
        if not self.categories:
            return table
        return np.hstack([table[:, self._is_numeric], *(c.encode(table) for c in self.categories)])

    def decode(self, coded: Floats) -> Floats:
        if not self.categories:
            return coded
        table = self.numbers(coded)
        for own, first, end in zip(self.categories, self._ends, self._ends[1:], strict=False):
            table[:, own.column] = own.decode(coded[:, first:end])
        return table

    def numbers(self, coded: Floats) -> Floats:
        """With NaN for the categories."""
        table = np.full((len(coded), len(self._is_numeric)), np.nan)
        table[:, self._is_numeric] = coded[:, : self._ends[0]]
        return table
