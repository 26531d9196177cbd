"""What the estimators that complete a table share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._completion.complete import check_columns_observed
from .._completion.model import Settings, check_settings
from .._completion.scaling import Scaling
from .._kernels import Array, Floats


def validate(estimator: BaseEstimator, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
    """scikit-learn's checks, with gaps allowed in X and a masked entry read as one."""
    if np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    dtypes = [np.float64, np.float32]
    return validate_data(
        estimator, X, *y, reset=reset, dtype=dtypes, ensure_all_finite="allow-nan", **options
    )


class CompletionEstimator(BaseEstimator):
    def __init__(
        self,
        method: str = "pmc-w",
        *,
        kernel: str | None = None,
        degree: int = 2,
        width: float = 2.5,
        max_iter: int | None = None,
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.method = method
        self.kernel = kernel
        self.degree = degree
        self.width = width
        self.max_iter = max_iter
        self.random_state = random_state
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _settings(self) -> Settings:
        """By name, since a subclass may have parameters of its own."""
        how = self.method, self.kernel, self.degree, self.width, self.max_iter
        return check_settings(*how, self.random_state, self.progress)

    def _fit_scaling(self, X: Array) -> Floats:
        """Returns X standardised."""
        values = X.astype(np.float64)
        check_columns_observed(values, getattr(self, "feature_names_in_", None))
        self._scaling = Scaling(values)
        return self._scaling.standardise(values)
