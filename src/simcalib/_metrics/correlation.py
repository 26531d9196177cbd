"""Pearson's correlation of two rows: the cosine of each less its own mean."""

import numpy as np

from .._inputs.sparse import Csr
from .._inputs.table import Table
from .._kernels import Floats
from .._kernels.scanning.metric import CorrelationKernel, segments_to_unit_length
from .._kernels.scanning.store import PAIRWISE_CORRELATIONS
from .base import Metric
from .cosine import Cosine


class Correlation(Cosine):
    name = "correlation"
    kernel_type = CorrelationKernel
    masked_source = pairwise_source = PAIRWISE_CORRELATIONS

    def _origins(self, scaled: Floats) -> Floats:
        kept = scaled if self.columns is None else scaled[:, self.columns[1] != 0]
        counts = np.count_nonzero(~np.isnan(kept), axis=1, keepdims=True)
        return np.asarray(np.nansum(kept / np.maximum(counts, 1), axis=1))

    def encode_sparse(self, table: Table) -> Csr:
        """Scaled as the centred rows would be. A query is centred, so their means drop out.
        Only a row without zeros can have a mean that dwarfs its spread, and that one is shifted."""
        matrix = Metric.encode_sparse(self, table)
        n, d = matrix.shape
        counts = np.diff(matrix.indptr)
        rows = np.repeat(np.arange(n), counts)
        matrix.data /= 2  # so that no difference overflows
        matrix.data -= matrix.data[matrix.indptr[rows]] * (counts == d)[rows]
        segments_to_unit_length(matrix.data, matrix.indptr.astype(np.int64))
        means = np.bincount(rows, matrix.data, n) / d
        squares = np.bincount(rows, (matrix.data - means[rows]) ** 2, n) + (d - counts) * means**2
        matrix.data /= np.where(squares > 0, np.sqrt(squares), np.inf)[rows]
        return matrix
