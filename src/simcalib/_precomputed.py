"""A precomputed kernel S, checked, and the two ways to project onto its valid vectors.

Both take S scaled to entries of at most 1, and overwrite targets scaled to a radius of 1. A target
with lost similarities (NaN) is calibrated on its known entries, and the shortest x that solves
that problem fills the rest.
"""

from typing import Any

import numpy as np
import scipy.linalg

from ._eigenbasis import arithmetic_noise, decompose_rows
from ._kernels.lapack import eigh_in_place
from ._kernels.panels import PRODUCTS, Panels
from ._solvers import SolverSettings
from ._table import Floats, Reports, Table, row_blocks

# The relative error of an entry that counts as rounding, by item size. It leaves room for
# kernels made from squared distances, which lose digits to cancellation.
ROUNDING = {4: 2e-6, 8: 1e-10}

REPAIR = "repair it with simcalib.nearest_correlation"


def read_kernel(table: Table) -> tuple[Floats, float]:
    """A float64 copy divided by its largest magnitude, and that magnitude."""
    table.reject_infinity()
    if gap := table.first(np.isnan):
        raise ValueError(f"{gap} is missing; {REPAIR}")
    kernel = table.block(slice(None))
    scale = max(kernel.max(), -kernel.min()) or 1.0
    kernel /= scale
    if asymmetry := find_asymmetry(table, kernel, ROUNDING[table.float_dtype.itemsize]):
        raise ValueError(f"{asymmetry}; average it with its transpose, then {REPAIR}")
    return kernel, float(scale)


def find_asymmetry(table: Table, matrix: Floats, tolerance: float) -> str | None:
    """Describe the first pair of entries that differ by more. `matrix` is the table's, scaled."""
    for rows in row_blocks(*matrix.shape):
        differs = np.abs(matrix[rows] - matrix[:, rows].T) > tolerance
        if differs.any():
            (i, j), name = np.argwhere(differs)[0] + (rows.start, 0), table.name
            return (
                f"{name} is not symmetric: {name}[{i}, {j}] is {table.values[i, j]} "
                f"and {name}[{j}, {i}] is {table.values[j, i]}"
            )
    return None


def _slack(n: int, dtype: np.dtype[Any]) -> float:
    """How negative rounding can make y'S y, for a unit diagonal and a unit y."""
    return float(n * np.finfo(dtype).eps + np.sqrt(n) * ROUNDING[dtype.itemsize])


class EigenKernel:
    def __init__(
        self, kernel: Floats, scale: float, dtype: np.dtype[Any], settings: SolverSettings
    ) -> None:
        n, diagonal, eps = len(kernel), np.abs(kernel.diagonal()), float(np.finfo(dtype).eps)
        eigenvalues = eigh_in_place(kernel)
        noise = arithmetic_noise(eigenvalues)
        # An entry is rounded relative to sqrt(S_ii S_jj), so each eigenvector has its own size.
        sizes = np.einsum("ij,ij,j->i", kernel, kernel, diagonal)
        if np.any(eigenvalues < -_slack(n, dtype) * sizes - np.sqrt(n) * noise):
            least = eigenvalues[0] * scale
            raise ValueError(
                f"S is not positive semi-definite: its least eigenvalue is {least:.3g}; {REPAIR}"
            )
        kept = eigenvalues > np.maximum(noise, 4 * eps * sizes)
        self._settings, self._noise = settings, max(noise, 4 * eps * sizes.min())
        self._solver = settings.kernel_solver(eigenvalues[kept], kernel[kept])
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
                eigenbasis = decompose_rows(Panels.of(known), self._noise)
                self._settings.eigen_solver(*eigenbasis).solve(x, some_reports, n_threads)
                some = x @ factor
            targets[rows], reports[rows] = some, some_reports


class KrylovKernel:
    def __init__(
        self, kernel: Floats, scale: float, dtype: np.dtype[Any], settings: SolverSettings
    ) -> None:
        n, self._kernel = len(kernel), Panels.of(kernel)
        diagonal = np.abs(kernel.diagonal())
        # The allowance of EigenKernel, with the trace for the largest eigenvalue.
        noise = np.sqrt(n) * arithmetic_noise(np.array([max(1, diagonal.sum())]))
        kernel.flat[:: n + 1] += _slack(n, dtype) * diagonal + noise
        if order := scipy.linalg.lapack.dpotrf(kernel.T, overwrite_a=True, clean=False)[1]:
            raise ValueError(
                f"S is not positive semi-definite, nor is S[:{order}, :{order}]; {REPAIR}"
            )
        least_size = float(np.min(diagonal, where=diagonal > 0, initial=1))
        self._solver = settings.krylov_solver(
            self._kernel, 4 * float(np.finfo(dtype).eps) * least_size
        )
        self.work_per_query = self._solver.work_per_query / 4

    def project(self, targets: Floats, reports: Reports, n_threads: int) -> None:
        weights = self._solver.solve(targets, reports, n_threads)
        self._kernel.score(weights, PRODUCTS, targets, n_threads)
        squares = np.einsum("ij,ij->i", weights, targets)  # |x|^2 = y'S y
        targets /= np.sqrt(np.maximum(1, squares))[:, None]
