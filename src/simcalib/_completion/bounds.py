"""The limits of the fills, as `bounds`, or `min_value` and `max_value`, give them."""

from typing import Any, NamedTuple

import numpy as np

from .._inputs.fields import NUMBER
from .._inputs.limits import Limits, by_cell, read_cells, read_limits, refuse
from .._inputs.table import Table
from .._kernels import Floats, Mask
from .._model.columns.moments import Moments
from .._model.columns.scale import floors_of

SHUT_OUT = (
    "there is a detection_limit for {}, which has a lower bound above it; lower the bound",
    "there is an upper_limit for {}, which has an upper bound below it; raise the bound",
)


class Bounds(NamedTuple):
    """For a table (n, d), each has the shape (1, d) or (n, d)."""

    lows: Floats
    highs: Floats
    has_lows: Mask  # which were given, even as -inf


def read_bounds(bounds: Any, table: Table, found: Moments) -> Bounds:
    if not hasattr(bounds, "keys") and not isinstance(bounds, str):
        low, high = _pair(bounds, None)
        return read_sides(low, high, ("bounds[0]", "bounds[1]"), table)
    ranges = zip(found.lows, found.highs, strict=True)
    pairs = list(map(_pair, table.by_column(bounds, "bounds"), ranges))
    lows, highs = (read_cells([pair[side] for pair in pairs], "bounds", table) for side in (0, 1))
    return _checked(lows, highs, "bounds", table)


def read_sides(low: Any, high: Any, names: tuple[str, str], table: Table) -> Bounds:
    sides = zip((low, high), names, strict=True)
    lows, highs = (read_cells(by_cell(side, name, table), name, table) for side, name in sides)
    return _checked(lows, highs, " and ".join(names), table)


def limits_within(
    given: dict[str, Any], bounds: Bounds, table: Table, found: Moments
) -> Limits | None:
    """The limits that are `given`, if any. Of two, the bounds may rule out the side of one."""
    if not given:
        return None
    limits = read_limits(given, table, found.lows, found.highs)
    is_shut = bounds.lows > limits.lower, bounds.highs < limits.upper
    left = Limits(*(np.where(shut, np.nan, own) for shut, own in zip(is_shut, limits, strict=True)))
    for shut, message in zip(is_shut, SHUT_OUT, strict=True):
        refuse(shut & ~left.exist, table, message)
    return left


def with_floors(
    bounds: Bounds, table: Table, found: Moments, limits: Limits | None
) -> tuple[Floats, Floats]:
    """The lower bounds, with 0 where none is given and no value seems negative; and for each
    column, the floor that this gives all its rows.

    Above a limit, a column's own entries say nothing of the sign below it. So the table decides.
    """
    floors = floors_of(found.counts, found.lows)
    if limits is not None:
        is_number = np.array([field.kind == NUMBER for field in table.fields()], bool)
        has_negative = np.any(found.lows[is_number] < 0) or np.any(limits.lower < 0)
        floors[is_number] = floors[is_number] if has_negative else 0
        floors[np.any(limits.lower <= (np.inf if has_negative else 0), axis=0)] = -np.inf
    floors = np.where(bounds.has_lows | (bounds.highs < 0), -np.inf, floors)
    return np.maximum(bounds.lows, floors), floors.min(axis=0)


def _checked(lows: Floats, highs: Floats, name: str, table: Table) -> Bounds:
    is_crossed = (lows > highs) | (lows == np.inf) | (highs == -np.inf)
    refuse(is_crossed, table, f"no number lies within {name} for {{}}; give the lower limit first")
    return Bounds(np.fmax(lows, -np.inf), np.fmin(highs, np.inf), ~np.isnan(lows))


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
