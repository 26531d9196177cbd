"""The models of a table by name, and which of them a table gets."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._inputs.scalars import check_choice
from .._kernels import DType, Floats
from .gaussian.covariance import MAX_DENSE_FEATURES
from .holdout.choice import CLEAR_GAIN
from .holdout.sampling import FIT_ROWS
from .table.model import TableModel
from .table.request import Fit, Request
from .weights import saved_weights
from .wide.model import WideModel
from .wide.support import unsupported_gaps

TABLE_MODELS: dict[str, type[TableModel]] = {kind.name: kind for kind in (TableModel, WideModel)}
# Under a full covariance, each gappy row costs about d^3. A table is wide if that is more than so
# many passes over all of it, which has at least so many rows as far as the cost goes.
MOST_PASSES, LEAST_ROWS = 400, 25


def is_wide(n: int, d: int) -> bool:
    """Whether a table of n rows and d columns is modelled by factors, by default."""
    return d * d > MOST_PASSES * min(max(n, LEAST_ROWS), FIT_ROWS)


def fit_table(rows: Floats, request: Request) -> Fit[TableModel]:
    """Fit the model that suits `rows` (n, d). They are as `TableModel.fit` takes them."""
    n, d = rows[:FIT_ROWS].shape
    if request.rank == "full" and d > MAX_DENSE_FEATURES:
        raise ValueError(
            f'rank="full" takes at most {MAX_DENSE_FEATURES:,} columns, as a row costs their cube, '
            f"and there are {d:,}; leave it out"
        )
    if request.rank == "rows" and n > MAX_DENSE_FEATURES:
        raise ValueError(
            f'rank="rows" takes at most {MAX_DENSE_FEATURES:,} rows, as a column costs their cube; '
            "leave it out"
        )
    if request.rank is None and is_wide(n, d) and min(n, d) <= MAX_DENSE_FEATURES:
        # Factors learn nothing of such gaps, while a covariance of the smaller side does.
        fitted = rows[:FIT_ROWS]
        if unsupported_gaps(fitted).sum() > CLEAR_GAIN * np.isnan(fitted).sum():
            request = request._replace(rank="full" if d <= n else "rows")
    is_full = request.rank == "full" or (request.rank is None and not is_wide(n, d))
    return (TableModel if is_full else WideModel).fit(rows, request)


def restore_table(state: dict[str, Any], d: int, dtype: DType) -> TableModel:
    """The model of d columns whose `state` that is. One of factors works in `dtype`."""
    kind = TABLE_MODELS[check_choice(state["model"], "model", TABLE_MODELS)]
    model = kind.restore(state, saved_weights(state["weights"]), d)
    return replace(model, dtype=dtype) if state["covariance"] == "loadings" else model
