"""The estimator "masked": the raw score over the features that both rows have."""

from dataclasses import dataclass
from typing import Self

from .._kernels.scanning.estimator import KeepsGaps
from .._metrics.base import Metric
from .._stores.base import Store
from .base import Change, Estimator


class Masked(Estimator):
    name = "masked"
    takes_gaps = True

    def update(self, store: Store, change: Change | None, n_threads: int) -> Self:
        return self

    def kernel(self, store: Store, metric: Metric) -> KeepsGaps:
        return KeepsGaps(metric.pairwise_source if store.has_gaps else metric.masked_source)


@dataclass(frozen=True, eq=False, repr=False)
class Exact(Masked):
    """For queries that are known to be complete. No index is built with it."""

    with_axes: bool = False  # whether the stored rows have those of csrc/filter.h

    def kernel(self, store: Store, metric: Metric) -> KeepsGaps:
        kernel = KeepsGaps(metric.pairwise_source if store.has_gaps else metric.source)
        return kernel.with_axes() if self.with_axes else kernel
