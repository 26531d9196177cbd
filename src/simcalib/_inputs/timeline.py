"""The arguments `time` and `by`: where each row lies in a grid of series."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Array, Floats, Ids
from .._runtime.diagnostics import warn_caller
from .columns import positions_of
from .conversion import keeping_gaps
from .fields import NUMBER, Column, Field, is_blank
from .frames import Frame, is_pandas, narwhals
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
    def of(cls, table: Table, frame: Frame | None, time: Any, by: Any) -> Self:
        n, columns, labels = table.n_rows, [], table.row_labels

        def read(given: Any, name: str) -> Column:
            if np.ndim(given) and not isinstance(given, tuple):
                return _column_of(given, name, n)
            if given not in (table.columns or ()) and given in getattr(labels, "names", ()):
                return _column_of(labels.get_level_values(given), name, n)
            columns.extend(positions_of([given], name, table.columns, table.n_columns))
            if frame:
                return _with_zone(Column.of(frame, columns[-1]), frame.series[columns[-1]])
            return Column(columns[-1], table.values[:, columns[-1]])

        series = np.zeros(n, np.int64) if by is None else _series_of(read(by, "by"))
        if time is True and (time := _dates_among(labels)) is None:
            _warn_of_unused_dates(frame)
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


def _warn_of_unused_dates(frame: Frame | None) -> None:
    for label, own in zip(frame.columns, frame.series, strict=True) if frame else ():
        if own.dtype in (narwhals().Datetime, narwhals().Date):
            message = f"time=True takes the order of the rows, and X has dates in {label!r}"
            return warn_caller(f"{message}; pass time={label!r} to use those", UserWarning)


class _Zoned(Column):
    """With the times that the clocks showed."""

    local: Array


def _with_zone(column: Column, series: Any) -> Column:
    if not getattr(series.dtype, "time_zone", None):
        return column
    zoned = _Zoned(*column)
    zoned.local = series.dt.replace_time_zone(None).to_numpy()
    return zoned


def _column_of(given: Any, name: str, n: int) -> Column:
    if np.shape(given) != (n,):
        raise ValueError(
            f"{name} has the shape {np.shape(given)}; pass one column's name, or one entry for "
            f"each of the {n} rows"
        )
    if hasattr(given, "to_series"):  # an index of pandas
        given = given.to_series()
    if is_pandas(given) and given.dtype.name.startswith("period"):
        return Column(name, np.where(given.isna(), np.nan, given.array.asi8))
    series = narwhals().from_native(given, series_only=True, pass_through=True)
    if series is not given and (frame := Frame.of(series.alias(name).to_frame().to_native())):
        return _with_zone(Column.of(frame, 0), series)
    items = np.asarray(keeping_gaps(given))
    return Column(name, items.astype(object) if items.dtype.kind in "SUT" else items)


def _series_of(column: Column) -> Ids:
    numbers: dict[Any, int] = {}
    for row, item in enumerate(items := column.listed()):
        if item not in numbers and is_blank(item):
            raise ValueError(f"row {row} of X has no series in `by`; give it one, or drop it")
        numbers.setdefault(item, len(numbers))
    return np.fromiter(map(numbers.__getitem__, items), np.int64)


def _clocks_of(column: Column) -> tuple[list[Floats], Any]:
    """The instants, and any local times, in which days are regular across a change of the clocks;
    and their unit."""
    kind, items = column.time_kind(), column.items
    if items.dtype.kind in "iu":  # whose differences floats might not hold
        column = Column(column.label, items - items.min())
    field = Field.of_times(column, kind, "time") if kind else Field(column.label, NUMBER)
    try:
        clocks = [field.encode(column, "time")]
    except TypeError as error:
        raise TypeError(f"{error}. Convert dates saved as text, as by pandas.to_datetime") from None
    if not np.isfinite(clocks[0]).all():
        row = np.isfinite(clocks[0]).argmin()
        raise ValueError(f"row {row} of X has no time; give it one, or drop it")
    if isinstance(column, _Zoned):
        clocks.append(column.local.astype("M8[us]").astype(float))
    return clocks, np.timedelta64(1, "us") if kind else 1


def _regular(steps: Floats) -> tuple[Floats, Any] | None:
    """Each as a count of the commonest, and that; if most equal it, and all are multiples."""
    if len(steps) == 0 or steps.min() <= 0:
        return None
    step = np.quantile(steps, 0.5, method="lower")
    counts = np.rint(steps / step)
    is_regular = np.all(np.abs(steps / step - counts) < ROUNDING) and counts.min() == 1
    return (counts, step) if is_regular and 2 * np.sum(counts == 1) > len(counts) else None
