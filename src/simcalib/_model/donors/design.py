"""A table as the regressions of a chain see it."""

from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from ..._inputs.table import Table
from ..._kernels import Array, Floats, Ids, Mask
from ..._kernels.model.filling import FARTHEST
from ..._runtime.blocks import row_blocks
from ..columns.coding import Coding
from ..columns.moments import Moments, RobustSummary

# A column's normal scores are interpolated between so many of its values.
N_KNOTS = 256


class Scores(NamedTuple):
    """The normal scores of one of the numbers, which is skewed."""

    number: int
    knots: Floats
    scores: Floats

    @classmethod
    def of(cls, number: int, entries: Floats) -> Self:
        """Equal entries share their middle rank."""
        knots, counts = np.unique(entries[~np.isnan(entries)], return_counts=True)
        shares = (counts.cumsum() - counts / 2) / counts.sum()
        kept = np.linspace(0, len(knots) - 1, min(len(knots), N_KNOTS)).astype(int)
        scores = map(NormalDist().inv_cdf, shares[kept].tolist())
        return cls(number, knots[kept], np.fromiter(scores, float))


class Design(NamedTuple):
    """Its columns are those of the coding, and then the scores. An outlier lies at its fence."""

    coding: Coding
    fences: Floats  # (2, numbers)
    scale: Floats  # (2, numbers): the medians and the spreads
    skewed: list[Scores]
    moments: Moments | None = None  # of its columns, by which they are standardised

    @classmethod
    def fit(cls, table: Table, is_categorical: Mask) -> tuple[Self, Array]:
        """The design of the table's codes, and their rows in it."""
        coding = Coding.of(table.values, is_categorical)
        # A column of one level is constant, but it needs a target all the same.
        levels = (c if len(c.shown) else c._replace(shown=c.levels) for c in coding.categories)
        coding, skewed = Coding(coding.numeric, tuple(levels)), []
        fences, scale = np.empty((2, 2, len(coding.numeric)))
        for some in row_blocks(len(coding.numeric), 8 * table.n_rows):
            robust = RobustSummary(columns := table.values[:, coding.numeric[some]].astype(float))
            fences[:, some], spreads = robust.fences(), robust.spreads()
            scale[:, some] = robust.medians, np.where(spreads > 0, spreads, 1)
            columns = _scaled(columns, fences[:, some], scale[:, some])
            cubes = np.nansum((scores := Moments.of(columns).standardize(columns)) ** 2 * scores, 0)
            for j in np.flatnonzero(np.abs(cubes) > np.sum(scores == scores, axis=0)).tolist():
                skewed.append(Scores.of(some.start + j, columns[:, j]))
        design = cls(coding, fences, scale, [own for own in skewed if len(own.knots) > 2])
        rows = design._unstandardized(table)
        design = design._replace(moments=Moments.of(Table("X", rows, False)))
        return design, design._standardized(rows)

    @property
    def sources(self) -> Ids:
        """The column of the table that each of its own comes from."""
        numbers = np.array([own.number for own in self.skewed], int)
        return np.concatenate([self.coding.sources, self.coding.numeric[numbers]])

    def encode(self, table: Table) -> Array:
        """The rows (n, p) in float32, with 0 for a gap and for a level that it does not know."""
        return self._standardized(self._unstandardized(table))

    def _unstandardized(self, table: Table) -> Array:
        width, n_numbers = self.coding.width, len(self.coding.numeric)
        rows = np.empty((table.n_rows, width + len(self.skewed)), np.float32)
        for some in row_blocks(table.n_rows, 32 * rows.shape[1]):
            coded = self.coding.encode(table.block(some))
            coded[:, :n_numbers] = _scaled(coded[:, :n_numbers], self.fences, self.scale)
            rows[some, :width] = coded
            for at, (number, knots, scores) in enumerate(self.skewed, width):
                rows[some, at] = np.interp(coded[:, number], knots, scores)
        return rows

    def _standardized(self, rows: Array) -> Array:
        assert self.moments is not None
        rows -= self.moments.means.astype(np.float32)
        rows /= np.where(self.moments.spreads > 0, self.moments.deviations, np.inf).astype("f")
        np.copyto(rows, 0, where=np.isnan(rows))
        return rows


def _scaled(numbers: Floats, fences: Floats, scale: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(((numbers.clip(*fences) - scale[0]) / scale[1]).clip(-FARTHEST, FARTHEST))
