"""The `solver`, `tol` and `max_iter` arguments, which `Index` and `Calibrator` share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._kernels.lapack import MAX_EIGH_ORDER
from ._kernels.panels import Panels
from ._kernels.projection import SECULAR_METHODS, EigenSolver
from ._parameters import check_choice, check_count, check_real
from ._table import Floats

SECULAR_TOL = 1e-12
# Bisection needs about 100 steps for the smallest multiplier that a kept eigenvalue can tell.
SECULAR_MAX_ITER = 200


@dataclass(frozen=True)
class SolverSettings:
    method: str
    tol: float | None
    max_iter: int | None

    def eigen_solver(self, eigenvalues: Floats, basis_rows: Floats) -> EigenSolver:
        if len(eigenvalues) == 0:  # all-zero data: one zero row makes every solution 0
            eigenvalues, basis_rows = np.ones(1), np.zeros((1, basis_rows.shape[1]))
        tol, max_iter = self.tol or SECULAR_TOL, self.max_iter or SECULAR_MAX_ITER
        return EigenSolver(eigenvalues, Panels.of(basis_rows), self.method, tol, max_iter)


def check_solver(solver: Any, tol: Any, max_iter: Any) -> SolverSettings:
    method = check_choice(solver, "solver", ["auto", *SECULAR_METHODS])
    return SolverSettings(
        "newton" if method == "auto" else method,
        None if tol is None else check_real(tol, "tol", 0, 1),
        None if max_iter is None else min(check_count(max_iter, "max_iter"), 2**31 - 1),
    )


def check_decomposable(order: int, name: str, remedy: str) -> None:
    if order > MAX_EIGH_ORDER:
        raise ValueError(
            f"{name} needs an eigendecomposition of order {order:,}, and LAPACK's 32-bit "
            f"workspace ends at {MAX_EIGH_ORDER:,}; {remedy}"
        )


def arithmetic_noise(eigenvalues: Floats) -> float:
    """How far forming and decomposing a matrix in float64 can move any of its eigenvalues."""
    return float(8 * np.finfo(np.float64).eps * np.abs(eigenvalues).max())
