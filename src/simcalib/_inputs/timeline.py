"""The arguments `time` and `by`: where each row lies in a grid of series."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Floats, Ids
from .._runtime.diagnostics import warn_caller
from .column import Column
from .columns import positions_of
from .fields import TIME_TYPES, Field
from .kinds import field_of
from .source import Source
from .table import Table

# A regular grid may have this many times the table's rows.
MOST_GROWTH = 100
# Times that are floats may miss the grid by this share of a step.
ROUNDING = 1e-4


class Timeline(NamedTuple):
    slots: Ids  # of each row, in the grid
    ages: Ids  # of each slot: how many of its series come before it
    step: Any  # a number or a timedelta64; None if the rows were only put in order
    columns: list[int]  # of the table, which hold the times and the series

    @classmethod
    def of(cls, source: Source, time: Any, by: Any) -> Self:
        n, columns, labels = source.shape[0], [], source.row_labels

        def read(given: Any, name: str) -> Column:
            if not np.ndim(given) or isinstance(given, tuple):
                if given in (source.labels or ()) or given not in getattr(labels, "names", ()):
                    columns.extend(positions_of([given], name, source.labels, source.shape[1]))
                    return source.columns[columns[-1]]
                given = labels.get_level_values(given)
            if np.shape(given) != (n,):
                raise ValueError(
                    f"{name} has the shape {np.shape(given)}; pass one column's name, or one entry "
                    f"for each of the {n} rows"
                )
            return Column.of(name, given)

        series = np.zeros(n, np.int64) if by is None else _series_of(read(by, "by"))
        if time is True and (time := _dates_among(labels)) is None:
            _warn_of_unused_dates(source)
            clocks, unit = [np.arange(float(n))], None
        else:
            clocks, unit = _clocks_of(read(time, "time"))
        order = np.lexsort([clocks[0], series])
        is_first = np.diff(series[order], prepend=-1) != 0
        if (repeats := ~is_first[1:] & (np.diff(clocks[0][order]) == 0)).any():
            first, second = order[repeats.argmax() :][:2]
            remedy = "pass `by` if they are of different series, or " * (by is None)
            raise ValueError(
                f"rows {first} and {second} of X have the same time; {remedy}keep one. If the "
                "clocks went back, give the times their time zone"
            )
        counts, step = np.ones(n), None
        for clock in clocks if unit is not None else ():
            if found := _regular(np.diff(clock[order])[~is_first[1:]]):
                counts[~is_first], step = found[0], found[1] * unit
                break
        if counts.sum() > MOST_GROWTH * n:
            raise ValueError(
                f"the times lie on a grid of step {step}, which has {counts.sum():,.0f} rows for "
                f"the {n:,} of X; look for a wrong time, or pass `by` to cut the long breaks"
            )
        slots = np.empty(n, np.int64)
        slots[order] = placed = np.cumsum(counts).astype(np.int64) - 1
        starts = np.zeros(placed[-1] + 1, np.int64)
        starts[placed[is_first]] = placed[is_first]
        return cls(slots, np.arange(len(starts)) - np.maximum.accumulate(starts), step, columns)


def has_time_index(table: Table) -> bool:
    return _holds_times(table.row_labels)


def _holds_times(labels: Any) -> bool:
    dtype = getattr(labels, "dtype", np.dtype(object))
    return dtype.kind in "mM" or dtype.name.startswith("period")


def _dates_among(labels: Any) -> Any:
    """The level of pandas' index that holds times, or None."""
    levels = [labels.get_level_values(k) for k in range(getattr(labels, "nlevels", 0))]
    if len(dates := list(filter(_holds_times, levels))) > 1:
        raise ValueError("the index of X has several levels of times; pass one's name as `time`")
    return dates[0] if dates else None


def _warn_of_unused_dates(source: Source) -> None:
    for column in source.columns if source.array is None else ():
        if column.items.dtype.kind == "M":
            message = f"time=True takes the order of the rows, and X has dates in {column.label!r}"
            return warn_caller(f"{message}; pass time={column.label!r} to use those")


def _series_of(column: Column) -> Ids:
    if column.gaps.any():
        row = column.gaps.argmax()
        raise ValueError(f"row {row} of X has no series in `by`; give it one, or drop it")
    return Field("by", levels=tuple(column.distinct)).encode(column, "by").astype(np.int64)


def _clocks_of(column: Column) -> tuple[list[Floats], Any]:
    """The instants, and any local times, in which days are regular across a change of the clocks;
    and their unit. They count from the first, as floats might not hold the times themselves."""
    if hasattr(column.first, "ordinal"):  # periods of pandas
        column = Column.of(column.label, [own and own.ordinal for own in column.objects()])
    is_time = isinstance(column.first, sum(TIME_TYPES.values(), ()))
    field = field_of(column, "time", "complete") if is_time else Field(column.label, form="integer")
    try:
        codes = field.encode(column, "time")
    except TypeError as error:
        raise TypeError(f"{error}. Convert dates saved as text, as by pandas.to_datetime") from None
    if not np.isfinite(codes).all():
        row = np.isfinite(codes).argmin()
        raise ValueError(f"row {row} of X has no time; give it one, or drop it")
    times = field.decode(codes, field.residues(column, codes, "time"))
    spans = times.items - times.items.min()
    spans = spans.astype("m8[us]") if spans.dtype == "m8[D]" else spans
    unit = np.ones((), spans.dtype)[()] if is_time else 1
    clocks = [(spans / unit).astype(float)]
    if times.type.zone:
        offsets = np.array([own.utcoffset() for own in times.objects()], spans.dtype)
        clocks.append((spans + offsets) / unit)
    return clocks, unit


def _regular(steps: Floats) -> tuple[Floats, Any] | None:
    """Each as a count of the commonest, and that; if most equal it, and all are multiples."""
    if len(steps) == 0 or steps.min() <= 0:
        return None
    step = np.quantile(steps, 0.5, method="lower")
    counts = np.rint(steps / step)
    is_regular = np.all(np.abs(steps / step - counts) < ROUNDING) and counts.min() == 1
    return (counts, step) if is_regular and 2 * np.sum(counts == 1) > len(counts) else None
