"""The estimator "projection": minimise |P x - v0| subject to |x| <= 1."""

from abc import ABC, abstractmethod

import numpy as np

from ._eigenbasis import decompose, decompose_rows, decompose_sparse_rows, dense_products
from ._kernels.panels import MASKED_COSINES, Panels
from ._kernels.sparse import SparseRows
from ._solvers import SolverSettings
from ._sparse import to_scipy
from ._table import Floats, Reports, Rows


def fit_projection(
    rows: Rows, settings: SolverSettings, data_eps: float
) -> "FusedProjection | StagedProjection":
    """`data_eps` is the rounding unit of the narrowest type that the rows have been in."""
    # Rounding the n unit rows adds a matrix E with |E|^2 <= eps^2 n.
    data_noise = data_eps**2 * rows.shape[0]
    if settings.is_krylov:
        return KrylovProjection(rows, settings)
    if isinstance(rows, SparseRows):
        return SparseEigenProjection(rows, settings, data_noise)
    return FusedProjection(rows, settings, data_noise)


class FusedProjection:
    """Dense rows with an eigenbasis, where v0 never leaves the cache."""

    items_per_query = 0

    def __init__(self, rows: Panels, settings: SolverSettings, data_noise: float) -> None:
        self._rows = rows
        self._solver = settings.eigen_solver(*decompose_rows(rows, data_noise))
        self.work_per_query = 2.0 * rows.n_items + 4 * self._solver.basis.n_items

    def embed(self, queries: Floats, reports: Reports, n_threads: int) -> None:
        self._solver.solve(queries, reports, n_threads, self._rows)


class StagedProjection(ABC):
    """Stores the masked cosines, and then solves for x."""

    work_per_query: float

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self.items_per_query = 2 * rows.shape[0]

    def embed(self, queries: Floats, reports: Reports, n_threads: int) -> None:
        dtype = self._rows.dtype if isinstance(self._rows, Panels) else np.float64
        raw = np.empty((len(queries), self._rows.shape[0]), dtype)
        self._rows.score(queries, MASKED_COSINES, raw, n_threads)
        x = self._solve(raw.astype(np.float64, copy=False), reports, n_threads)
        lengths = np.sqrt(np.einsum("ij,ij->i", x, x))
        np.multiply(x, 1 / np.maximum(1, lengths)[:, None], out=queries)

    @abstractmethod
    def _solve(self, raw: Floats, reports: Reports, n_threads: int) -> Floats:
        """May overwrite `raw`."""


class KrylovProjection(StagedProjection):
    def __init__(self, rows: Rows, settings: SolverSettings) -> None:
        super().__init__(rows)
        self._solver = settings.krylov_solver(rows)
        self.work_per_query = self._solver.work_per_query

    def _solve(self, raw: Floats, reports: Reports, n_threads: int) -> Floats:
        solutions = self._solver.solve(raw, reports, n_threads)
        if isinstance(self._rows, SparseRows):
            return self._rows.combine(solutions, n_threads)
        return solutions


class SparseEigenProjection(StagedProjection):
    """Wide rows keep the eigenvectors of P P', since those of P'P would be a dense copy."""

    _rows: SparseRows

    def __init__(self, rows: SparseRows, settings: SolverSettings, data_noise: float) -> None:
        super().__init__(rows)
        self._is_wide = rows.shape[0] < rows.shape[1]
        matrix = to_scipy(rows)
        if self._is_wide:
            self._solver = settings.kernel_solver(*decompose_sparse_rows(matrix, data_noise))
        else:
            self._solver = settings.eigen_solver(*decompose(dense_products(matrix.T), data_noise))
        self.work_per_query = 24.0 * rows.n_items + 4 * self._solver.basis.n_items

    def _solve(self, raw: Floats, reports: Reports, n_threads: int) -> Floats:
        if self._is_wide:
            self._solver.solve(raw, reports, n_threads, as_weights=True)
            return self._rows.combine(raw, n_threads)
        x = self._rows.combine(raw, n_threads)
        self._solver.solve(x, reports, n_threads)
        return x
