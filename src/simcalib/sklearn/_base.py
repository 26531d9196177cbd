"""What all the estimators share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_X_y, validate_data

from .._inputs.conversion import keeping_gaps
from .._inputs.frames import new_table
from .._inputs.source import Source
from .._inputs.table import table_of


def validate(estimator: BaseEstimator, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
    """scikit-learn's checks, with gaps allowed in X. A frame is read as in any other call, except
    that, as in scikit-learn, numbers may be text and named columns keep their order."""
    options |= {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
    if (source := Source.of_frame(X, "X")) is None:
        return validate_data(estimator, keeping_gaps(X), *y, reset=reset, **options)
    known = getattr(estimator, "feature_names_in_", ())
    left_out = source.row_numbers() if reset else source.saved_labels(known)
    table = table_of(source, source.numbers(parses_text=True))
    table.leave_out(left_out)
    named = source.native if source.labels else table.values
    if left_out:
        named = new_table(source.library, table.values[:1], table.labels())
    validate_data(estimator, named, *y, reset=reset, skip_check_array=True)
    if y:
        return check_X_y(table.values, *y, estimator=estimator, **options)
    return check_array(table.values, input_name="X", estimator=estimator, **options)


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
