from __future__ import annotations

from copy import copy
from typing import Any, Self, cast

import numpy as np
import scipy.sparse
import sklearn.decomposition
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._completion.bounds import read_bounds
from .._completion.completer import Completer
from .._completion.settings import check_settings
from .._inputs.columns import name_columns
from .._inputs.source import Source
from .._inputs.table import Table
from .._kernels import Array, Floats
from .._model.columns.moments import Moments
from .._model.em.prior import LEAST_NOISE
from ._base import GappyEstimator, names_of_features, validate


class PCA(GappyEstimator, sklearn.decomposition.PCA):
    """scikit-learn's `PCA`, for rows with gaps. On complete rows it gives that class's results.

    `fit` fills the gaps as `simcalib.complete` does with ``"gaussian"``, and finds the components
    of the filled table. The explained variances include the uncertainty of the fills. `transform`
    fits each row's scores to its observed entries by least squares, so that a row with many gaps is
    not drawn to the centre. A row needs several times more entries than there are components, or
    its scores are noisy. `score` and `score_samples` take only complete rows.

    The parameters and the attributes are scikit-learn's. `random_state` also seeds the fills.

    Examples
    --------
    >>> X = [[1, 2, 3], [2, 4, 6], [3, 6, 9], [4, np.nan, 12], [5, 10, np.nan], [6, 12, 18]]
    >>> pca = PCA(n_components=1).fit(X)
    >>> pca.inverse_transform(pca.transform([[np.nan, 8, np.nan]])).round()
    array([[ 4.,  8., 12.]])
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the components. Every column needs an observed entry."""
        if scipy.sparse.issparse(X):
            return cast(Self, super().fit(X))
        if not np.isnan(rows := validate(self, X, reset=True)).any():
            return self._fit_whole(rows)
        table = Table("X", rows, False, names_of_features(self))
        if not (moments := Moments.of(table)).counts.all():
            empty = name_columns(np.flatnonzero(moments.counts == 0), table.columns)
            raise ValueError(f"X has no observed entry in {empty}; drop it")
        seed = 0 if self.random_state is None else self.random_state
        settings = check_settings("gaussian", None, None, None, None, seed, None, "PCA")
        bounds = read_bounds(None, table, moments)
        completer = Completer(table, moments, bounds, settings, None)
        filled, deviations = completer.fill_with_deviations(table, warns=False)
        self._fit_whole(filled)
        self._add_variances(np.einsum("ij,ij->j", deviations, deviations) / (len(rows) - 1))
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Any:
        """Fit, and return the scores of `X`."""
        if frame := Source.of_frame(X, "X"):
            X = frame.native  # computed once, if it is lazy
        return self.fit(X)._scores(X)

    def transform(self, X: ArrayLike) -> Any:
        """The scores. Where a row has too few entries to fix them, they are the likeliest."""
        check_is_fitted(self)
        return self._scores(X)

    def score_samples(self, X: ArrayLike) -> Any:
        """The log-likelihood of each row, which must be complete."""
        check_is_fitted(self)
        plain = copy(self)
        plain.__dict__.pop("feature_names_in_", None)
        plain.n_features_in_ = len(self.mean_)
        return sklearn.decomposition.PCA.score_samples(plain, validate(self, X, reset=False))

    def _fit_whole(self, rows: Array) -> Self:
        """scikit-learn's `fit` would forget the columns of X, as these rows have no names."""
        known = {name: own for name, own in vars(self).items() if name.endswith("_in_")}
        super().fit(rows if self.copy else rows.copy())
        self.__dict__.update(known)
        return self

    def _add_variances(self, variances: Floats) -> None:
        """Of each column's fills. Their errors count as independent."""
        rank = min(self.n_samples_, len(self.mean_))
        left = self.noise_variance_ * (rank - self.n_components_)
        total = self.explained_variance_.sum() + left + variances.sum()
        self.explained_variance_ += self.components_**2 @ variances
        order = np.argsort(-self.explained_variance_, kind="stable")
        self.components_: Array = self.components_[order]
        self.explained_variance_: Array = self.explained_variance_[order]
        self.explained_variance_ratio_ = self.explained_variance_ / (total or 1)
        self.singular_values_ = np.sqrt(self.explained_variance_ * (self.n_samples_ - 1))
        if rank > self.n_components_:
            left = total - self.explained_variance_.sum()
            self.noise_variance_: float = left / (rank - self.n_components_)

    def _scores(self, X: ArrayLike) -> Any:
        if scipy.sparse.issparse(X):
            return super().transform(X)
        centred = validate(self, X, reset=False) - self.mean_
        gaps, spreads = np.isnan(centred), np.sqrt(self.explained_variance_, dtype=float)
        centred[gaps] = 0
        scores = centred @ self.components_.T
        # In units of the spreads, the shortest solution is the likeliest.
        loadings = self.components_ * spreads[:, None]
        for i in np.flatnonzero(gaps.any(axis=1)):
            seen = loadings[:, ~gaps[i]]
            right = seen @ centred[i, ~gaps[i]]
            scores[i] = spreads * np.linalg.lstsq(seen @ seen.T, right, LEAST_NOISE)[0]
        if self.whiten:
            scores /= spreads.clip(np.finfo(scores.dtype).eps)
        return scores
