from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from .._completion.model import Completion
from ._base import CompletionEstimator, validate

UNLABELLED = np.array([-1, "-1", b"-1"], object)


class TransductiveClassifier(ClassifierMixin, CompletionEstimator):
    """Classifies gappy rows by completing their features and one-hot labels together.

    As in scikit-learn's semi-supervised estimators, the label -1 marks an unlabelled row,
    as a number or as text.

    Parameters
    ----------
    method, kernel, degree, width, max_iter, random_state, progress
        As for `simcalib.complete`.

    Attributes
    ----------
    classes_ : ndarray
        The labels that were given.
    transduction_ : ndarray of shape (n,)
        A label for every training row.
    n_iter_ : int
        The steps that fitting took; 1 if there was nothing to fill.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Label the unlabelled rows of `X`, which may have gaps."""
        settings = self._settings()
        if isinstance(y, np.ndarray) and y.dtype.kind == "T":  # scikit-learn refuses StringDType
            y = y.astype(object)
        table, labels = validate(self, X, y, reset=True)
        is_labelled = ~np.isin(labels.astype(object), UNLABELLED)
        if not is_labelled.any():
            raise ValueError("y has no labelled row; give at least one a label other than -1")
        check_classification_targets(labels[is_labelled])
        self.classes_, numbers = np.unique(labels[is_labelled], return_inverse=True)
        one_hot = np.full((len(table), len(self.classes_)), np.nan)
        one_hot[is_labelled] = numbers[:, None] == np.arange(len(self.classes_))
        self._priors = one_hot[is_labelled].mean(axis=0)

        # Shrinking would weigh the label columns unequally.
        joined = np.hstack([self._fit_scaling(table), one_hot - self._priors])
        self._completion = Completion(joined, settings, shrinks=False)
        self._completion.warn_if_unsettled()
        self.n_iter_ = max(1, self._completion.info.iterations)
        self.transduction_ = self._labels_of(self._completion.filled)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Label new rows, each alone, by filling its labels from the completed training rows."""
        check_is_fitted(self)
        standard = self._scaling.standardise(validate(self, X, reset=False).astype(np.float64))
        unknown = np.full((len(standard), len(self.classes_)), np.nan)
        return self._labels_of(self._completion.fill(np.hstack([standard, unknown])))

    def _labels_of(self, filled: NDArray[Any]) -> NDArray[Any]:
        scores = filled[:, -len(self.classes_) :] + self._priors
        return np.asarray(self.classes_[scores.argmax(axis=1)])
