"""Plain search, which does not calibrate, and calibration in NumPy."""

from collections.abc import Callable

import faiss
import numpy as np

from ..measures import K


def unit_rows(rows: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)


def best(scores: np.ndarray) -> np.ndarray:
    return np.argpartition(scores, -K, axis=-1)[..., -K:]


def plain_searches(candidates: np.ndarray, query: np.ndarray) -> dict[str, Callable[[], object]]:
    """Ways to search for one complete query. "A plain search" is the faster."""
    rows, query = unit_rows(candidates), unit_rows(query)
    flat = faiss.IndexFlatIP(rows.shape[1])
    batch = query[None]
    flat.add(rows)
    return {"faiss": lambda: flat.search(batch, K), "numpy": lambda: best(rows @ query)}


def bare_product(candidates: np.ndarray, queries: np.ndarray) -> Callable[[], object]:
    """Into an array that exists. Faulting in a new one can take longer than the product."""
    rows = unit_rows(candidates)
    out = np.ones((len(queries), len(rows)), rows.dtype)
    return lambda: np.matmul(queries, rows.T, out=out)


def quantized_search(candidates: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """FAISS's 8-bit scalar quantiser, with its best 4 k refined in float32. Gives the ids."""
    rows = unit_rows(candidates)
    index = faiss.index_factory(rows.shape[1], "SQ8,RFlat", faiss.METRIC_INNER_PRODUCT)
    index.k_factor = 4
    index.train(rows)
    index.add(rows)
    return lambda queries: index.search(np.atleast_2d(queries), K)[1]


def ridge_filled(rows: np.ndarray) -> np.ndarray:
    """At unit length, after one ridge regression on the complete rows for each mask."""
    gaps, filled = np.isnan(rows), rows.copy()
    is_gappy = gaps.any(axis=1)
    complete = rows[~is_gappy]
    complete -= (mean := complete.mean(axis=0))
    scatter = complete.T @ complete
    scatter += 1e-3 * scatter.diagonal().mean() * np.eye(len(mean), dtype=rows.dtype)
    left = np.flatnonzero(is_gappy)
    while len(left):
        m, o = gaps[left[0]], ~gaps[left[0]]
        is_alike = (gaps[left] == m).all(axis=1)
        own, left = left[is_alike], left[~is_alike]
        slopes = np.linalg.solve(scatter[np.ix_(o, o)], scatter[np.ix_(o, m)])
        filled[np.ix_(own, m)] = (rows[own].compress(o, axis=1) - mean[o]) @ slopes + mean[m]
    return unit_rows(filled)


class MaskedCosine:
    def __init__(self, candidates: np.ndarray) -> None:
        self.rows = unit_rows(candidates)
        self.squares = self.rows**2

    def similarity(self, queries: np.ndarray) -> np.ndarray:
        observed = ~np.isnan(queries)
        dots = unit_rows(np.where(observed, queries, 0)) @ self.rows.T
        norms = np.sqrt(observed.astype(self.rows.dtype) @ self.squares.T)
        return np.divide(dots, norms, out=dots, where=norms > 0)


class NumpyCalibration:
    """The d x d formulation, with Newton's method vectorised over the queries."""

    def __init__(self, candidates: np.ndarray) -> None:
        self.raw = MaskedCosine(candidates)
        rows = self.raw.rows.astype(np.float64)
        values, vectors = np.linalg.eigh(rows.T @ rows)
        kept = values > 1e-12 * values[-1]
        self.values, self.vectors = values[kept], vectors[:, kept]

    def similarity(self, queries: np.ndarray) -> np.ndarray:
        rows = self.raw.rows
        c = (self.raw.similarity(queries) @ rows) @ self.vectors
        mu = np.zeros((len(c), 1))
        for _ in range(50):
            z = c / (self.values + mu)
            norm = np.linalg.norm(z, axis=1, keepdims=True)
            if norm.max() < 1 + 1e-9:
                break
            slope = np.sum(z * z / (self.values + mu), axis=1, keepdims=True)
            mu += np.maximum(norm - 1, 0) * norm**2 / slope
        return (z @ self.vectors.T).astype(rows.dtype) @ rows.T


class PaperCalibration:
    """Algorithm 1: an n x n eigendecomposition, and bisection to the paper's 1e-4.

    It is vectorised over the queries, and leaves out the eigenvalues that the paper divides by
    although they are rounding errors.
    """

    def __init__(self, candidates: np.ndarray) -> None:
        self.raw = MaskedCosine(candidates.astype(np.float64))
        values, vectors = np.linalg.eigh(self.raw.rows @ self.raw.rows.T)
        kept = values > 1e-12 * values[-1]
        self.values, self.factor = values[kept], vectors[:, kept] * np.sqrt(values[kept])

    def similarity(self, queries: np.ndarray) -> np.ndarray:
        c = self.raw.similarity(queries) @ self.factor
        c_norm = np.linalg.norm(c, axis=1, keepdims=True)
        low, high = np.maximum(c_norm - self.values[-1], 0), np.maximum(c_norm - self.values[0], 0)
        high[np.sum((c / self.values) ** 2, axis=1) <= 1] = 0
        for _ in range(100):
            mu = (low + high) / 2
            z = c / (self.values + mu)
            excess = np.sum(z * z, axis=1, keepdims=True) - 1
            if np.all((np.abs(excess) <= 1e-4) | (high == 0)):
                break
            low, high = np.where(excess > 0, mu, low), np.where(excess > 0, high, mu)
        return z @ self.factor.T
