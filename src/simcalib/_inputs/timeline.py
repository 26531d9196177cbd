"""The arguments `time` and `by`: which series each row is of, and when."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Floats, Ids
from .._runtime.diagnostics import warn_caller
from .clocks import Clock, clocks_of, holds_times, spacing_of
from .column import Column
from .columns import positions_of
from .source import Source


class Timeline(NamedTuple):
    """`series`, `times` and `days` have an entry for each row, in this `order`."""

    order: Ids  # of the table's rows: by series, and then by time
    series: Ids  # numbered from 0
    times: Floats  # in steps
    days: Floats | None  # local ones, if the times are dates or durations
    step: Any  # a number or a timedelta64; None unless the times are regular
    columns: list[int]  # of the table, which hold the times and the series

    @classmethod
    def of(cls, source: Source, time: Any, by: Any) -> Self:
        n, columns = source.shape[0], []

        def read(given: Any, name: str) -> Column:
            if np.ndim(given) and not isinstance(given, tuple):
                return _column_of(given, name, n)
            levels = [] if given in (source.labels or ()) else source.index_levels()
            if named := [level for level in levels if level.label == given]:
                return named[0]
            columns.extend(positions_of([given], name, source.labels, source.shape[1]))
            return source.columns[columns[-1]]

        series = np.zeros(n, np.int64) if by is None else _series_of(read(by, "by"))
        if times := _dates_among(source.index_levels()) if time is True else read(time, "time"):
            clocks = clocks_of(times)
            order = np.lexsort([clocks[0].ticks, series])
        else:
            _warn_of_unused_dates(source)
            order = np.argsort(series, kind="stable")
            clocks = [Clock(np.argsort(order).astype(float), None)]
        follows = np.diff(series[order]) == 0
        if (repeats := follows & (np.diff(clocks[0].ticks[order]) == 0)).any():
            first, second = order[repeats.argmax() :][:2]
            remedy = "pass `by` if they are of different series, or " * (by is None)
            raise ValueError(
                f"rows {first} and {second} of X have the same time; {remedy}keep one. If the "
                "clocks went back, give the times their time zone"
            )
        (ticks, unit, days), size, is_regular = spacing_of(clocks, order, follows)
        step = size * unit if is_regular and unit is not None else None
        days = None if days is None else days[order]
        return cls(order, series[order], ticks[order] / size, days, step, columns)


def _column_of(given: Any, name: str, n: int) -> Column:
    if np.shape(given) != (n,):
        raise ValueError(
            f"{name} has the shape {np.shape(given)}; pass one column's name, or one entry for "
            f"each of the {n} rows"
        )
    return Column.of(name, given)


def _dates_among(levels: list[Column]) -> Column | None:
    if len(dates := list(filter(holds_times, levels))) > 1:
        raise ValueError("the index of X has several levels of times; pass one's name as `time`")
    return dates[0] if dates else None


def _warn_of_unused_dates(source: Source) -> None:
    for column in source.columns if source.array is None else ():
        if column.items.dtype.kind == "M":
            message = f"time=True takes the order of the rows, and X has dates in {column.label!r}"
            return warn_caller(f"{message}; pass time={column.label!r} to use those")


def _series_of(column: Column) -> Ids:
    """They are numbered by their names, so that the order of the rows does not count."""
    if column.gaps.any():
        row = column.gaps.argmax()
        raise ValueError(f"row {row} of X has no series in `by`; give it one, or drop it")
    numbers = {name: k for k, name in enumerate(sorted(column.distinct, key=str))}
    return np.array([numbers[name] for name in column.objects().tolist()], np.int64)
