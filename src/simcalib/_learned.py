"""The estimators "gaussian" and "local": the query's expected direction, given what is observed."""

from typing import NamedTuple

from ._kernels.gaussian import GaussianModel
from ._kernels.panels import MASKED_COSINES, Panels
from ._moments import Parts
from ._table import Floats, Reports

# With the query, they fill two panels of columns.
N_NEIGHBORS = 31


class Weights(NamedTuple):
    ridge: float  # as a share of the mean of C's diagonal, 1 / d
    neighbor_weight: float  # 0 for "gaussian"
    shrinkage: float


def build_model(parts: Parts, weights: Weights, rows: Panels, n_neighbors: int) -> GaussianModel:
    _, neighbor_weight, shrinkage = weights
    where = rows if n_neighbors else None
    return GaussianModel(*parts, where, n_neighbors, neighbor_weight, shrinkage)


class Learned:
    """`rows` is where the neighbours are sought, if they have a weight."""

    items_per_query = 0

    def __init__(self, parts: Parts, weights: Weights, rows: Panels) -> None:
        n, d = rows.shape
        self.weights = weights
        self._n_neighbors = min(N_NEIGHBORS, n - 1) if weights.neighbor_weight else 0
        self._rows = rows if self._n_neighbors else None
        self._model = build_model(parts, weights, rows, self._n_neighbors)
        self.work_per_query = self._model.work_per_query + (n * d if self._n_neighbors else 0)

    def embed(self, queries: Floats, reports: Reports, n_threads: int) -> None:
        neighbors = None
        if self._rows is not None:
            neighbors = self._rows.top_k(queries, MASKED_COSINES, self._n_neighbors + 1, n_threads)
        self._model.embed(queries, reports, neighbors, n_threads)
