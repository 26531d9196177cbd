"""The estimator "masked": the raw score over the query's observed features."""

from typing import Self

from .._kernels.estimator import KeepsGaps
from .._metrics.base import Metric
from .._stores.base import Store
from .base import Estimator
from .options import Options


class Masked(Estimator):
    name = "masked"

    @classmethod
    def fit(cls, store: Store, options: Options, n_threads: int) -> Self:
        return cls(options)

    def kernel(self, store: Store, metric: Metric) -> KeepsGaps:
        return KeepsGaps(metric.masked_source)
