"""The estimators "gaussian" and "local": the query's expected direction, given what is observed."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._kernels.gaussian import GaussianModel
from ._kernels.panels import MASKED_COSINES, Panels
from ._moments import Parts
from ._rows import Rows, dense
from ._table import Floats, Reports

# With the query, they fill two panels of columns.
N_NEIGHBORS = 31


class Weights(NamedTuple):
    ridge: float  # as a share of the mean of C's diagonal, 1 / d
    neighbor_weight: float  # 0 for "gaussian"
    shrinkage: float


def find_neighbors(
    rows: Rows, queries: Floats, k: int, n_threads: int
) -> tuple[NDArray[Any], NDArray[np.int64], Panels]:
    """Each query's best k masked cosines, and their rows, as ids into panels in memory."""
    cosines, ids = rows.top_k(queries, MASKED_COSINES, k, n_threads)
    if isinstance(rows, Panels):
        return cosines, ids, rows
    used, positions = np.unique(ids, return_inverse=True)
    return cosines, positions.reshape(ids.shape), Panels.of(dense(rows).take(used))


class Learned:
    """`rows` is where the neighbours are sought, if they have a weight."""

    items_per_query = 0

    def __init__(self, parts: Parts, weights: Weights, rows: Rows) -> None:
        _, neighbor_weight, shrinkage = weights
        self._rows = rows
        self._n_neighbors = min(N_NEIGHBORS, rows.shape[0] - 1) if neighbor_weight else 0
        self.model = GaussianModel(*parts, self._n_neighbors, neighbor_weight, shrinkage)
        self.work_per_query = self.model.work_per_query + (rows.n_items if self._n_neighbors else 0)

    def embed(self, queries: Floats, reports: Reports, n_threads: int) -> None:
        neighbors = None
        if self._n_neighbors:
            neighbors = find_neighbors(self._rows, queries, self._n_neighbors + 1, n_threads)
        self.model.embed(queries, reports, neighbors, n_threads)
