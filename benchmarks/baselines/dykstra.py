"""Dykstra's alternating projections onto the correlation matrices, and the paper's DMC and CMC."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import scipy.linalg

PAPER_TOL = 1e-4
CMC_BLOCKS = 10
CMC_ROUNDS = 20
CMC_SWEEPS = 2
CMC_BLOCK_STEPS = 15


def project_psd(matrix: np.ndarray) -> np.ndarray:
    """By SciPy's syevd and BLAS, like simcalib."""
    values, vectors = scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
    factor = vectors[:, values > 0] * np.sqrt(values[values > 0])
    upper = scipy.linalg.get_blas_funcs("syrk", [factor])(1.0, factor)
    return upper + np.triu(upper, 1).T


def dykstra_steps(matrix: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Each iterate, with a unit diagonal and entries in [-1, 1], and its distance from the last
    PSD one."""
    current = matrix
    psd_correction = 0
    box_correction = 0
    while True:
        shifted = current + psd_correction
        psd = project_psd(shifted)
        psd_correction = shifted - psd
        shifted = psd + box_correction
        current = np.clip(shifted, -1, 1)
        np.fill_diagonal(current, 1)
        box_correction = shifted - current
        yield current, _distance(current, psd)


def dykstra(matrix: np.ndarray, tol: float = 1e-7) -> np.ndarray:
    """Until the two projections agree to within tol."""
    return next(current for current, residual in dykstra_steps(matrix) if residual <= tol)


def dmc(matrix: np.ndarray, max_steps: int = 1000) -> np.ndarray:
    """With the paper's rule: until the squared distance moved changes by under 1e-4 of itself."""
    last = np.inf
    for current, _ in islice(dykstra_steps(matrix), max_steps):
        objective = _distance(current, matrix) ** 2
        if abs(objective - last) <= PAPER_TOL * objective:
            break
        last = objective
    return current


def cmc(matrix: np.ndarray, max_sweeps: int = CMC_ROUNDS * CMC_SWEEPS, seed: int = 0) -> np.ndarray:
    """DMC on overlapping principal submatrices. The whole need not end PSD."""
    current = matrix.copy()
    rng = np.random.default_rng(seed)
    for sweep in range(max_sweeps):
        if sweep % CMC_SWEEPS == 0:  # a round deals every index twice
            deals = (np.array_split(rng.permutation(len(matrix)), CMC_BLOCKS // 2) for _ in "12")
            blocks = [np.ix_(part, part) for deal in deals for part in deal]
            corrections = [0] * len(blocks)
        for number, block in enumerate(blocks):
            shifted = current[block] + corrections[number]
            current[block] = projected = dmc(shifted, CMC_BLOCK_STEPS)
            corrections[number] = shifted - projected
    return current


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.sqrt(np.sum((a - b) ** 2, dtype=np.float64)))
