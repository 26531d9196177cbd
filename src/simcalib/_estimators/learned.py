"""What "gaussian" and "local" share, whichever model they hold: they can fill a row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._inputs.table import Table
from .._io.container import require
from .._metrics.base import Encoded, Metric
from .._stores.base import Store
from .base import Estimator, State
from .calibration import Calibration
from .filler import Filler


@dataclass(frozen=True, eq=False, repr=False)
class Learned(Estimator, ABC):
    needs_dense = True
    takes_gaps = True

    @abstractmethod
    def filler(self, store: Store, metric: Metric, n_threads: int) -> Filler: ...

    @abstractmethod
    def calibration(self, store: Store, metric: Metric, n_threads: int) -> Calibration: ...

    def __getstate__(self) -> dict[str, Any]:
        """Without what it has cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def saved_neighbors(state: State) -> int:
    count = state["most_neighbors"]
    require(isinstance(count, int) and 0 <= count <= 255, "most_neighbors")
    return int(count)


@dataclass(frozen=True, eq=False, repr=False)
class FillingEncoder:
    """Fills each row as a query would be filled, so that it is stored where a search looks."""

    estimator: Learned
    metric: Metric
    store: Store  # that the estimator consults
    keeps_norms: bool = False

    def for_store(self, table: Table, rows: slice, n_threads: int) -> Encoded:
        block = self.metric.scale(table, rows)
        gaps = np.isnan(block)
        n_observed = gaps.shape[1] - np.count_nonzero(gaps, axis=1)
        is_void = n_observed == 0
        if self.metric.kernel.is_scale_free:
            is_void |= ~(np.abs(block) > 0).any(axis=1)
        block[is_void] = 0
        deviations = self.estimator.filler(self.store, self.metric, n_threads).fill(block)
        norms = self.metric.normalize(block)
        deviations *= norms[:, :1]
        doubts = np.einsum("ij,ij->i", deviations, deviations)
        return Encoded(block, n_observed, gaps, doubts, norms if self.keeps_norms else None)
