"""Factors that bring the variances which a model claims in line with its errors on trials."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..._inputs.columns import Columns, name_columns
from ..._io.container import require
from ..._kernels import Floats, Mask
from ..._runtime.diagnostics import UndefinedWarning, warn_caller
from ..columns.scale import ENOUGH_ENTRIES

# An interval of this many standard deviations each way should cover this share of the truths.
COVERAGE, REACH = 0.9, 1.6449


@dataclass(frozen=True, eq=False, repr=False)
class VarianceFactors:
    """Each row of `table` is a share missing and three factors, which are linear between shares.

    The first is for the variance of a fill, and the second for a row's errors where they enter a
    score. The third is how much more that is than if the errors were independent.
    """

    table: Floats = field(default_factory=lambda: np.ones((1, 4)))

    def of_fills(self, shares: Floats) -> Floats:
        return self._at(shares, 1)

    def of_scores(self, shares: Floats) -> Floats:
        return self._at(shares, 2)

    def of_dependence(self, shares: Floats) -> Floats:
        return self._at(shares, 3)

    def _at(self, shares: Floats, column: int) -> Floats:
        return np.asarray(np.interp(shares, self.table[:, 0], self.table[:, column]))

    @classmethod
    def restore(cls, table: Any) -> Self:
        require(len(table) and table.shape[1:] == (4,) and table.min() >= 0, "calibration")
        require(np.isfinite(table).all(), "calibration")
        return cls(table)


def warn_of_scarce(columns: Mask, labels: Columns | None) -> None:
    if columns.any():
        warn_caller(
            f"fewer than {ENOUGH_ENTRIES} distinct rows have an entry in "
            f"{name_columns(np.flatnonzero(columns), labels)}, so the std of those fills may be "
            "too small",
            UndefinedWarning,
        )
