"""PMC-W in plain NumPy, by 500 Adam steps with an adaptive step size."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import pdist


def pmc_w_steps(table: np.ndarray, n_steps: int = 500) -> Iterator[np.ndarray]:
    """Yields the table after each step. Its columns should have similar scales."""
    gaps = np.isnan(table)
    x = np.where(gaps, (np.nanmean(table, axis=0) + np.nanmean(table, axis=1)[:, None]) / 2, table)
    variance = (3 * pdist(x).mean()) ** 2
    mean = 0
    square = 0
    size = 1e-4
    last = np.inf
    for step in range(1, n_steps + 1):
        lengths = np.sum(x * x, axis=1)
        kernel = np.exp((2 * x @ x.T - lengths - lengths[:, None]) / (2 * variance))
        values, vectors = np.linalg.eigh(kernel)
        values = np.maximum(values, 0) + 1e-7
        terms = values**0.25 / (values**0.5 + 0.1)
        h = (vectors * (0.25 * terms / values)) @ vectors.T * kernel
        gradient = (2 / variance * (h @ x - h.sum(axis=1)[:, None] * x))[gaps]
        size = size * (1.1 if terms.sum() < last else 0.8)
        last = terms.sum()
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        x[gaps] -= size * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        yield x
