"""Dykstra's alternating projections for the nearest correlation matrix: the paper's DMC."""

import numpy as np
import scipy.linalg


def project_psd(matrix: np.ndarray) -> np.ndarray:
    """By SciPy's dsyevd and BLAS, like simcalib."""
    values, vectors = scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
    factor = vectors[:, values > 0] * np.sqrt(values[values > 0])
    upper = scipy.linalg.blas.dsyrk(1.0, factor)
    return upper + np.triu(upper, 1).T


def dykstra(matrix: np.ndarray, tol: float = 1e-7, max_iter: int = 10_000) -> np.ndarray:
    """Stops when the PSD iterate's diagonal is within tol of 1, in the Euclidean norm."""
    current, correction = matrix.copy(), np.zeros_like(matrix)
    for _ in range(max_iter):
        shifted = current - correction
        current = project_psd(shifted)
        correction = current - shifted
        residual = np.sqrt(np.sum((current.diagonal() - 1) ** 2))
        np.fill_diagonal(current, 1)
        if residual <= tol:
            break
    return current
