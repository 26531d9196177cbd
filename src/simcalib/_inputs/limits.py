"""The argument `detection_limit`."""

from typing import Any

import numpy as np

from .._kernels import Floats
from .columns import name_columns
from .conversion import to_real_array
from .table import Table


def read_numbers(items: list[Any], name: str) -> Floats:
    """One for each column, as from `Table.by_column`, with NaN for None."""
    if (values := to_real_array(items, name)).ndim > 1:
        raise ValueError(f"{name} has the shape {values.shape}; pass one number for each column")
    return values.astype(np.float64)


def read_limits(given: Any, table: Table, lows: Floats) -> Floats:
    """Infinite for a column that has none. `lows` are the columns' least entries."""
    if isinstance(given, str) and given != "min":
        raise ValueError(
            f"detection_limit is {given!r}; pass 'min', a number, one for each column, or a dict"
        )
    both = zip(table.by_column(given, "detection_limit"), lows, strict=True)
    items = [low if str(own) == "min" else own for own, low in both]
    limits = read_numbers(items, "detection_limit")
    if np.isinf(limits).any():
        where = name_columns(np.flatnonzero(np.isinf(limits)), table.columns)
        raise ValueError(f"detection_limit is infinite for {where}; pass NaN for no limit")
    limits = np.where(np.isnan(limits), np.inf, limits)
    check_above(table, limits)
    return limits


def check_above(table: Table, limits: Floats) -> None:
    """An entry may have been rounded to the table's type from the limit itself."""
    with np.errstate(over="ignore"):
        lows = np.where(
            limits < np.inf, np.minimum(limits, limits.astype(table.float_dtype)), -np.inf
        )
    if entry := Table.first(table, lambda rows: rows < lows):
        raise ValueError(
            f"{entry} is below its column's detection_limit; lower the limit, or make such entries "
            "gaps"
        )
