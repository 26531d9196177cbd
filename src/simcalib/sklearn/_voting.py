"""The estimators that predict a row's target from those of its neighbours."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets

from .._inputs.scalars import check_choice
from .._kernels import Array, Floats, Ids
from .._runtime.diagnostics import warn_caller
from ._searching import NeighborsEstimator


class VotingEstimator(NeighborsEstimator):
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        standardize: bool = False,
        variance_weight: float | str = "auto",
        random_state: Any = 0,
    ) -> None:
        search = algorithm, leaf_size, p, metric, metric_params, n_jobs
        super().__init__(n_neighbors, *search, standardize, variance_weight, random_state)
        self.weights = weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_both(self, X: ArrayLike, y: ArrayLike) -> tuple[Any, Array]:
        if not (self.weights is None or callable(self.weights)):
            check_choice(self.weights, "weights", ("uniform", "distance"))
        rows, targets = self._read(X, y, reset=True, multi_output=True)
        return rows, targets

    def _votes(self, X: ArrayLike | None) -> tuple[Floats, Ids]:
        """The neighbours' weights, and their numbers. A place that no neighbour fills has 0."""
        distances, ids = self.kneighbors(X)
        weights = np.ones(ids.shape)
        if callable(self.weights):
            weights = np.asarray(self.weights(distances), float)
        elif self.weights == "distance":  # a row at distance 0 takes all the weight
            nearest = distances[:, :1]
            np.divide(nearest, distances, out=weights, where=(distances > 0) & (ids >= 0))
        weights = np.where(ids < 0, 0, weights)
        if len(unweighted := np.flatnonzero(~weights.any(axis=1) & (ids[:, 0] >= 0))):
            raise ValueError(f"weights gives 0 to every neighbour of row {unweighted[0]} of X")
        return weights, ids


def _weighted_mean(sums: Floats, weights: Floats, usual: Floats) -> Floats:
    """`usual` is for a row without neighbours."""
    totals = weights.sum(axis=1, keepdims=True)
    means = np.tile(usual, (len(sums), 1))
    np.divide(sums, totals, out=means, where=totals != 0)
    return means


class KNeighborsClassifier(ClassifierMixin, VotingEstimator):
    """scikit-learn's ``KNeighborsClassifier``, for rows with gaps on both sides.

    A row with nothing observed gets the classes' frequencies, with a warning.

    Parameters
    ----------
    n_neighbors : int
    weights : {"uniform", "distance"} or callable
        As in scikit-learn.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, standardize, variance_weight
        As for `NearestNeighbors`, as is `random_state`.

    Attributes
    ----------
    classes_, outputs_2d_
        As in scikit-learn. It also has the attributes of `NearestNeighbors`.

    Examples
    --------
    >>> X = [[0, 0], [1, 1], [2, np.nan], [8, 8], [np.nan, 9], [9, 10]]
    >>> model = KNeighborsClassifier(3).fit(X, ["low"] * 3 + ["high"] * 3)
    >>> model.predict([[np.nan, 1], [7, np.nan]]).tolist()
    ['low', 'high']
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index the rows of `X`, and keep their classes: one column of them, or several."""
        rows, labels = self._read_both(X, y)
        if labels.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()"
            warn_caller(message, DataConversionWarning)
        check_classification_targets(labels)
        self._fit(rows)
        columns = labels.reshape(len(labels), -1).T
        self._outputs = [np.unique(column, return_inverse=True) for column in columns]
        self.outputs_2d_ = len(columns) > 1
        self.classes_ = self._one_or_all([classes for classes, _ in self._outputs])
        return self

    def predict(self, X: ArrayLike | None) -> Array:
        """The class of each row; with None, of each training row as the others vote."""
        each = zip(self._shares(X), self._outputs, strict=True)
        found = [classes[shares.argmax(axis=1)] for shares, (classes, _) in each]
        return np.column_stack(found) if self.outputs_2d_ else found[0]

    def predict_proba(self, X: ArrayLike | None) -> Any:
        """Each class's share of the votes, of shape (m, n_classes); a list for several outputs."""
        return self._one_or_all(self._shares(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _shares(self, X: ArrayLike | None) -> list[Floats]:
        weights, ids = self._votes(X)
        shares = []
        for classes, numbers in self._outputs:
            sums = np.zeros((len(ids), len(classes)))
            np.add.at(sums, (np.arange(len(ids))[:, None], numbers[ids]), weights)
            shares.append(_weighted_mean(sums, weights, np.bincount(numbers) / len(numbers)))
        return shares

    def _one_or_all(self, results: list[Any]) -> Any:
        return results if self.outputs_2d_ else results[0]


class KNeighborsRegressor(RegressorMixin, VotingEstimator):
    """scikit-learn's ``KNeighborsRegressor``, for rows with gaps on both sides.

    A row with nothing observed gets the targets' mean, with a warning.

    Parameters
    ----------
    n_neighbors : int
    weights : {"uniform", "distance"} or callable
        As in scikit-learn.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, standardize, variance_weight
        As for `NearestNeighbors`, as is `random_state`. It has the attributes of that too.

    Examples
    --------
    >>> X = [[0, 0], [1, 1], [2, np.nan], [8, 8], [np.nan, 9], [9, 10]]
    >>> KNeighborsRegressor(3).fit(X, [1, 2, 3, 10, 20, 30]).predict([[7, np.nan]])
    array([20.])
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index the rows of `X`, and keep their targets: one column of them, or several."""
        rows, targets = self._read_both(X, y)
        self._targets = targets.astype(np.float64)
        if not np.isfinite(self._targets).all():
            raise ValueError("y has a missing or infinite target; leave out its row")
        self._fit(rows)
        return self

    def predict(self, X: ArrayLike | None) -> Floats:
        """The neighbours' mean target; with None, for each training row from the others."""
        weights, ids = self._votes(X)
        targets = self._targets.reshape(len(self._targets), -1)
        sums = np.einsum("ik,ikj->ij", weights, targets[ids])
        means = _weighted_mean(sums, weights, targets.mean(axis=0))
        return means if self._targets.ndim == 2 else means[:, 0]
