"""What the neighbour estimators share: an index under scikit-learn's names, and its graphs."""

from __future__ import annotations

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from .._inputs.scalars import check_choice, check_count
from .._kernels import Array, Floats, Ids
from .._runtime.lazy import Deferred
from .._search.index import Index
from ._base import GappyEstimator, validate, validate_records

# For each of scikit-learn's names, the metric of the index.
METRICS = {
    "minkowski": "euclidean",
    "euclidean": "euclidean",
    "l2": "euclidean",
    "nan_euclidean": "euclidean",
    "cosine": "cosine",
    "correlation": "correlation",
    "mixed": "mixed",
}
DISTANCES = "euclidean", "mixed"
ALGORITHMS = "auto", "ball_tree", "kd_tree", "brute"
MODES = "connectivity", "distance"


def distances_of(scores: Array, index: Index) -> Floats:
    if index.metric in DISTANCES:
        return scores
    return np.where(np.isinf(scores), np.inf, (1 - scores).clip(0, 2))


def graph(starts: Ids, distances: Floats, ids: Ids, n: int, mode: str) -> Any:
    """Row i has the entries starts[i]:starts[i + 1], in their order, explicit zeros included."""
    is_array = get_config().get("sparse_interface") == "sparray"
    kind = scipy.sparse.csr_array if is_array else scipy.sparse.csr_matrix
    data = distances if mode == "distance" else np.ones(len(ids))
    return kind((data, ids, starts), shape=(len(starts) - 1, n))


def graph_of_nearest(distances: Floats, ids: Ids, n: int, mode: str) -> Any:
    is_found = ids >= 0
    starts = np.r_[0, is_found.sum(axis=1).cumsum()]
    return graph(starts, distances[is_found], ids[is_found], n, mode)


def check_enough_rows(k: int, n_neighbors: int, n: int) -> None:
    if k > n:
        raise ValueError(
            f"n_neighbors = {n_neighbors} needs {k} training rows, but n_samples = {n}; "
            "pass a smaller n_neighbors"
        )


class NeighborsEstimator(GappyEstimator):
    _index: Index
    _learned: Deferred[Index] | None

    def __init__(
        self,
        n_neighbors: int,
        algorithm: str,
        leaf_size: int,
        p: float,
        metric: str,
        metric_params: dict[str, Any] | None,
        n_jobs: int | None,
        standardize: bool,
        variance_weight: float | str,
        random_state: Any,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.standardize = standardize
        self.variance_weight = variance_weight
        self.random_state = random_state

    def __getattr__(self, name: str) -> Any:
        """`index_` is the index with its model, which for complete rows its first use fits. As a
        property it would be fitted by whatever lists the attributes, as a notebook does."""
        if name != "index_" or "_index" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._learned.get() if self._learned else self._index

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Find the nearest training rows of each row of `X`, or of each other.

        Returns the distances, if asked for, and the row numbers: both of shape (m, n_neighbors),
        nearest first. A row with nothing observed gets infinity and -1, with a warning.
        """
        check_is_fitted(self)
        k = check_count(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        check_enough_rows(k + (X is None), k, self.n_samples_fit_)
        rows = None if X is None else self._read(X)
        index = self._index_for(rows)
        scores, ids = index.neighbors(k) if rows is None else index.search(rows, k)
        # As in scikit-learn, a row of zeros has the cosine 0 with every row.
        if len(blank := np.flatnonzero((ids[:, 0] < 0) & (scores[:, 0] == 0))):
            is_empty = self._is_empty[blank] if rows is None else are_empty(rows[blank])
            scores[blank[is_empty]], zero = -np.inf, blank[~is_empty, None]
            ids[zero[:, 0]] = np.arange(k) + ((np.arange(k) >= zero) & (rows is None))
        return (distances_of(scores, index), ids) if return_distance else ids

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The result of `kneighbors` as a CSR graph, of ones or, with "distance", of distances."""
        check_choice(mode, "mode", MODES)
        distances, ids = self.kneighbors(X, n_neighbors)
        return graph_of_nearest(distances, ids, self.n_samples_fit_, mode)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, rows: Any) -> None:
        if self.n_neighbors is not None:
            check_count(self.n_neighbors, "n_neighbors")
        check_count(self.leaf_size, "leaf_size")
        metric = METRICS[check_choice(self.metric, "metric", METRICS)]
        params = dict(self.metric_params or {})
        if self.metric == "minkowski" and (p := params.pop("p", self.p)) != 2:
            raise ValueError(f"p is {p!r}; only p=2, the Euclidean distance, is offered")
        column_weights = params.pop("column_weights", None)
        if params := {name: value for name, value in params.items() if value is not None}:
            raise ValueError(
                f"metric_params has {next(iter(params))!r}, but takes only 'column_weights'"
            )
        estimator = None if scipy.sparse.issparse(rows) else "local"
        build = partial(
            index_of,
            self.algorithm,
            self.n_neighbors or 1,
            dtype=np.float64,
            n_threads=self._n_threads(),
            random_state=self.random_state,
            metric=metric,
            standardize=self.standardize,
            column_weights=column_weights,
            variance_weight=self.variance_weight,
        )
        estimator = "masked" if self.metric == "nan_euclidean" else estimator
        is_plain = estimator == "local" and metric != "mixed" and self.variance_weight == "auto"
        self._learned = None
        if is_plain and not has_gaps(rows):
            self._learned = Deferred(deepcopy(partial(build, rows, estimator)))
        self._index = build(rows, "masked" if self._learned else estimator)
        self._is_empty = are_empty_in(self._index)
        self.n_samples_fit_ = len(self._index)
        self.effective_algorithm_ = algorithm_of(self._index)
        self.effective_metric_ = "euclidean" if self.metric == "minkowski" else self.metric
        self.effective_metric_params_: dict[str, Any] = {}

    def _index_for(self, queries: Any) -> Index:
        """Complete rows need a model only for a query with gaps."""
        index = self.index_ if self._learned and has_gaps(queries) else self._index
        index._n_threads = self._n_threads()
        return index

    def _n_threads(self) -> int | None:
        return None if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _read(self, X: ArrayLike, *y: Any, reset: bool = False, **options: Any) -> Any:
        return read_rows(self, X, *y, reset=reset, **options)


def index_of(algorithm: str, k: int, rows: Any, estimator: str | None, **options: Any) -> Index:
    """Under "auto", a tree must repay its building in one query for each row."""
    check_choice(algorithm, "algorithm", ALGORITHMS)
    index = Index(rows, estimator, **options)
    index._snapshot = index._snapshot.with_tree(algorithm, k, len(index))
    return index


def algorithm_of(index: Index) -> str:
    return "brute" if index._snapshot.store.order is None else "kd_tree"


def read_rows(estimator: Any, X: ArrayLike, *y: Any, reset: bool, **options: Any) -> Any:
    check = validate_records if estimator.metric == "mixed" else validate
    return check(estimator, X, *y, reset=reset, accept_sparse="csr", **options)


def has_gaps(rows: Any) -> bool:
    values = rows.data if scipy.sparse.issparse(rows) else rows
    return rows is not None and bool(np.isnan(values).any())


def are_empty_in(index: Index) -> Array:
    return index._snapshot.store.is_empty(np.arange(len(index)))


def are_empty(rows: Any) -> Array:
    if scipy.sparse.issparse(rows):
        return np.zeros(rows.shape[0], bool)
    return np.asarray(np.isnan(rows).all(axis=1))
