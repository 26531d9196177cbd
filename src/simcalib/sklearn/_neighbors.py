from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._completion.complete import complete
from .._completion.spectral import MAX_BLOCK_ROWS
from .._inputs.scalars import check_choice, check_count
from .._search.index import Index
from ._base import validate


class CalibratedNeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """A stand-in for ``KNeighborsTransformer(metric="cosine")`` that accepts NaN.

    Its sparse graph feeds estimators with ``metric="precomputed"``. Training rows with gaps are
    completed first, which makes them dense: by ``"pmc-w"``, or by ``"kfmc"`` past 1,500 rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        Whether the graph holds cosine distances or ones.
    n_neighbors : int
        As in scikit-learn, ``"distance"`` gives one more, since a training row is its own.
    estimator, solver, sample, n_threads, random_state
        As for `simcalib.Index`.

    Attributes
    ----------
    index_ : simcalib.Index
    n_samples_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        estimator: str = "projection",
        solver: str = "auto",
        sample: int | None = None,
        n_threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.estimator = estimator
        self.solver = solver
        self.sample = sample
        self.n_threads = n_threads
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Index the rows of `X`."""
        self._fit(X)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Any:
        """Fit, and return the graph of the completed rows, in which each is its own nearest."""
        return self._graph(self._fit(X))

    def transform(self, X: ArrayLike) -> Any:
        """The CSR graph from each row to its nearest training rows, nearest first."""
        check_is_fitted(self)
        return self._graph(validate(self, X, reset=False, accept_sparse="csr"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fit(self, X: ArrayLike) -> Any:
        check_choice(self.mode, "mode", ("distance", "connectivity"))
        check_count(self.n_neighbors, "n_neighbors")
        rows = validate(self, X, reset=True, accept_sparse="csr")
        if np.isnan(rows.data if scipy.sparse.issparse(rows) else rows).any():
            method = "pmc-w" if rows.shape[0] <= MAX_BLOCK_ROWS else "kfmc"
            rows = complete(rows, method, random_state=self.random_state)
        names = "estimator", "solver", "sample", "n_threads", "random_state"
        self.index_ = Index(rows, **{name: getattr(self, name) for name in names})
        self.n_samples_fit_ = self._n_features_out = len(self.index_)
        return rows

    def _graph(self, rows: Any) -> Any:
        k = self.n_neighbors + (self.mode == "distance")
        n = self.n_samples_fit_
        if k > n:
            raise ValueError(
                f"n_neighbors = {self.n_neighbors} needs {k} training rows, but n_samples = {n}; "
                "pass a smaller n_neighbors"
            )
        scores, ids = self.index_.search(rows, k)
        ids = np.where(ids < 0, np.arange(k), ids)  # an empty query is equally far from all
        data = (1 - scores).clip(0, 2) if self.mode == "distance" else np.ones(ids.shape)
        parts = data.ravel(), ids.ravel(), np.arange(0, ids.size + 1, k)
        return scipy.sparse.csr_matrix(parts, shape=(len(ids), n))
