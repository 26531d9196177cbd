"""SRMC and LADMC, which complete tables whose rows lie on a union of subspaces."""

import numpy as np

import simcalib


def srmc(table: np.ndarray, penalty: float = 0.03, n_rounds: int = 80) -> np.ndarray:
    """Minimise |X - Z X|^2 / 2 + lambda |Z|_1, with a zero diagonal, by turns in Z and the gaps.

    lambda starts at `penalty` times a row's mean squared length, and falls a hundredfold. A small
    one from the start would let Z reproduce the first fill.
    """
    gaps = np.isnan(table)
    x = simcalib.complete(table, "lrmc", progress=False)
    z = np.zeros((len(x),) * 2)
    identity = np.eye(len(x))
    for weight in penalty * np.mean(np.sum(x * x, axis=1)) * np.geomspace(1, 0.01, n_rounds):
        z = _self_representation(x, z, weight)
        form = (identity - z).T @ (identity - z) + 1e-6 * identity
        for column, free in zip(x.T, gaps.T, strict=True):
            pull = form[np.ix_(free, ~free)] @ column[~free]
            column[free] = -np.linalg.solve(form[np.ix_(free, free)], pull)
    return x


def _self_representation(x: np.ndarray, z: np.ndarray, weight: float) -> np.ndarray:
    """Fifty accelerated proximal gradient steps from z."""
    size = 1 / np.linalg.norm(x, 2) ** 2
    ahead = z
    for step in range(50):
        moved = ahead + size * (x - ahead @ x) @ x.T
        last, z = z, moved - moved.clip(-size * weight, size * weight)
        np.fill_diagonal(z, 0)
        ahead = z + step / (step + 3) * (z - last)
    return z


def ladmc(table: np.ndarray, rank: int = 30, n_rounds: int = 30) -> np.ndarray:
    """Complete the lifts (1, x)(1, x)' as a table of that rank, and take each one's leading
    eigenvector. Repeating this, as the rank grows, is far more accurate than doing it once."""
    ones = np.ones(len(table))
    known = np.c_[ones, table]
    x = np.c_[ones, simcalib.complete(table, "lrmc", progress=False)]
    i, j = np.tril_indices(x.shape[1])
    weights = np.where(i == j, 1, np.sqrt(2))  # an entry off the diagonal stands for two
    given = known[:, i] * known[:, j] * weights
    matrices = np.zeros((*x.shape, x.shape[1]))
    for share in np.linspace(1 / 3, 5 / 3, n_rounds).clip(max=1):
        lifts = x[:, i] * x[:, j] * weights
        for _ in range(5):
            span = np.linalg.eigh(lifts @ lifts.T)[1][:, -int(share * rank) :]
            lifts = np.where(np.isnan(given), span @ (span.T @ lifts), given)
        matrices[:, i, j] = lifts / weights
        values, vectors = np.linalg.eigh(matrices)
        leading = vectors[:, :, -1] * np.sqrt(values[:, -1:])
        leading *= np.sign(np.sum(leading * x, axis=1, keepdims=True))
        x = np.where(np.isnan(known), leading, known)
    return x[:, 1:]
