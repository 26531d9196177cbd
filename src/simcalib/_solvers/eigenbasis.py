"""Eigendecompositions of P'P and P P', less the eigenvalues that are rounding errors."""

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from .._kernels import Floats, lapack
from .._runtime.blocks import row_blocks
from .._runtime.interrupts import interruptibly

# Ascending eigenvalues, and a row for each: its eigenvector of P'P, or else that of P P' times the
# eigenvalue's square root. The rows' width tells which. Either way they suit an `EigenSolver`.
Eigenbasis = tuple[Floats, Floats]

# As a share of the largest.
SMALL_EIGENVALUE = 1e-5


def check_order(order: int, subject: str, remedy: str) -> None:
    if order > lapack.MAX_EIGH_ORDER:
        raise ValueError(
            f"{subject} needs an eigendecomposition of order {order:,}, and LAPACK's 32-bit "
            f"workspace ends at {lapack.MAX_EIGH_ORDER:,}; {remedy}"
        )


def eigh_in_place(matrix: Floats) -> Floats:
    return interruptibly(2 * len(matrix) ** 3, lapack.eigh_in_place, matrix)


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


def decompose_dense_rows(rows: Floats, data_noise: float) -> Eigenbasis:
    """That of P'P, from a matrix of order min(n, d). May overwrite the rows.

    If n < d, then with P' = Q R the eigenvectors are Q times those of R R'. Taking them as
    P'U / sqrt(l), from P P' = U l U', would lose their orthogonality at small l.
    """
    n, d = rows.shape
    if n >= d:
        return decompose(lapack.gram(rows), data_noise)
    work = 2 * n * n * d
    qr = partial(scipy.linalg.qr, overwrite_a=True, mode="economic", check_finite=False)
    q, r = interruptibly(work, qr, rows.T)
    eigenvalues, eigenvectors = decompose(lapack.gram(r.T), data_noise)
    return eigenvalues, interruptibly(work, np.matmul, eigenvectors, q.T)


def decompose_sparse_rows(matrix: Any, data_noise: float) -> Eigenbasis:
    """That of P P', for few rows: the eigenvectors of P'P would be a dense copy of P.

    dsyevd finds a small eigenvalue only to within eps of the largest. For P'U / sqrt(l) to be
    orthonormal, those are found again from P, within their eigenvectors' span (Rayleigh-Ritz).
    """
    eigenvectors = dense_products(matrix)
    eigenvalues = eigh_in_place(eigenvectors)
    if n_small := int(np.searchsorted(eigenvalues, SMALL_EIGENVALUE * eigenvalues[-1])):
        columns = matrix.T.tocsr()
        small = np.ascontiguousarray(eigenvectors[:n_small].T)
        gram = np.zeros((n_small, n_small))
        for block in row_blocks(columns.shape[0], n_small):
            lapack.add_gram(columns[block] @ small, gram)
        eigenvalues[:n_small] = eigh_in_place(gram)
        eigenvectors[:n_small] = gram @ small.T
        # Rounding may have swapped the last small eigenvalue and the next.
        np.maximum.accumulate(eigenvalues, out=eigenvalues)
    eigenvalues, eigenvectors = _without_noise(eigenvalues, eigenvectors, data_noise)
    eigenvectors *= np.sqrt(eigenvalues)[:, None]
    return eigenvalues, eigenvectors


def dense_products(matrix: Any) -> Floats:
    """M M' for a sparse M, in blocks, because as a sparse matrix it would be larger."""
    rows = matrix.tocsr().astype(np.float64)
    columns = rows.T.tocsr()
    products = np.empty((rows.shape[0],) * 2)
    for block in row_blocks(*products.shape):
        (rows[block] @ columns).toarray(out=products[block])
    return products
