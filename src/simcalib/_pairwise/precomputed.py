"""Precomputed similarities S, checked, and the two ways to project onto their valid vectors.

Both take S scaled to entries of at most 1, and overwrite targets scaled to a radius of 1. A target
with lost similarities (NaN) is calibrated on its known entries, and the shortest x that solves
that problem fills the rest.
"""

import numpy as np

from .._inputs.symmetric import ROUNDING, find_asymmetry
from .._inputs.table import Table
from .._kernels import DType, Floats, Reports
from .._kernels.lapack import cholesky_in_place
from .._kernels.scanning.panels import Panels
from .._kernels.scanning.store import PRODUCTS
from .._runtime.interrupts import interruptibly
from .._solvers.eigenbasis import arithmetic_noise, decompose_dense_rows, eigh_in_place
from .._solvers.settings import SolverSettings, solve_by_krylov

REPAIR = "repair it with simcalib.nearest_correlation"


def read_similarities(table: Table) -> tuple[Floats, float]:
    """A float64 copy divided by its largest magnitude, and that magnitude."""
    table.reject_infinity()
    if gap := table.first(np.isnan):
        raise ValueError(f"{gap} is missing; {REPAIR}")
    matrix = table.block(slice(None))
    scale = max(matrix.max(), -matrix.min()) or 1.0
    matrix /= scale
    if asymmetry := find_asymmetry(table, matrix):
        raise ValueError(f"{asymmetry}; average it with its transpose, then {REPAIR}")
    return matrix, float(scale)


def _slack(n: int, dtype: DType) -> float:
    """How negative rounding can make y'S y, for a unit diagonal and a unit y."""
    return float(n * np.finfo(dtype).eps + np.sqrt(n) * ROUNDING[dtype.itemsize])


class EigenProjector:
    def __init__(
        self, matrix: Floats, scale: float, dtype: DType, settings: SolverSettings
    ) -> None:
        n = len(matrix)
        diagonal = np.abs(matrix.diagonal())
        eigenvalues = eigh_in_place(matrix)
        noise = arithmetic_noise(eigenvalues)
        # An entry is rounded relative to sqrt(S_ii S_jj), so each eigenvector has its own size.
        sizes = np.einsum("ij,ij,j->i", matrix, matrix, diagonal)
        if np.any(eigenvalues < -_slack(n, dtype) * sizes - np.sqrt(n) * noise):
            least = eigenvalues[0] * scale
            raise ValueError(
                f"S is not positive semi-definite: its least eigenvalue is {least:.3g}; {REPAIR}"
            )
        floors = np.maximum(noise, 4 * float(np.finfo(dtype).eps) * sizes)
        kept = eigenvalues > floors
        self._settings = settings
        self._noise = floors.min()
        # S = B'B for the rows B_i = sqrt(l_i) u_i, so the valid v are B'z with |z| <= 1.
        factor = matrix[kept]
        factor *= np.sqrt(eigenvalues[kept])[:, None]
        self._solver = settings.eigen_solver(eigenvalues[kept], factor)
        self.work_per_query = 4.0 * self._solver.basis.n_items

    def project(self, targets: Floats, reports: Reports, n_threads: int) -> None:
        lost = np.isnan(targets)
        if not lost.any():
            self._solver.solve(targets, reports, n_threads)
            return
        basis = self._solver.basis
        factor = basis.take(np.arange(basis.shape[0]))  # P', in the eigenbasis
        masks, mask_of_row = np.unique(lost, axis=0, return_inverse=True)
        for number, mask in enumerate(masks):
            rows = mask_of_row.ravel() == number
            some, some_reports = targets[rows], reports[rows]
            if not mask.any():
                self._solver.solve(some, some_reports, n_threads)
            else:
                known = factor[:, ~mask].T
                x = some[:, ~mask] @ known
                eigenbasis = decompose_dense_rows(known.copy(), self._noise)
                self._settings.eigen_solver(*eigenbasis).solve(x, some_reports, n_threads)
                some = x @ factor
            targets[rows], reports[rows] = some, some_reports


class KrylovProjector:
    def __init__(
        self, matrix: Floats, scale: float, dtype: DType, settings: SolverSettings
    ) -> None:
        n = len(matrix)
        self._panels = Panels.of(matrix)
        diagonal = np.abs(matrix.diagonal())
        # The allowance of EigenProjector, with the trace for the largest eigenvalue.
        noise = np.sqrt(n) * arithmetic_noise(np.array([max(1, diagonal.sum())]))
        matrix.flat[:: n + 1] += _slack(n, dtype) * diagonal + noise
        if order := interruptibly(2 * n**3, cholesky_in_place, matrix):
            raise ValueError(
                f"S is not positive semi-definite, nor is S[:{order}, :{order}]; {REPAIR}"
            )
        least_size = float(np.min(diagonal, where=diagonal > 0, initial=1))
        self._solver = settings.krylov_solver(
            self._panels, 4 * float(np.finfo(dtype).eps) * least_size
        )
        self.work_per_query = self._solver.work_per_query / 4

    def project(self, targets: Floats, reports: Reports, n_threads: int) -> None:
        weights = solve_by_krylov(self._solver, targets, reports, n_threads)
        self._panels.score(weights, PRODUCTS, targets, n_threads)
        squares = np.einsum("ij,ij->i", weights, targets)  # |x|^2 = y'S y
        targets /= np.sqrt(np.maximum(1, squares))[:, None]
