"""Pearson's correlation of two rows: the cosine of each less its own mean."""

import numpy as np

from .._inputs.sparse import Csr
from .._inputs.table import Table
from .._kernels.metric import CorrelationKernel
from .._kernels.store import PAIRWISE_CORRELATIONS
from .cosine import Cosine

# What rounding leaves of a constant unit row, once it is centred.
LEAST_LENGTH = 1e-13


class Correlation(Cosine):
    name = "correlation"
    kernel_type = CorrelationKernel
    masked_source = pairwise_source = PAIRWISE_CORRELATIONS

    def encode_sparse(self, table: Table) -> Csr:
        """Scaled as the centred rows would be. A query is centred, so their means drop out."""
        matrix = super().encode_sparse(table)
        n, d = matrix.shape
        counts = np.diff(matrix.indptr)
        rows = np.repeat(np.arange(n), counts)
        means = np.bincount(rows, matrix.data, n) / d
        squares = np.bincount(rows, (matrix.data - means[rows]) ** 2, n) + (d - counts) * means**2
        matrix.data /= np.where(squares > LEAST_LENGTH**2, np.sqrt(squares), np.inf)[rows]
        return matrix
