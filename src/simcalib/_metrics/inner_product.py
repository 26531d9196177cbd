"""The inner product of the scaled rows."""

from typing import Self

import numpy as np

from .._kernels import DType, Floats
from .._kernels.scanning.metric import MetricKernel
from .._kernels.scanning.store import PAIRWISE_PRODUCTS
from .._model.columns.moments import Survey
from .base import Metric


class InnerProduct(Metric):
    name = "inner_product"
    kernel_type = MetricKernel
    masked_source = pairwise_source = PAIRWISE_PRODUCTS

    @classmethod
    def fit(cls, found: Survey, standardize: bool, dtype: DType, is_dense: bool) -> Self:
        metric = super().fit(found, standardize, dtype, is_dense)
        size = np.maximum(abs(found.moments.means), found.moments.deviations).max()
        if not standardize and 0 < size < 1 / metric.largest:
            raise ValueError(
                f"products of entries near {size:.0e} underflow {dtype}; rescale the rows"
            )
        return metric

    @staticmethod
    def slopes(own: Floats, other: Floats, scores: Floats) -> Floats:
        return other + 0 * own

    @staticmethod
    def truth_given(
        scores: Floats, along: Floats, square: Floats, square_variance: Floats
    ) -> tuple[Floats, Floats]:
        return scores, along
