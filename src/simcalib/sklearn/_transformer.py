from __future__ import annotations

from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._inputs.scalars import check_choice, check_count
from .._inputs.table import read_table
from .._kernels import Floats, Ids
from .._model.columns.moments import Survey
from ._base import GappyEstimator
from ._imputer import CompletionImputer
from ._searching import (
    DISTANCES,
    MODES,
    algorithm_of,
    are_empty_in,
    check_enough_rows,
    distances_of,
    graph_of_nearest,
    index_of,
    read_rows,
)


class CalibratedNeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, GappyEstimator
):
    """A stand-in for scikit-learn's ``KNeighborsTransformer`` that accepts NaN.

    Its sparse graph feeds estimators with ``metric="precomputed"``, so every row gets its full
    count of neighbours. One with nothing to compare (all gaps or, under the cosine, all zeros) is
    at distance 0 from training rows of that kind, and at a typical distance from the first others.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        Whether the graph holds distances or ones.
    n_neighbors : int
        As in scikit-learn, ``"distance"`` gives one more, since a training row is its own.
    metric : {"cosine", "correlation", "euclidean", "mixed"}
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}
        As for `NearestNeighbors`.
    estimator, solver, sample, standardize, variance_weight, n_threads, random_state
        As for `simcalib.Index`. ``"projection"``, which a `solver` implies, needs complete
        training rows. If they have gaps, a `CompletionImputer` fills them and every later row.

    Attributes
    ----------
    index_ : simcalib.Index
    effective_algorithm_ : {"kd_tree", "brute"}
    n_samples_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> X = [[0, 0], [1, 1], [2, np.nan], [8, 8], [9, 9]]
    >>> model = CalibratedNeighborsTransformer(n_neighbors=1, metric="euclidean")
    >>> model.fit_transform(X).indices.reshape(5, 2)[3:]
    array([[3, 4],
           [4, 3]], dtype=int32)
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        metric: str = "cosine",
        algorithm: str = "auto",
        standardize: bool = False,
        variance_weight: float | str = "auto",
        estimator: str | None = None,
        solver: str = "auto",
        sample: int | None = None,
        n_threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.algorithm = algorithm
        self.standardize = standardize
        self.variance_weight = variance_weight
        self.estimator = estimator
        self.solver = solver
        self.sample = sample
        self.n_threads = n_threads
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Index the rows of `X`."""
        check_choice(self.mode, "mode", MODES)
        check_count(self.n_neighbors, "n_neighbors")
        check_choice(self.metric, "metric", ("cosine", "correlation", *DISTANCES))
        rows = read_rows(self, X, reset=True)
        found = None if self.metric == "mixed" else Survey(read_table(rows, "X"))
        has_gaps = found is not None and found.has_gaps
        estimator = self.estimator or (None if self.solver == "auto" else "projection")
        self._imputer = None
        if has_gaps and estimator == "projection":
            imputer = CompletionImputer(keep_empty_features=True, random_state=self.random_state)
            self._imputer = imputer.set_output(transform="default").fit(_dense(rows))
        rows = self._for_index(_dense(rows) if has_gaps else rows)
        names = "solver", "sample", "n_threads", "random_state", "metric", "standardize"
        options = {name: getattr(self, name) for name in (*names, "variance_weight")}
        self.index_ = index_of(self.algorithm, self.n_neighbors, rows, estimator, **options)
        self.effective_algorithm_ = algorithm_of(self.index_)
        self.n_samples_fit_ = self._n_features_out = len(self.index_)

        self._blank = self._blank_among(rows)
        deviations = found.moments.deviations if found else np.ones(self.index_.shape[1])
        spreads = deviations > 0 if self.standardize else deviations
        # Between two rows, in the root mean square.
        self._typical = 2**0.5 * np.linalg.norm(spreads) if self.metric in DISTANCES else 1
        return self

    def transform(self, X: ArrayLike) -> Any:
        """The CSR graph from each row to its nearest training rows, nearest first."""
        check_is_fitted(self)
        rows = self._for_index(read_rows(self, X, reset=False))
        k, n = self.n_neighbors + (self.mode == "distance"), self.n_samples_fit_
        check_enough_rows(k, self.n_neighbors, n)
        scores, ids = self.index_.search(rows, k)
        distances = distances_of(scores, self.index_)
        for row in np.flatnonzero(ids[:, -1] < 0):
            self._pad(distances[row], ids[row])
        return graph_of_nearest(distances, ids, n, self.mode)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _for_index(self, rows: Any) -> Any:
        return self._imputer.transform(_dense(rows)) if self._imputer else rows

    def _blank_among(self, rows: Any) -> Ids:
        if self.metric == "cosine" and not self.standardize:
            return np.flatnonzero(np.ravel((abs(rows) > 0).sum(axis=1)) == 0)
        return np.flatnonzero(are_empty_in(self.index_))

    def _pad(self, distances: Floats, ids: Ids) -> None:
        """One row of results, in place."""
        k, n_found = len(ids), np.count_nonzero(ids >= 0)
        spare = dict.fromkeys([*ids[:n_found], *self._blank[:k], *range(k)])
        ids[:] = list(spare)[:k]
        distances[n_found:] = distances[:n_found].max(initial=self._typical)
        if n_found == 0:
            distances[: len(self._blank)] = 0


def _dense(rows: Any) -> Any:
    return rows.toarray() if scipy.sparse.issparse(rows) else rows
