"""The limits of the fills, as `bounds`, or `min_value` and `max_value`, give them."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._inputs.columns import name_columns, positions_of
from .._inputs.limits import by_column
from .._inputs.table import Table
from .._kernels import DType, Floats, Mask
from .._model.columns.moments import Moments


class Bounds(NamedTuple):
    lows: Floats
    highs: Floats
    has_lows: Mask | bool = False  # which were given, even as -inf

    def within(self, dtype: DType) -> Self:
        """Finite, and moved inwards to numbers of that type, so that rounding keeps to them."""
        limit = float(np.finfo(dtype).max)
        lows, highs = (side.clip(-limit, limit) for side in self[:2])
        low, high = lows.astype(dtype), highs.astype(dtype)
        inner_low = np.where(low < lows, np.nextafter(low, high), low)
        return type(self)(inner_low, np.where(high > highs, np.nextafter(high, low), high))


def read_bounds(bounds: Any, table: Table, found: Moments) -> Bounds:
    observed = _open_if_nan(found.lows, found.highs)[:2]
    if not hasattr(bounds, "keys"):
        return read_sides(*_pair(bounds, "bounds", observed), ("bounds[0]", "bounds[1]"), table)
    sides: tuple[dict[Any, Any], ...] = {}, {}
    for label, j in zip(bounds.keys(), _positions(bounds.keys(), "bounds", table), strict=True):
        own = observed[0][j], observed[1][j]
        sides[0][label], sides[1][label] = _pair(bounds[label], f"bounds[{label!r}]", own)
    return read_sides(sides[0], sides[1], ("bounds", "bounds"), table)


def read_sides(low: Any, high: Any, names: tuple[str, str], table: Table) -> Bounds:
    found = _open_if_nan(by_column(low, names[0], table), by_column(high, names[1], table))
    is_crossed = (found.lows > found.highs) | (found.lows == np.inf) | (found.highs == -np.inf)
    if is_crossed.any():
        where = name_columns(np.flatnonzero(is_crossed), table.columns)
        raise ValueError(
            f"no number lies within {' and '.join(dict.fromkeys(names))} for {where}; "
            "give the lower limit first"
        )
    return found


def _pair(bounds: Any, name: str, observed: tuple[Any, Any]) -> tuple[Any, Any]:
    if bounds is None:
        return None, None
    if isinstance(bounds, str) and bounds == "observed":
        return observed
    if isinstance(bounds, str) or not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(
            f"{name} is {bounds!r:.60}; pass 'observed', a pair (low, high), "
            "or a dict of those by column"
        )
    low, high = bounds
    return low, high


def _positions(labels: Any, name: str, table: Table) -> list[int]:
    return positions_of(labels, name, table.columns, table.values.shape[1])


def _open_if_nan(lows: Floats, highs: Floats) -> Bounds:
    return Bounds(np.fmax(lows, -np.inf), np.fmin(highs, np.inf), ~np.isnan(lows))
