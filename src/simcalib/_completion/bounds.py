"""The limits of the fills, as `bounds`, or `min_value` and `max_value`, give them."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._inputs.columns import name_columns
from .._inputs.limits import read_numbers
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
    if not hasattr(bounds, "keys") and not isinstance(bounds, str):
        low, high = _pair(bounds, None)
        return read_sides(low, high, ("bounds[0]", "bounds[1]"), table)
    ranges = zip(found.lows, found.highs, strict=True)
    pairs = list(map(_pair, table.by_column(bounds, "bounds"), ranges))
    lows, highs = (table.spread([pair[side] for pair in pairs], None) for side in (0, 1))
    return read_sides(lows, highs, ("bounds", "bounds"), table)


def read_sides(low: Any, high: Any, names: tuple[str, str], table: Table) -> Bounds:
    sides = zip((low, high), names, strict=True)
    lows, highs = (read_numbers(table.by_column(side, name), name) for side, name in sides)
    found = Bounds(np.fmax(lows, -np.inf), np.fmin(highs, np.inf), ~np.isnan(lows))
    is_crossed = (found.lows > found.highs) | (found.lows == np.inf) | (found.highs == -np.inf)
    if is_crossed.any():
        where = name_columns(np.flatnonzero(is_crossed), table.columns)
        raise ValueError(
            f"no number lies within {' and '.join(dict.fromkeys(names))} for {where}; "
            "give the lower limit first"
        )
    return found


def _pair(bounds: Any, observed: Any) -> Any:
    if bounds is None:
        return None, None
    if isinstance(bounds, str) and bounds == "observed":
        return observed
    if isinstance(bounds, str) or not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(
            f"bounds has {bounds!r:.60}; pass 'observed', a pair (low, high), "
            "or a dict of those by column"
        )
    return tuple(bounds)
