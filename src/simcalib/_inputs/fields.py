"""What one column is, and its entries as numbers and back."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from numbers import Real
from typing import Any

import numpy as np

from .._kernels import Array, Floats
from .._runtime.lazy import Caching, lazy
from .column import Column, ColumnType
from .conversion import LONG, PLAIN_TYPES, REAL_KINDS, is_blank, is_number

KINDS = "number", "date", "duration", "ordered", "category", "empty", "ignored"
NUMBER, DATE, DURATION, ORDERED, CATEGORY, EMPTY, IGNORED = KINDS
# The code of a level that fitting did not see.
UNSEEN = -1
TIME_TYPES = {DATE: (date, np.datetime64), DURATION: (timedelta, np.timedelta64)}
# Times are counted in microseconds.
TICK, SECOND, DAY = timedelta(microseconds=1), 1e6, 864e8
EPOCH = datetime(1970, 1, 1)
# It rounds no sum of two floats.
EXACTLY = Context(prec=1000)


@dataclass(frozen=True, eq=False, repr=False)
class Field(Caching):
    """An entry's *code* is a float: the number itself, a count of microseconds, or the position of
    its level. Its *residue* is what that float lost, as the last digits of a long integer."""

    label: Hashable
    kind: str = NUMBER
    levels: tuple[Hashable, ...] = ()
    type: ColumnType = field(default_factory=ColumnType)
    form: str = ""  # of its entries: "integer", "decimal", or "day" for dates without a time
    step: float = 0.0  # of which its times or decimals were all multiples

    @lazy
    def _positions(self) -> dict[Hashable, int]:
        """A level such as an interval also goes by its text, as in JSON."""
        levels = list(enumerate(self.levels))
        texts = {str(level): at for at, level in levels if not isinstance(level, Real)}
        return texts | {level: at for at, level in levels}

    def code(self, item: Any) -> float:
        """NaN for a gap. Raises a TypeError for an item that is not of its kind."""
        if self.levels and (position := self._positions.get(item)) is not None:
            return position
        if self.kind == EMPTY or is_blank(item):
            return np.nan
        if self.levels:
            if isinstance(item, Real) and abs(item) == np.inf:
                raise TypeError("pass a level, or None for a missing one")
            return UNSEEN if isinstance(item, Real) else self._positions.get(str(item), UNSEEN)
        if self.kind in TIME_TYPES:
            microseconds, nanoseconds = self._ticks(item)
            return microseconds + nanoseconds / 1000
        if not is_number(item):
            raise TypeError("pass a number, or None for a missing one")
        return float(item)

    def _ticks(self, item: Any) -> tuple[int, int]:
        """A time's whole microseconds, and the nanoseconds beyond those."""
        if self.kind == DATE and isinstance(item, str):
            with suppress(ValueError):
                item = datetime.fromisoformat(item)
        if not isinstance(item, TIME_TYPES[self.kind]):
            raise TypeError(f"pass a {self.kind}, or None for a missing one")
        if (getattr(item, "tzinfo", None) is None) != (self.type.zone is None):
            having = "with" if self.type.zone else "without"
            raise TypeError(f"pass a date {having} a time zone, like the column's others")
        item = getattr(item, "asm8", item)  # as pandas has it in NumPy
        if isinstance(item, np.datetime64 | np.timedelta64):
            whole, rest = _split(item)
            return int(whole), int(rest)
        if isinstance(item, date):
            moment = item if isinstance(item, datetime) else datetime.combine(item, time())
            item = moment - EPOCH.replace(tzinfo=self.type.zone and UTC)
        return item // TICK, 0

    def encode(self, column: Column, name: str) -> Floats:
        """The codes of a column of the argument `name`."""
        items, kind = column.items, column.items.dtype.kind
        is_zoned_alike = bool(column.type.zone) == bool(self.type.zone)
        if {"M": DATE, "m": DURATION}.get(kind) == self.kind and is_zoned_alike:
            whole, rest = _split(np.where(column.gaps, np.zeros((), items.dtype), items))
            return np.where(column.gaps, np.nan, whole + rest / 1000)
        if self.kind in (NUMBER, IGNORED) and kind in REAL_KINDS:
            return np.where(column.gaps, np.nan, items.astype(np.float64))
        listed = column.objects().tolist()
        with suppress(TypeError, OverflowError):
            if self.levels:
                codes = {item: self.code(item) for item in dict.fromkeys(listed)}
                return np.fromiter(map(codes.__getitem__, listed), np.float64, len(listed))
            if self.kind == NUMBER and set(map(type, listed)) <= PLAIN_TYPES:
                return np.array(listed, np.float64)
        found = np.empty(len(listed))
        for row, item in enumerate(listed):
            try:
                found[row] = self.code(item)
            except (TypeError, OverflowError) as error:
                raise TypeError(f"{self.naming(item, row, name)}; {error}") from None
        return found

    def naming(self, item: Any, row: int, name: str) -> str:
        return f"row {row} of {name} has {item!r:.40} in column {self.label!r}"

    def residues(self, column: Column, codes: Floats, name: str) -> Floats:
        """For `decode` to give back that column exactly. Refuses an entry that it could not."""
        residues, dtype = np.zeros(len(codes)), column.items.dtype
        if self.levels or dtype.kind == "f":
            return residues
        is_rounded = np.isfinite(codes)
        is_plain = dtype.kind != "O" or set(map(type, column.items)) <= PLAIN_TYPES
        if is_plain and not dtype.str.endswith("[ns]"):
            is_rounded &= np.abs(codes) >= LONG
        items = column.objects() if is_rounded.any() else column.items
        for row in np.flatnonzero(is_rounded).tolist():
            item, code = items[row], float(codes[row])
            if self.kind in TIME_TYPES:
                whole, rest = self._ticks(item)
                exact = EXACTLY.add(whole, EXACTLY.divide(rest, 1000))
            elif isinstance(item, Decimal) or (isinstance(item, int | np.integer) and item):
                exact = item if isinstance(item, Decimal) else Decimal(int(item))
            else:
                continue
            residues[row] = residue = float(EXACTLY.subtract(exact, _decimal(code)))
            if _sum(code, residue) != exact or (self.kind == DURATION and abs(code) >= 2**63):
                raise ValueError(
                    f"{self.naming(item, row, name)}, which has too many digits for an index to "
                    "give back; round the column, drop it, or pass it as text in `ids`"
                )
        return residues

    def decode(self, codes: Floats, residues: Floats | None = None) -> Column:
        """The column that has these codes and residues."""
        gaps = np.isnan(codes)
        if self.levels or self.kind == EMPTY:
            rows = np.fmin(codes, len(self.levels)).astype(int)
            levels = self.level_columns[bool(np.count_nonzero(gaps))]
            return Column(self.label, levels.items[rows], gaps, self.type, picks=(levels, rows))
        if self.kind == NUMBER and not self.form and residues is None:
            return Column(self.label, codes, gaps, self.type)
        known, has_residues = np.where(gaps, 0, codes), residues is not None and residues.any()
        is_whole = not (has_residues or np.any(known % 1) or np.any(np.abs(known) >= LONG))
        rests = np.zeros(len(codes)) if residues is None else residues
        pairs = zip(map(float, known), map(float, rests), strict=True)
        items = codes
        if self.kind in TIME_TYPES and is_whole:
            items = self._times(known.astype(np.int64), 1000)
        elif self.kind in TIME_TYPES:
            ticks = [round(EXACTLY.multiply(_sum(*pair), 1000)) for pair in pairs]
            items = self._times(np.array(ticks, object), 1)
        elif self.form == "integer" and is_whole:
            items = known.astype(np.int64)
        elif has_residues or self.form == "decimal" or (self.form and not np.any(known % 1)):
            items = np.fromiter((self._number(*pair) for pair in pairs), object)
            items[gaps] = None
        return Column(self.label, items, gaps, self.type)

    @lazy
    def level_columns(self) -> tuple[Column, Column]:
        """Each of its levels in turn; and those and then a gap, which may need another type."""
        items = np.fromiter([*self.levels, None], object)
        gaps = np.arange(len(items)) == len(self.levels)
        without = Column(self.label, items[:-1], gaps[:-1], self.type)
        return without, Column(self.label, items, gaps, self.type)

    def item(self, fill: float) -> Any:
        """One fill, as Python's object."""
        if self.kind in TIME_TYPES:
            return self.decode(self.rounded(np.array([fill]))).objects()[0]
        if self.levels:
            return self.levels[min(max(round(fill), 0), len(self.levels) - 1)]
        return self.decimal(fill) if self.form == "decimal" else fill

    def decimal(self, fill: float) -> Decimal:
        """One fill, with as many places as the decimals that it was made from, if it was."""
        exact = Decimal(repr(fill))
        return EXACTLY.quantize(exact, Decimal(repr(self.step)).normalize()) if self.step else exact

    def _number(self, code: float, residue: float) -> Any:
        exact = _sum(code, residue)
        if self.form != "decimal" and (residue or self.form) and exact == int(exact):
            return int(exact)
        return exact if residue or self.form == "decimal" else code

    def _times(self, counts: Array, tick: int) -> Array:
        """From counts of `tick` nanoseconds: in the coarsest unit that holds them all."""
        letter = "M" if self.kind == DATE else "m"
        sizes = {"D": int(DAY) * 1000, "us": 1000, "ns": 1}
        for unit, size in list(sizes.items())[self.form != "day" :]:
            per_unit = max(1, size // tick)
            if not np.any(counts % per_unit) and np.all(abs(counts // per_unit) < 2**63):
                return (counts // per_unit).astype(np.int64).astype(f"{letter}8[{unit}]")
        each = (self._times(counts[row : row + 1], tick) for row in range(len(counts)))
        return np.concatenate([Column(0, own, own != own, self.type).objects() for own in each])

    def rounded(self, fills: Floats) -> Floats:
        """Fills as codes that it can decode. A number stays as it is."""
        if self.kind == ORDERED:
            return np.rint(fills).clip(0, len(self.levels) - 1)
        if self.kind not in TIME_TYPES:
            return fills
        # Within the range of 64 bits, of nanoseconds if it has those, and of Python's dates.
        most = 0.999 * 2**63 * min(self.step, 1)
        ends = np.clip([(own - EPOCH) // TICK for own in (datetime.min, datetime.max)], -most, most)
        low, high = (-most, most) if self.kind == DURATION else ends - [0, SECOND]
        steps = np.rint(fills / self.step).clip(-(-low // self.step), high // self.step)
        return np.asarray(steps * self.step)

    def stepping(self, codes: Floats) -> "Field":
        """With the step of these times. A day is no step in a time zone."""
        steps = (DAY, SECOND, 1e3, 1.0)[bool(self.type.zone) :]
        whole = (step for step in steps if not np.any(np.nan_to_num(codes) % step))
        return replace(self, step=next(whole, 1e-3))


def _split(times: Any) -> tuple[Any, Any]:
    whole = times.astype(f"{times.dtype.kind}8[us]")
    return whole.astype(np.int64), (times - whole) // np.timedelta64(1, "ns")


def _decimal(number: float) -> Decimal:
    """A whole number as it is, and any other as it prints."""
    return Decimal(number if number.is_integer() else repr(number))


def _sum(code: float, residue: float) -> Decimal:
    return EXACTLY.add(_decimal(code), _decimal(residue))
