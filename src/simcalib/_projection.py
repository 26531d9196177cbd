"""The estimator "projection": minimise |P x - v0| subject to |x| <= 1."""

import numpy as np
import scipy.linalg

from ._kernels.lapack import add_gram, eigh_in_place
from ._kernels.panels import Panels
from ._moments import gram_of
from ._solvers import SolverSettings, arithmetic_noise
from ._table import Floats, Reports


class Projection:
    """`data_eps` is the rounding unit of the narrowest type that the rows have been in."""

    def __init__(self, rows: Panels, settings: SolverSettings, data_eps: float) -> None:
        n_rows, n_features = rows.shape
        eigenvalues, basis = (
            _decompose_tall(rows) if n_rows >= n_features else _decompose_wide(rows)
        )
        # Rounding the n unit rows adds a matrix E with |E|^2 <= eps^2 n. Errors of arithmetic
        # scatter both ways, so a negative eigenvalue measures them too.
        floor = max(data_eps**2 * n_rows, arithmetic_noise(eigenvalues), -2 * eigenvalues[0])
        dropped = np.searchsorted(eigenvalues, floor, side="right")
        self._rows = rows
        self.work_per_query = 2.0 * (n_rows + 2 * len(eigenvalues)) * n_features
        self._solver = settings.eigen_solver(eigenvalues[dropped:], basis[dropped:])

    def embed(self, queries: Floats, reports: Reports, n_threads: int) -> None:
        self._solver.solve(queries, reports, n_threads, self._rows)


def _decompose_tall(rows: Panels) -> tuple[Floats, Floats]:
    gram = gram_of(rows)
    return eigh_in_place(gram), gram


def _decompose_wide(rows: Panels) -> tuple[Floats, Floats]:
    """With P' = Q R, the eigenvectors of P'P are Q times those of the n x n matrix R R'.

    Taking them as P' U / sqrt(l) from P P' = U l U' would lose their orthogonality at small l.
    """
    n_rows = rows.shape[0]
    q, r = scipy.linalg.qr(
        rows.take(np.arange(n_rows)).T, overwrite_a=True, mode="economic", check_finite=False
    )
    gram = np.zeros((n_rows, n_rows))
    add_gram(np.ascontiguousarray(r.T), gram)
    return eigh_in_place(gram), gram @ q.T
