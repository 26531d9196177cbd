from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._completion.model import Completion
from .._kernels import Floats
from ._base import CompletionEstimator, validate


class CompletionImputer(OneToOneFeatureMixin, TransformerMixin, CompletionEstimator):
    """Fills gaps as `simcalib.complete` does, and then those of unseen rows.

    `transform` fills each row alone, from a frozen dictionary: the learned one for ``"kfmc"``,
    and otherwise up to 1,000 of the completed training rows.

    Parameters
    ----------
    method, kernel, degree, width, max_iter, random_state, progress
        As for `simcalib.complete`.

    Attributes
    ----------
    n_iter_ : int
        The steps that fitting took; 1 if there was nothing to fill.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Complete `X`, and keep what fills new rows."""
        self._fit(X)
        self._completion.warn_if_unsettled()
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> NDArray[Any]:
        """Fit, and return `X` completed, with all its rows filled together."""
        table = self._fit(X)
        self._completion.warn_if_unsettled()
        return self._merge(table, self._completion.filled)

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        """Fill the gaps of any rows. The observed entries are unchanged."""
        check_is_fitted(self)
        table = validate(self, X, reset=False)
        standard = self._scaling.standardise(table.astype(np.float64))
        return self._merge(table, self._completion.fill(standard))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit(self, X: ArrayLike) -> NDArray[Any]:
        settings = self._settings()
        table: NDArray[Any] = validate(self, X, reset=True)
        self._completion = Completion(self._fit_scaling(table), settings)
        self.n_iter_ = max(1, self._completion.info.iterations)
        return table

    def _merge(self, table: NDArray[Any], filled: Floats) -> NDArray[Any]:
        limit = np.finfo(table.dtype).max
        guesses = self._scaling.restore(filled).clip(-limit, limit).astype(table.dtype)
        return np.where(np.isnan(table), guesses, table)
