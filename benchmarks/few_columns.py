"""Each row's ten neighbours beside scikit-learn's default, on one thread."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

import simcalib

from .datasets import hide, load, resampled_california
from .measures import K, relative_time
from .tiers import always_and_slow


def over_sklearn(rows: np.ndarray, complete: np.ndarray) -> float:
    return relative_time(
        lambda: simcalib.knn(rows, k=K, metric="euclidean", n_threads=1),
        lambda: NearestNeighbors(n_neighbors=K).fit(complete).kneighbors(),
    )


class LongTable:
    """100,000 x 8. scikit-learn has the rows before any entry is hidden."""

    params = ([0, 0.2],)
    param_names = ("hidden",)

    def track_over_sklearn(self, hidden: float) -> float:
        """Targets: 0.7, and 1.5 with entries hidden."""
        rows = resampled_california(100_000)
        return over_sklearn(hide(rows, hidden, np.random.default_rng(1)), rows)


class EveryWidth:
    """20,000 complete rows: independent normal columns, where a tree does worst, or the first
    columns of sums of two rows of sift."""

    params = (
        ["normal", "sift"],
        always_and_slow([2, 16], [2, 3, 4, 6, 8, 12, 15, 16, 32, 64, 128]),
    )
    param_names = ("data", "columns")

    def track_over_sklearn(self, data: str, d: int) -> float:
        """Target: at most 1."""
        rng = np.random.default_rng(0)
        if data == "normal":
            rows = rng.standard_normal((20_000, d))
        else:
            rows = rng.choice(load("sift")[:, :d], (2, 20_000)).sum(axis=0)
        return over_sklearn(rows, rows)
