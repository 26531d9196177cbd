"""The argument `time`: when each row is, in its series."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Floats, Ids
from .._runtime.diagnostics import warn_caller
from .clocks import Clock, clocks_of, holds_times, spacing_of
from .column import Column
from .groups import read_key
from .source import Source


class Timeline(NamedTuple):
    """`series`, `times` and `days` have an entry for each row, in this `order`."""

    order: Ids  # of the table's rows: by series, and then by time
    series: Ids  # numbered from 0
    times: Floats  # in steps
    days: Floats | None  # local ones, if the times are dates or durations
    step: Any  # a number or a timedelta64; None unless the times are regular

    @classmethod
    def of(cls, source: Source, time: Any, groups: Ids | None, positions: list[int]) -> Self:
        """Each of the `groups` is a series. A column of times is added to the `positions`."""
        series = np.zeros(source.shape[0], np.int64) if groups is None else groups
        if time is True:
            times = _dates_among(source.index_levels())
        else:
            times = read_key(source, time, "time", positions)
        if times:
            clocks = clocks_of(times)
            order = np.lexsort([clocks[0].ticks, series])
        else:
            _warn_of_unused_dates(source)
            order = np.argsort(series, kind="stable")
            clocks = [Clock(np.argsort(order).astype(float), None)]
        follows = np.diff(series[order]) == 0
        if (repeats := follows & (np.diff(clocks[0].ticks[order]) == 0)).any():
            first, second = order[repeats.argmax() :][:2]
            remedy = "pass `by` if they are of different series, or " * (groups is None)
            raise ValueError(
                f"rows {first} and {second} of X have the same time; {remedy}keep one. If the "
                "clocks went back, give the times their time zone"
            )
        (ticks, unit, days), size, is_regular = spacing_of(clocks, order, follows)
        step = size * unit if is_regular and unit is not None else None
        days = None if days is None else days[order]
        return cls(order, series[order], ticks[order] / size, days, step)


def _dates_among(levels: list[Column]) -> Column | None:
    if len(dates := list(filter(holds_times, levels))) > 1:
        raise ValueError("the index of X has several levels of times; pass one's name as `time`")
    return dates[0] if dates else None


def _warn_of_unused_dates(source: Source) -> None:
    for column in source.columns if source.array is None else ():
        if column.items.dtype.kind == "M":
            message = f"time=True takes the order of the rows, and X has dates in {column.label!r}"
            return warn_caller(f"{message}; pass time={column.label!r} to use those")
