from __future__ import annotations

import sys
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._inputs.scalars import check_choice, check_real
from .._inputs.source import Source
from .._kernels import Array, Floats, Ids
from ._searching import DISTANCES, MODES, NeighborsEstimator, are_empty, distances_of, graph


class NearestNeighbors(NeighborsEstimator):
    """scikit-learn's ``NearestNeighbors``, for rows with gaps on both sides.

    Complete rows get scikit-learn's answers. Gaps are filled by the estimator ``"local"`` of
    `simcalib.Index` before the rows are compared. Sparse training rows must be complete.

    Parameters
    ----------
    n_neighbors : int
    radius : float
        For `radius_neighbors`. It is inclusive.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}
        Whether `kneighbors` goes through a k-d tree, which both trees' names stand for. The result
        is the same. ``"auto"`` takes it where it costs less. Sparse rows get none, nor do gaps
        under ``"nan_euclidean"``.
    leaf_size : int
        Accepted, and without effect: a leaf has up to 16 rows, which are compared at once.
    metric : {"minkowski", "euclidean", "l2", "cosine", "correlation", "nan_euclidean", "mixed"}
        ``"mixed"`` takes frames with categories, text and dates, as `simcalib.Index` does.
        ``"nan_euclidean"`` is scikit-learn's, which compares only the features that both rows
        have, and finds worse neighbours.
    p : int
        Only 2 is offered.
    metric_params : dict, optional
        It may hold the ``"column_weights"`` of `simcalib.Index`.
    n_jobs : int, optional
        The most threads that a search uses; by default, as for `simcalib.Index`.
    standardize, variance_weight, random_state
        As for `simcalib.Index`.

    Attributes
    ----------
    index_ : simcalib.Index
        If the training rows are complete, its model is fitted when it is first read, or when a
        query first has a gap.
    effective_algorithm_ : {"kd_tree", "brute"}
    effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> X = [[0, 0], [1, 1], [2, np.nan], [8, 8], [9, 9]]
    >>> NearestNeighbors(n_neighbors=2).fit(X).kneighbors([[np.nan, 8.2]], return_distance=False)
    array([[3, 4]])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        standardize: bool = False,
        variance_weight: float | str = "auto",
        random_state: Any = 0,
    ) -> None:
        search = algorithm, leaf_size, p, metric, metric_params, n_jobs
        super().__init__(n_neighbors, *search, standardize, variance_weight, random_state)
        self.radius = radius

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Index the rows of `X`."""
        if self.radius is not None:
            _check_radius(self.radius)
        self._fit(self._read(X, reset=True))
        return self

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius of each row of `X`, or of each other.

        Returns the distances, if asked for, and the row numbers: an array of arrays each. They
        are always nearest first. `radius` is one number, or one for each row.
        """
        starts, distances, ids = self._within(X, radius)
        found = _pieces(distances, starts), _pieces(ids, starts)
        return found if return_distance else found[1]

    def radius_neighbors_graph(
        self,
        X: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """The result of `radius_neighbors` as a CSR graph, of ones or of distances."""
        check_choice(mode, "mode", MODES)
        return graph(*self._within(X, radius), self.n_samples_fit_, mode)

    def _within(self, X: ArrayLike | None, radius: Any) -> tuple[Ids, Floats, Ids]:
        check_is_fitted(self)
        rows = None if X is None else self._read(X)
        index, n = self._index_for(rows), self.n_samples_fit_
        m = n if rows is None else Source.of(rows, "X").shape[0]
        radii = _check_radii(self.radius if radius is None else radius, m)
        widest = float(radii.max())
        threshold = widest if index.metric in DISTANCES else 1 - widest
        if rows is None:
            first, second, scores = index.pairs(threshold, max_results=sys.maxsize)
            owners, ids, scores = np.r_[first, second], np.r_[second, first], np.tile(scores, 2)
        else:
            starts, scores, ids = index.within(rows, threshold, max_results=sys.maxsize)
            owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        if rows is not None and index.metric == "cosine" and threshold <= 0:
            # As in scikit-learn, a row of zeros has the cosine 0 with every row.
            zero = np.flatnonzero((np.diff(starts) == 0) & ~are_empty(rows))
            zero = zero[np.ravel((abs(rows[zero]) > 0).sum(axis=1)) == 0]
            others = np.tile(np.flatnonzero(~self._is_empty), len(zero))
            owners = np.r_[owners, np.repeat(zero, np.count_nonzero(~self._is_empty))]
            ids, scores = np.r_[ids, others], np.r_[scores, np.zeros(len(others))]
        distances = distances_of(scores, index)
        order = np.lexsort((ids, distances, owners))
        order = order[((distances <= radii[owners]) | (radii[owners] == widest))[order]]
        return np.searchsorted(owners[order], np.arange(m + 1)), distances[order], ids[order]


def _check_radii(radius: Any, m: int) -> Floats:
    if np.ndim(radius) == 0:
        return np.full(m, _check_radius(radius))
    if np.size(radius) != m:
        raise ValueError(f"radius has {np.size(radius)} entries; pass one, or one for each row")
    return np.array([_check_radius(own) for own in np.ravel(radius)])


def _check_radius(radius: Any) -> float:
    return min(check_real(radius, "radius", 0, np.inf, closed=True), sys.float_info.max)


def _pieces(values: Array, starts: Ids) -> Array:
    return np.fromiter(np.split(values, starts[1:-1]), object, len(starts) - 1)
