"""Factors that bring the variances which a model claims in line with its errors on trials."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from .._io.container import require
from .._kernels import Floats, Ids
from .base import Model, Neighbors
from .holdout import Trials

# An interval of this many standard deviations each way should cover this share of the truths.
COVERAGE, REACH = 0.9, 1.6449
# The trials are grouped by the share of the row that is missing.
MOST_GROUPS, TRIALS_PER_GROUP = 4, 128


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


class Validation(NamedTuple):
    """Trials, a model that has not seen their rows, and their neighbours among the other rows.

    The rows may have gaps besides. Nothing is known of the errors there, so they count as none.
    """

    model: Model
    trials: Trials
    neighbors: Neighbors

    def groups(self) -> list[Ids]:
        """Of the trials, by rising share missing."""
        order = np.argsort(np.isnan(self.trials.queries()).mean(axis=1), kind="stable")
        return np.array_split(order, np.clip(len(order) // TRIALS_PER_GROUP, 1, MOST_GROUPS))

    def fill_factors(self, n_threads: int) -> VarianceFactors:
        """Those for scores are 1."""
        if not self.trials:
            return VarianceFactors()
        filled = self.trials.queries()
        shares = np.isnan(filled).mean(axis=1)
        deviations = self.model.deviations(filled, n_threads, self.neighbors)
        counts = self.trials.hidden & (deviations > 0)
        table = []
        for group in self.groups():
            own = counts[group]
            with np.errstate(over="ignore"):
                misses = np.abs(filled[group][own] / 2 - self.trials.truth[group][own] / 2)
                ratios = np.minimum(misses / deviations[group][own] * 2, 1e100)
            factor = (np.quantile(ratios, COVERAGE) / REACH) ** 2 if len(ratios) else 1.0
            table.append([shares[group].mean(), factor, 1, 1])
        return VarianceFactors(np.array(table))
