"""One column of a table of records: what kind it is, and its entries as numbers and back."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from numbers import Complex, Number, Real
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Array, Floats
from .._runtime.diagnostics import warn_caller
from .._runtime.lazy import Caching, lazy
from .conversion import REAL_KINDS, is_gap, parses
from .frames import ColumnType, Frame, narwhals

NUMBER, DATE, DURATION, ORDERED, CATEGORY, EMPTY = KINDS = (
    "number",
    "date",
    "duration",
    "ordered",
    "category",
    "empty",
)
# The code of a level that fitting did not see.
UNSEEN = -1
# Times are counted in microseconds, which float64 holds exactly for 285 years about 1970.
TICK, SECOND, DAY = timedelta(microseconds=1), 1e6, 864e8
EPOCH = datetime(1970, 1, 1)
TIME_TYPES = {DATE: (date, np.datetime64), DURATION: (timedelta, np.timedelta64)}
WRITTEN_DATE = re.compile(r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T].*)?")


class Column(NamedTuple):
    """As it was given."""

    label: Hashable
    items: Array  # of objects, or of NumPy's numbers or times
    type: ColumnType | None = None

    @classmethod
    def of(cls, frame: Frame, j: int) -> Self:
        own, kind = frame.series[j], frame.type_of(j)
        is_plain = own.dtype.is_float() or (own.dtype.is_integer() and "128" not in str(own.dtype))
        if is_plain or own.dtype in (narwhals().Datetime, narwhals().Date, narwhals().Duration):
            return cls(frame.columns[j], own.to_numpy(), kind)
        return cls(frame.columns[j], np.fromiter(own.to_list(), object, len(own)), kind)

    def distinct(self, name: str, marker: Any = None) -> list[Any]:
        """Without the gaps."""
        try:
            return [item for item in dict.fromkeys(self.listed()) if not is_blank(item, marker)]
        except TypeError as error:
            raise TypeError(
                f"column {self.label!r} of {name} holds no categories ({error}); drop it"
            ) from None

    def listed(self) -> list[Any]:
        return list(self.items if self.items.dtype.kind in "mM" else self.items.tolist())

    def time_kind(self) -> str | None:
        """DATE or DURATION, if its first entry is one."""
        if self.type and self.type.is_coded:
            return None
        first = next((item for item in self.items if not is_blank(item)), None)
        return next((kind for kind, own in TIME_TYPES.items() if isinstance(first, own)), None)

    def is_aware(self) -> bool:
        """Of its time zone."""
        if self.items.dtype != object:
            return bool(self.type and getattr(self.type.shared, "time_zone", None))
        return any(getattr(item, "tzinfo", None) for item in self.items)


@dataclass(frozen=True, eq=False, repr=False)
class Field(Caching):
    """An entry's *code* is the number itself, a count of microseconds, or its level's position."""

    label: Hashable
    kind: str
    levels: tuple[Hashable, ...] = ()
    type: ColumnType | None = None
    step: float = 0.0  # of which its entries were all multiples: 1 for integers; a day; or 0
    is_aware: bool = False  # of its time zone

    @classmethod
    def of_levels(cls, column: Column, name: str, marker: Any = None) -> Self:
        if column.type and column.type.order:
            return cls(column.label, ORDERED, column.type.order, column.type)
        levels = column.distinct(name, marker)
        _warn_of_spellings(levels, f"column {column.label!r} of {name}")
        return cls(column.label, CATEGORY, _in_order(levels), column.type)

    @classmethod
    def of_times(cls, column: Column, kind: str, name: str) -> Self:
        field = cls(column.label, kind, (), column.type, is_aware=column.is_aware())
        codes = np.nan_to_num(field.encode(column, name))
        steps = (DAY, SECOND, 1e3, 1.0)[field.is_aware :]
        return replace(field, step=next(step for step in steps if not np.any(codes % step)))

    def with_levels(self, more: Iterable[Hashable]) -> Self:
        return replace(self, levels=_in_order([*self.levels, *more]))

    @lazy
    def _positions(self) -> dict[Hashable, int]:
        return {level: position for position, level in enumerate(self.levels)}

    def code(self, item: Any) -> float:
        """Raises a TypeError for an item that is not of its kind."""
        if (position := self._positions.get(item)) is not None:
            return position
        if self.kind == EMPTY or is_blank(item):
            return np.nan
        if self.kind in (CATEGORY, ORDERED):
            # A file holds a level such as an interval by its text.
            return UNSEEN if isinstance(item, Real) else self._positions.get(str(item), UNSEEN)
        if self.kind == NUMBER and is_number(item):
            return float(item)
        if self.kind == DATE and isinstance(item, str):
            with suppress(ValueError):
                item = datetime.fromisoformat(item)
        if not isinstance(item, TIME_TYPES.get(self.kind, ())):
            raise TypeError(f"pass a {self.kind}, or None for a missing one")
        self._check_zone(getattr(item, "tzinfo", None) is not None)
        if isinstance(item, datetime):
            return (item - EPOCH.replace(tzinfo=UTC if self.is_aware else None)) // TICK
        if isinstance(item, timedelta):
            return item // TICK
        return float(_ticks(np.array(item, "M8[us]" if self.kind == DATE else "m8[us]")))

    def _check_zone(self, is_aware: bool) -> None:
        if is_aware != self.is_aware:
            having = "with" if self.is_aware else "without"
            raise TypeError(f"pass a date {having} a time zone, like the column's others")

    def encode(self, column: Column, name: str, marker: Any = None) -> Floats:
        items, kind = column.items, column.items.dtype.kind
        if self.kind == NUMBER and kind in REAL_KINDS:
            return items.astype(np.float64)
        if {"M": DATE, "m": DURATION}.get(kind) == self.kind and column.is_aware() == self.is_aware:
            return _ticks(items)
        codes: dict[Any, float] = {}
        listed = column.listed()
        if kind == "M" and column.is_aware():
            listed = [item and item.replace(tzinfo=UTC) for item in items.astype("M8[us]").tolist()]
        for row, item in enumerate(listed):
            try:
                if item not in codes:
                    codes[item] = np.nan if is_blank(item, marker) else self.code(item)
            except (TypeError, OverflowError) as error:
                raise TypeError(
                    f"row {row} of {name} has {item!r:.40} in column {self.label!r}; {error}"
                ) from None
        return np.fromiter(map(codes.__getitem__, listed), np.float64, len(listed))

    def decode(self, codes: Floats) -> list[Any]:
        """With None for a gap."""
        known: Any = np.nan_to_num(codes)
        if self.kind == DATE:
            is_day = self.step == DAY and not np.any(known % DAY) and not self._has_hours
            times = np.rint(known).astype("M8[us]").astype("M8[D]" if is_day else "M8[us]")
            known = times.tolist()
            known = [time.replace(tzinfo=UTC) for time in known] if self.is_aware else known
        elif self.kind == DURATION:
            known = np.rint(known).astype("m8[us]").tolist()
        elif self.levels:
            known = [self.levels[int(code)] for code in known]
        else:
            is_whole = self.step and not np.any(known % 1)
            known = list(map(int, known)) if is_whole else known.tolist()
        return [None if lacks else item for lacks, item in zip(np.isnan(codes), known, strict=True)]

    @property
    def _has_hours(self) -> bool:
        return self.type is not None and "datetime" in str(self.type[:2]).lower()

    def rounded(self, fills: Floats) -> Floats:
        """To codes that it can decode. A number stays as it is."""
        if self.kind == ORDERED:
            return np.rint(fills).clip(0, len(self.levels) - 1)
        return np.rint(fills / self.step) * self.step if self.kind in TIME_TYPES else fills


def is_blank(item: Any, marker: Any = None) -> bool:
    """A gap, which text of only spaces is too."""
    if isinstance(item, str):
        return item == marker if item.strip() and isinstance(marker, str) else not item.strip()
    return item is None or item is np.nan or is_gap(item, marker)


def is_number(item: Any) -> bool:
    is_decimal = isinstance(item, Number) and not isinstance(item, Complex)
    return (is_decimal or isinstance(item, Real | np.bool_)) and type(item) is not np.timedelta64


def is_written_number(text: str) -> bool:
    return parses(text.replace(",", "").strip("%$€£ "))


def are_written_dates(levels: Iterable[Any]) -> bool:
    found = [isinstance(level, str) and WRITTEN_DATE.fullmatch(level) for level in levels]
    return len(found) > 1 and all(found)


def _ticks(times: Array) -> Floats:
    ticks = times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)
    return np.where(np.isnat(times), np.nan, ticks)


def _in_order(levels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """One that does not depend on the order of the rows."""
    plain = [level.item() if isinstance(level, np.number | np.bool_) else level for level in levels]
    return tuple(sorted(plain, key=sort_key))


def sort_key(label: Any) -> tuple[bool, str]:
    return isinstance(label, str), str(label)


def _warn_of_spellings(levels: list[Any], where: str) -> None:
    spellings: dict[str, str] = {}
    for text in (level for level in levels if isinstance(level, str)):
        plain = unicodedata.normalize("NFKC", text).casefold().strip(" .\t")
        if len(plain) > 1 and spellings.setdefault(plain, text) != text:
            return warn_caller(
                f"{where} has both {spellings[plain]!a} and {text!a}, which count as two "
                "categories; spell them alike if they are one",
                UserWarning,
            )
    if are_written_dates(levels):
        warn_caller(
            f"{where} has dates saved as text ({levels[0]!r}), which count as categories; convert "
            "them to dates, as with pandas.to_datetime",
            UserWarning,
        )
