"""A table as a model sees it: numbers, with indicators in place of categories."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..._kernels import Array, Floats, Ids, Mask
from ..._runtime.lazy import Caching, lazy

# In `complete`, only a column's commonest categories get an indicator, and only they are ever
# filled in. Each column may have the first count, and those with more levels share the second.
OWN_LEVELS, SHARED_LEVELS = 32, 256
# By its own deviation, a rare category would lie far from all else.
INDICATOR_SPREAD = 0.5


class Indicators(NamedTuple):
    """Of one column."""

    column: int
    levels: Floats
    shown: Floats  # the levels that have an indicator
    coverage: float = 1.0  # their share of the column's entries
    unseen: float = 0.0  # what every indicator is for a code below 0

    @classmethod
    def of_commonest(cls, codes: Floats, column: int, most: int) -> Self:
        """Two levels share one indicator, that of the rarer."""
        levels, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
        kept = np.argsort(-counts, kind="stable")[:most]
        if len(levels) > OWN_LEVELS:  # as in a column of names, which would only add noise
            kept = kept[: max(1, np.count_nonzero(counts > 1))]
        shown = levels[kept if len(kept) > 2 else kept[1:]]
        return cls(column, levels[kept], shown, counts[kept].sum() / counts.sum())

    @classmethod
    def of_all(cls, count: int, column: int) -> Self:
        """Any two levels are at a squared distance of 2. So is an unseen one from each, as its
        indicators are the u below 0 with (1 - u)^2 + (count - 1) u^2 = 2."""
        levels = np.arange(float(count))
        return cls(column, levels, levels, unseen=(1 - (1 + count) ** 0.5) / count)

    def encode(self, codes: Floats, out: Floats) -> None:
        np.equal(codes[:, None], self.shown, out=out)
        out[np.isnan(codes)] = np.nan
        if self.unseen:
            out[codes < 0] = self.unseen

    def decode(self, scores: Floats) -> Floats:
        if len(self.shown) < len(self.levels):
            scores = np.column_stack([np.full(len(scores), 0.5), scores])
        return np.where(np.isnan(scores[:, -1]), np.nan, self.levels[scores.argmax(axis=1)])


@dataclass(frozen=True, eq=False, repr=False)
class Coding(Caching):
    """The coded columns are the numbers, and then the indicators of each category in turn."""

    numeric: Ids  # columns of the table
    categories: tuple[Indicators, ...] = ()

    @classmethod
    def of(cls, table: Floats, is_categorical: Mask) -> Self:
        is_categorical = is_categorical & ~np.isnan(table).all(axis=0)
        columns = np.flatnonzero(is_categorical).tolist()
        n_large = sum(len(np.unique(table[:, j])) > OWN_LEVELS for j in columns)
        most = max(OWN_LEVELS, SHARED_LEVELS // max(1, n_large))
        categories = (Indicators.of_commonest(table[:, j], j, most) for j in columns)
        return cls(np.flatnonzero(~is_categorical), tuple(categories))

    @lazy
    def spans(self) -> list[slice]:
        """Of each category, among the coded columns."""
        ends = np.cumsum([len(self.numeric), *(len(own.shown) for own in self.categories)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @lazy
    def sources(self) -> Ids:
        """The column of the table that each coded column comes from."""
        repeated = (np.full(len(own.shown), own.column) for own in self.categories)
        return np.concatenate([self.numeric, *repeated])

    @property
    def n_columns(self) -> int:
        return len(self.numeric) + len(self.categories)

    @property
    def width(self) -> int:
        return len(self.sources)

    @property
    def is_indicator(self) -> Mask:
        return np.arange(self.width) >= len(self.numeric)

    def fields(self) -> Ids | None:
        """As `sources`, but numbered in the coded order."""
        return np.cumsum(np.diff(self.sources, prepend=-1) != 0) - 1 if self.categories else None

    def spread_out(self, values: Any, for_indicators: Any) -> Array:
        """From one value for each of the table's columns to one for each coded column."""
        numeric = np.asarray(values, object if isinstance(values, tuple) else None)[self.numeric]
        return np.append(numeric, np.full(self.width - len(numeric), for_indicators))

    def gathered(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """The other way, with None for a category."""
        numeric = dict(zip(self.numeric.tolist(), values, strict=False))
        return tuple(map(numeric.get, range(self.n_columns)))

    def sums(self, coded: Array) -> Floats:
        """Over the coded columns of each of the table's."""
        sums = self.numbers(coded)
        for own, span in zip(self.categories, self.spans, strict=True):
            sums[:, own.column] = coded[:, span].sum(axis=1)
        return sums

    def encode(self, table: Floats) -> Floats:
        """The coded rows (n, width). Without categories, they may be the table itself."""
        if np.array_equal(self.sources, np.arange(table.shape[1])) and not self.categories:
            return table
        coded = table.take(self.sources, axis=1).astype(float, copy=False)
        for own, span in zip(self.categories, self.spans, strict=True):
            own.encode(table[:, own.column], coded[:, span])
        return coded

    def encode_one(self, codes: dict[int, float]) -> Floats:
        """One coded row, from the codes of some columns, whose levels all have indicators."""
        row = np.full(self.width, np.nan)
        for j, code in codes.items():
            first, end = self._places[j]
            if end is None:
                row[first] = code
            elif code == code:
                row[first:end] = 0
                row[first + int(code)] = 1
        return row

    @lazy
    def _places(self) -> dict[int, tuple[int, int | None]]:
        """Each column's first coded column, and the end of its indicators."""
        spans = zip(self.categories, self.spans, strict=True)
        numeric = {j: (first, None) for first, j in enumerate(self.numeric.tolist())}
        return numeric | {own.column: (span.start, span.stop) for own, span in spans}

    def decode(self, coded: Floats) -> Floats:
        table = self.numbers(coded)
        for own, span in zip(self.categories, self.spans, strict=True):
            table[:, own.column] = own.decode(coded[:, span])
        return table

    def numbers(self, coded: Floats) -> Floats:
        """With NaN for the categories."""
        table = np.full((len(coded), self.n_columns), np.nan)
        table[:, self.numeric] = coded[:, : len(self.numeric)]
        return table
