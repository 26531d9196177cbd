"""What all the estimators share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_X_y, validate_data

from .._inputs.conversion import keeping_gaps
from .._inputs.frames import Frame
from .._inputs.labelled import of_frame
from .._inputs.records import Records


def validate(estimator: BaseEstimator, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
    """scikit-learn's checks, with gaps allowed in X. A frame is read as in any other call, except
    that, as in scikit-learn, numbers may be text and named columns keep their order."""
    options |= {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
    frame = Frame.of(X)
    if frame is None:
        return validate_data(estimator, keeping_gaps(X), *y, reset=reset, **options)
    found = of_frame(frame, "X", parses_text=True)
    named = found.values if found.columns is None else frame.native
    validate_data(estimator, named, *y, reset=reset, skip_check_array=True)
    if y:
        return check_X_y(found.values, *y, estimator=estimator, **options)
    return check_array(found.values, input_name="X", estimator=estimator, **options)


def validate_records(estimator: BaseEstimator, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
    """For metric="mixed", whose index reads X itself, and matches its columns by name."""
    if frame := Frame.of(X):
        X = frame.native
    if reset:
        table = X if frame else np.empty((0, len(Records.of(X, "X").columns)))
        validate_data(estimator, table, skip_check_array=True)
    if not y:
        return X
    rows = np.zeros((Records.of(X, "X").n_rows, 1))
    return X, check_X_y(rows, *y, estimator=estimator, **options)[1]


class GappyEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
