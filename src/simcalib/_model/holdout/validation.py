"""Trials, with models that have not seen their rows."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from ..._kernels import Floats, Ids, Mask
from ..base import Model, Neighbors, Posterior, some_of
from .error_bars import COVERAGE, REACH, VarianceFactors
from .split import Trials

# The trials are grouped by the share of the row that is missing.
MOST_GROUPS, TRIALS_PER_GROUP = 4, 128

Kind = TypeVar("Kind", bound=Model)


class Validation(NamedTuple, Generic[Kind]):
    """The rows may have gaps besides. The errors there are unknown, and count as none."""

    models: list[Kind]  # one for each fold
    trials: Trials
    neighbors: Neighbors = None  # among the other rows

    def changed(self, change: Callable[[Kind], Kind], **fields: Any) -> Self:
        return self._replace(models=list(map(change, self.models)), **fields)

    def fill(self, n_threads: int, out: Floats | None = None) -> Floats:
        """The trials, as `Model.condition` fills them."""
        filled = self.trials.queries()
        for fold, model in enumerate(self.models):
            own = np.flatnonzero(self.trials.folds == fold)
            rows, deviations = filled[own], None if out is None else out[own]
            model.condition(rows, n_threads, some_of(self.neighbors, own), deviations)
            filled[own] = rows
            if out is not None:
                out[own] = deviations
        return filled

    def posterior(self, i: int) -> Posterior:
        query = np.where(self.trials.hidden[i], np.nan, self.trials.truth[i])
        near = some_of(self.neighbors, slice(i, i + 1))
        return self.models[int(self.trials.folds[i])].posterior(query, near)

    def groups(self) -> list[Ids]:
        """Of the trials, by rising share missing."""
        order = np.argsort(np.isnan(self.trials.queries()).mean(axis=1), kind="stable")
        return np.array_split(order, np.clip(len(order) // TRIALS_PER_GROUP, 1, MOST_GROUPS))

    def fill_factors(
        self, n_threads: int, is_wary: bool = False, columns: Mask | bool = True
    ) -> VarianceFactors:
        """Those for scores are 1. The errors of one row are alike, so a few rows may all have been
        easy ones. If it `is_wary` of that, it covers more of them."""
        if not self.trials:
            return VarianceFactors()
        shares = np.isnan(self.trials.queries()).mean(axis=1)
        filled = self.fill(n_threads, deviations := np.zeros(self.trials.truth.shape))
        counts = self.trials.hidden & (deviations > 0) & columns
        level = COVERAGE + is_wary * min(0.05, 0.5 / len(np.unique(self.trials.sources)))
        table = []
        for group in self.groups():
            own = counts[group]
            with np.errstate(over="ignore"):
                misses = np.abs(filled[group][own] / 2 - self.trials.truth[group][own] / 2)
                ratios = (misses / deviations[group][own] * 2).clip(1e-6, 1e50)
            factor = (np.quantile(ratios, level) / REACH) ** 2 if len(ratios) else 1.0
            table.append([shares[group].mean(), factor, 1, 1])
        return VarianceFactors(np.array(table))
