"""The argument `detection_limit`."""

from typing import Any

import numpy as np

from .._kernels import Floats
from .columns import name_columns, positions_of
from .conversion import to_real_array
from .table import Table


def by_column(given: Any, name: str, table: Table) -> Floats:
    """From a number, None, one of those for each column, or some of them by label. NaN for none."""
    found = np.full(table.n_columns, np.nan)
    if hasattr(given, "keys"):
        labels = list(given.keys())
        positions = positions_of(labels, name, table.columns, len(found))
        found[positions] = to_real_array([given[label] for label in labels], name)
        return found
    values = to_real_array(given, name)
    if values.shape not in ((), found.shape):
        raise ValueError(
            f"{name} has shape {values.shape}; pass one number, or one for each of the "
            f"{len(found)} columns"
        )
    found[:] = values
    return found


def read_limits(given: Any, table: Table, lows: Floats) -> Floats:
    """Infinite for a column that has none. `lows` are the columns' least entries."""
    if isinstance(given, str) and given != "min":
        raise ValueError(
            f"detection_limit is {given!r}; pass 'min', a number, one for each column, or a dict"
        )
    if hasattr(given, "keys"):
        labels = list(given.keys())
        own = lows[positions_of(labels, "detection_limit", table.columns, len(lows))]
        both = zip(labels, own, strict=True)
        given = {label: low if str(given[label]) == "min" else given[label] for label, low in both}
    limits = lows.copy() if isinstance(given, str) else by_column(given, "detection_limit", table)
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
