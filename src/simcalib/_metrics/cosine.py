"""The cosine: the product of rows at unit length."""

from typing import ClassVar

import numpy as np

from .._inputs.sparse import Csr
from .._inputs.table import Table
from .._kernels import Floats
from .._kernels.scanning.metric import CosineKernel, MetricKernel, segments_to_unit_length
from .._kernels.scanning.store import MASKED_COSINES, PAIRWISE_COSINES
from .base import Metric


class Cosine(Metric):
    name = "cosine"
    kernel_type: ClassVar[type[MetricKernel]] = CosineKernel
    masked_source = MASKED_COSINES
    pairwise_source = PAIRWISE_COSINES
    normalizes = True

    def encode_sparse(self, table: Table) -> Csr:
        matrix = super().encode_sparse(table)
        segments_to_unit_length(matrix.data, matrix.indptr.astype(np.int64))
        return matrix

    @staticmethod
    def slopes(own: Floats, other: Floats, scores: Floats) -> Floats:
        return other - scores * own

    @staticmethod
    def truth_given(
        scores: Floats, along: Floats, square: Floats, square_variance: Floats
    ) -> tuple[Floats, Floats]:
        """The true score is about (score + <h, e>) / sqrt(1 + |e|^2)."""
        shrink = 1 / (1 + square)
        variance = along * shrink + scores**2 * square_variance * shrink**3 / 4
        return scores * np.sqrt(shrink), variance


# Of the rows as they are given: the raw cosine.
COSINE = Cosine()
