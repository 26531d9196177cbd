"""One query of numbers with names, at a fraction of the cost of a `Table`."""

from typing import Any

import numpy as np

from .._kernels import Floats
from .._runtime.extras import narwhals
from .columns import Columns
from .conversion import PLAIN_TYPES, is_pandas


def lone_row(data: Any, columns: Columns | None) -> Floats | None:
    """One query with names as a plain array in the order of `columns`, at a fraction of the cost
    of a `Table`. None if it is anything else, or calls for an error."""
    if columns is None or (found := _lone_items(data)) is None:
        return None
    names, items, n_axes = found
    if not set(map(type, items)) <= PLAIN_TYPES:
        return None
    if tuple(names) != columns:
        blank, given = dict.fromkeys(columns), dict(zip(names, items, strict=True))
        items = (blank | given).values()
        if not (len(items) == len(blank) == len(columns) and len(given) == len(names)):
            return None
        if len(given) < len(blank) and 0 in given:  # perhaps no names, but positions
            return None
    try:
        return np.array(list(items), np.float64, ndmin=n_axes)
    except OverflowError:
        return None


def _lone_items(data: Any) -> tuple[Any, Any, int] | None:
    """Its names, its items as Python objects, and its number of axes."""
    if type(data) is dict:
        return data, data.values(), 1
    is_one_row = not hasattr(data, "dask") and getattr(data, "shape", ())[:1] == (1,)
    if is_pandas(data):
        if (is_one_row or data.ndim == 1) and (values := data.to_numpy()).dtype.kind not in "mM":
            return data.axes[-1].tolist(), values.ravel().tolist(), data.ndim
    elif is_one_row and hasattr(data, "column_names"):  # narwhals takes twice as long over Arrow
        return data.column_names, [column[0].as_py() for column in data.columns], 2
    elif is_one_row and not isinstance(data, np.ndarray):
        frame = narwhals().from_native(data, eager_only=True, pass_through=True)
        if frame is not data:
            return frame.columns, frame.rows()[0], 2
    return None
