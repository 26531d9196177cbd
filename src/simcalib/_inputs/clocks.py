"""Times as numbers: the clocks by which they may be regular, and their step on one of those."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, Floats, Mask
from .column import Column
from .fields import TIME_TYPES, Field
from .kinds import field_of

DAY, MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
DAYS_A_YEAR = 365.2425
# An interval of regular times misses a whole number of steps by at most this share of one step,
# and this share of its own length.
JITTER, DRIFT = 0.25, 0.01


class Clock(NamedTuple):
    ticks: Floats  # of each row
    unit: Any  # of a tick: a timedelta64, 1 for numbers, or None for the order of the rows
    days: Floats | None = None  # the same times in local days, if they are dates or durations


class Spacing(NamedTuple):
    clock: Clock
    step: float  # in ticks. Of irregular times, the median interval
    is_regular: bool


def holds_times(column: Column) -> bool:
    return isinstance(column.first, sum(TIME_TYPES.values(), ())) or _holds_periods(column)


def clocks_of(column: Column) -> list[Clock]:
    """The first is exact, and counts from the earliest time, as floats might not hold the times
    themselves. Dates also have local times, working days and months."""
    if _holds_periods(column):
        periods = column.objects()
        ordinals = Column.of(column.label, [own and own.ordinal for own in periods])
        ticks = clocks_of(ordinals)[0].ticks
        ends = periods[ticks.argmin()].start_time, periods[ticks.argmax()].start_time
        return [Clock(ticks, 1, ticks / max(1, ticks.max()) * ((ends[1] - ends[0]) / DAY))]
    times = _exact_times(column)
    spans = times.items - times.items.min()
    if spans.dtype.kind != "m":
        return [Clock(spans.astype(float), 1)]
    spans = spans.astype("m8[us]") if spans.dtype == "m8[D]" else spans
    unit = np.ones((), spans.dtype)[()]
    if times.items.dtype.kind == "m":
        return [Clock(spans / unit, unit, spans / DAY)]
    offsets = [own.utcoffset() for own in times.objects()] if times.type.zone else 0
    local = spans + np.array(offsets, spans.dtype)
    dates = (times.items.min() + local).astype("M8[D]")
    clocks = [Clock(own / unit, unit, local / DAY) for own in (spans, local)]
    if np.is_busday(dates).all():
        days_off = dates - dates.min() - np.busday_count(dates.min(), dates) * DAY
        clocks.append(Clock((local - days_off) / unit, unit, local / DAY))
    months = _months(dates)
    return [*clocks, Clock(months, MONTH, months * DAYS_A_YEAR / 12)]


def spacing_of(clocks: list[Clock], order: Array, follows: Mask) -> Spacing:
    """By the clock that the times fit best, and then by the one that leaves the fewest rows absent.

    In that `order`, the rows are sorted by series and time. `follows` (n - 1,) says which of them
    are of the same series as the one before.
    """
    fits = []
    for clock in clocks:
        intervals = np.diff(clock.ticks[order])[follows]
        if len(intervals) == 0 or intervals.min() <= 0:
            continue
        is_single = intervals < 1.5 * np.quantile(intervals, 0.25, method="lower")
        step = float(np.quantile(intervals[is_single], 0.5, method="lower"))
        step = max(1, round(step)) if clock.unit is MONTH else step
        counts = np.rint(intervals / step).clip(1)
        misses = np.abs(intervals / step - counts)
        if np.all(misses <= JITTER + DRIFT * counts):
            fits.append((round(misses.mean(), 9), counts.sum(), Spacing(clock, step, True)))
    if fits:
        return min(fits, key=lambda fit: fit[:2])[2]
    intervals = np.diff(clocks[0].ticks[order])[follows]
    return Spacing(clocks[0], float(np.median(intervals)) if len(intervals) else 1, False)


def _holds_periods(column: Column) -> bool:
    return hasattr(column.first, "ordinal")


def _exact_times(column: Column) -> Column:
    """As NumPy's numbers, dates or durations."""
    column = Column.of(column.label, column.objects().tolist()) if column.type.is_coded else column
    is_time = holds_times(column)
    field = field_of(column, "time", "complete") if is_time else Field(column.label, form="integer")
    try:
        codes = field.encode(column, "time")
    except TypeError as error:
        raise TypeError(f"{error}. Convert dates saved as text, as by pandas.to_datetime") from None
    if not np.isfinite(codes).all():
        row = np.isfinite(codes).argmin()
        raise ValueError(f"row {row} of X has no time; give it one, or drop it")
    return field.decode(codes, field.residues(column, codes, "time"))


def _months(dates: Array) -> Floats:
    """From the 28th on, the days count alike, so that the ends of months are evenly spaced."""
    months = dates.astype("M8[M]")
    days = np.minimum((dates - months) / DAY, 27)
    return np.asarray(months.astype(np.int64) + days * 12 / DAYS_A_YEAR)
