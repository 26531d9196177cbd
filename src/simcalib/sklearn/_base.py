"""What all the estimators share."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_X_y, validate_data

from .._inputs.conversion import keeping_gaps
from .._inputs.source import Source


def validate(estimator: BaseEstimator, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
    """scikit-learn's checks, with gaps allowed in X. A frame is read as in any other call, except
    that, as in scikit-learn, numbers may be text and named columns keep their order. Saved row
    numbers count among `n_features_in_`, and are then left out."""
    options |= {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
    source = Source.of_frame(X, "X")
    if reset:
        estimator._row_numbers = source.row_numbers() if source else []
    if source is None:
        found = validate_data(estimator, keeping_gaps(X), *y, reset=reset, **options)
    else:
        values = source.numbers(parses_text=True)
        named = source.native if source.labels else values
        validate_data(estimator, named, *y, reset=reset, skip_check_array=True)
        check = check_X_y if y else partial(check_array, input_name="X")
        found = check(values, *y, estimator=estimator, **options)
    if not (left_out := getattr(estimator, "_row_numbers", [])):
        return found
    rows = np.delete(found[0] if y else found, left_out, axis=1)
    return (rows, found[1]) if y else rows


def names_of_features(estimator: BaseEstimator) -> tuple[str, ...] | None:
    """Those of the columns that `validate` gives, if they have any."""
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else tuple(np.delete(names, estimator._row_numbers))


def validate_records(estimator: BaseEstimator, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
    """For metric="mixed", whose index reads X itself, and matches its columns by name."""
    source = Source.of(X, "X")
    if reset:
        named = source.native if hasattr(source.native, "columns") else np.empty(source.shape)
        validate_data(estimator, named, skip_check_array=True)
    if not y:
        return source.native
    rows = np.zeros((source.shape[0], 1))
    return source.native, check_X_y(rows, *y, estimator=estimator, **options)[1]


class GappyEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
