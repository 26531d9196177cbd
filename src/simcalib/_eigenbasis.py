"""Eigendecompositions of P'P and P P', less the eigenvalues that are rounding errors."""

from typing import Any

import numpy as np
import scipy.linalg

from ._kernels import lapack
from ._kernels.lapack import add_gram, eigh_in_place
from ._kernels.panels import Panels
from ._moments import gram_of
from ._table import Floats, row_blocks

# Ascending eigenvalues, and their eigenvectors as rows.
Eigenbasis = tuple[Floats, Floats]

# As a share of the largest.
SMALL_EIGENVALUE = 1e-5


def check_order(order: int, subject: str, remedy: str) -> None:
    if order > lapack.MAX_EIGH_ORDER:
        raise ValueError(
            f"{subject} needs an eigendecomposition of order {order:,}, and LAPACK's 32-bit "
            f"workspace ends at {lapack.MAX_EIGH_ORDER:,}; {remedy}"
        )


def arithmetic_noise(eigenvalues: Floats) -> float:
    """How far forming and decomposing a matrix in float64 can move any of its eigenvalues."""
    return float(8 * np.finfo(np.float64).eps * np.abs(eigenvalues).max())


def decompose(gram: Floats, data_noise: float) -> Eigenbasis:
    """Overwrites `gram`. `data_noise` is the eigenvalue that the rounding of the data explains."""
    return _without_noise(eigh_in_place(gram), gram, data_noise)


def _without_noise(eigenvalues: Floats, eigenvectors: Floats, data_noise: float) -> Eigenbasis:
    # Errors of arithmetic scatter both ways, so a negative eigenvalue measures them too.
    floor = max(data_noise, arithmetic_noise(eigenvalues), -2 * eigenvalues[0])
    dropped = np.searchsorted(eigenvalues, floor, side="right")
    return eigenvalues[dropped:], eigenvectors[dropped:]


def decompose_rows(rows: Panels, data_noise: float) -> Eigenbasis:
    """That of P'P, from a matrix of order min(n, d).

    If n < d, then with P' = Q R the eigenvectors are Q times those of R R'. Taking them as
    P'U / sqrt(l), from P P' = U l U', would lose their orthogonality at small l.
    """
    n, d = rows.shape
    if n >= d:
        return decompose(gram_of(rows), data_noise)
    q, r = scipy.linalg.qr(
        rows.take(np.arange(n)).T, overwrite_a=True, mode="economic", check_finite=False
    )
    eigenvalues, eigenvectors = decompose(lapack.gram(np.ascontiguousarray(r.T)), data_noise)
    return eigenvalues, eigenvectors @ q.T


def decompose_sparse_rows(matrix: Any, data_noise: float) -> Eigenbasis:
    """That of P P', accurate enough for P'U / sqrt(l) to be orthonormal.

    dsyevd finds a small eigenvalue only to within eps of the largest. So those are found again
    from P itself, within the span of their eigenvectors (Rayleigh-Ritz).
    """
    eigenvectors = dense_products(matrix)
    eigenvalues = eigh_in_place(eigenvectors)
    if n_small := int(np.searchsorted(eigenvalues, SMALL_EIGENVALUE * eigenvalues[-1])):
        columns, small = matrix.T.tocsr(), np.ascontiguousarray(eigenvectors[:n_small].T)
        gram = np.zeros((n_small, n_small))
        for block in row_blocks(columns.shape[0], n_small):
            add_gram(columns[block] @ small, gram)
        eigenvalues[:n_small] = eigh_in_place(gram)
        eigenvectors[:n_small] = gram @ small.T
        # Rounding may have swapped the last small eigenvalue and the next.
        np.maximum.accumulate(eigenvalues, out=eigenvalues)
    return _without_noise(eigenvalues, eigenvectors, data_noise)


def dense_products(matrix: Any) -> Floats:
    """M M' for a sparse M, in blocks, because as a sparse matrix it would be larger."""
    rows = matrix.tocsr().astype(np.float64)
    columns, n = rows.T.tocsr(), rows.shape[0]
    products = np.empty((n, n))
    for block in row_blocks(n, n):
        (rows[block] @ columns).toarray(out=products[block])
    return products
