"""The estimator "projection": minimise |P x - v0| subject to |x| <= 1."""

from abc import ABC, abstractmethod

import numpy as np

from ._dask import BlockedRows
from ._eigenbasis import decompose, decompose_rows, decompose_sparse_rows, dense_products
from ._kernels.fused import FusedProjection
from ._kernels.panels import MASKED_COSINES, Panels
from ._kernels.projection import EigenSolver
from ._kernels.sparse import SparseRows
from ._rows import Rows, require_local
from ._solvers import SolverSettings
from ._sparse import to_scipy
from ._table import Floats, LocalRows, Reports


def decomposes_kernel(rows: Rows) -> bool:
    """Whether P P' is decomposed, since the eigenvectors of P'P would be a dense copy of P."""
    return isinstance(rows, SparseRows) and rows.shape[0] < rows.shape[1]


def decompose_for_projection(
    rows: Rows, gram: Floats | None, settings: SolverSettings, data_eps: float
) -> EigenSolver:
    """`gram` is P'P, if that is at hand."""
    # Rounding the n unit rows adds a matrix E with |E|^2 <= eps^2 n.
    data_noise = data_eps**2 * rows.shape[0]
    if gram is not None:
        return settings.eigen_solver(*decompose(gram.copy(), data_noise))
    if isinstance(rows, Panels):
        return settings.eigen_solver(*decompose_rows(rows, data_noise))
    assert isinstance(rows, SparseRows)
    if decomposes_kernel(rows):
        return settings.kernel_solver(*decompose_sparse_rows(to_scipy(rows), data_noise))
    return settings.eigen_solver(*decompose(dense_products(to_scipy(rows).T), data_noise))


def projection_of(
    rows: Rows, settings: SolverSettings, solver: EigenSolver | None
) -> "FusedProjection | BlockedProjection | StagedProjection":
    if solver is None:
        return KrylovProjection(require_local(rows, "cg"), settings)
    if isinstance(rows, SparseRows):
        return SparseEigenProjection(rows, solver)
    if isinstance(rows, Panels):
        return FusedProjection(rows, solver)
    return BlockedProjection(rows, solver)


class BlockedProjection:
    """Rows in a Dask array, whose blocks each make their part of P'v0."""

    items_per_query = 0

    def __init__(self, rows: BlockedRows, solver: EigenSolver) -> None:
        self._rows, self._solver = rows, solver
        self.work_per_query = 2.0 * rows.n_items + 4 * self._solver.basis.n_items

    def embed(self, queries: Floats, reports: Reports, n_threads: int) -> None:
        queries[:] = self._rows.sum(_combine_cosines, queries)
        self._solver.solve(queries, reports, n_threads)


def _combine_cosines(block: Panels, queries: Floats) -> Floats:
    return block.combine_cosines(np.array(queries), 1)


class StagedProjection(ABC):
    """Stores the masked cosines, and then solves for x."""

    work_per_query: float

    def __init__(self, rows: LocalRows) -> None:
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
    def __init__(self, rows: LocalRows, settings: SolverSettings) -> None:
        super().__init__(rows)
        self._solver = settings.krylov_solver(rows)
        self.work_per_query = self._solver.work_per_query

    def _solve(self, raw: Floats, reports: Reports, n_threads: int) -> Floats:
        solutions = self._solver.solve(raw, reports, n_threads)
        if isinstance(self._rows, SparseRows):
            return self._rows.combine(solutions, n_threads)
        return solutions


class SparseEigenProjection(StagedProjection):
    _rows: SparseRows

    def __init__(self, rows: SparseRows, solver: EigenSolver) -> None:
        super().__init__(rows)
        self._solver = solver
        self.work_per_query = 24.0 * rows.n_items + 4 * self._solver.basis.n_items

    def _solve(self, raw: Floats, reports: Reports, n_threads: int) -> Floats:
        if decomposes_kernel(self._rows):
            self._solver.solve(raw, reports, n_threads, as_weights=True)
            return self._rows.combine(raw, n_threads)
        x = self._rows.combine(raw, n_threads)
        self._solver.solve(x, reports, n_threads)
        return x
