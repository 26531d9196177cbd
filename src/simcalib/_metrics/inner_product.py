"""The inner product of the placed rows."""

from .._kernels import Floats
from .._kernels.metric import MetricKernel
from .._kernels.store import PAIRWISE_PRODUCTS
from .base import Metric


class InnerProduct(Metric):
    name = "inner_product"
    kernel_type = MetricKernel
    masked_source = pairwise_source = PAIRWISE_PRODUCTS

    @staticmethod
    def slopes(own: Floats, other: Floats, scores: Floats) -> Floats:
        return other + 0 * own

    @staticmethod
    def truth_given(
        scores: Floats, along: Floats, square: Floats, square_variance: Floats
    ) -> tuple[Floats, Floats]:
        return scores, along
