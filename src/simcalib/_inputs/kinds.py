"""Decides what kind a column is, for every call alike. Only numbers saved as text differ."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from .._runtime.diagnostics import warn_caller
from .column import Column
from .conversion import is_number, not_real, parses
from .fields import CATEGORY, DATE, EMPTY, NUMBER, ORDERED, TIME_TYPES, Field

# Who reads the table: `complete`, the imputer of scikit-learn, or a search under "mixed".
Reader = Literal["complete", "imputer", "search"]

# With more entries than this, most of them distinct, a column holds names.
MOST_NAMES = 100
# In a search, so many distinct numbers, and over twice as many as words, are no categories.
LEAST_NUMBERS = 3
WRITTEN_DATE = re.compile(r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T].*)?")


def field_of(column: Column, name: str, reader: Reader, is_listed: bool = False) -> Field:
    """The field of a column of the argument `name`. One that is listed holds categories."""
    label, own, kind = column.label, column.type, column.items.dtype.kind
    where = f"column {label!r} of {name}"
    if column.first is None:
        return Field(label, EMPTY, (), own)
    if own.order and column.distinct:  # which refuses levels that have no hash
        return Field(label, ORDERED, own.order, own)
    if not (is_listed or own.is_coded):
        if times := [k for k, types in TIME_TYPES.items() if isinstance(column.first, types)]:
            return _of_times(column, times[0], name)
        if kind in "iuf":
            return Field(label, NUMBER, (), own, "" if kind == "f" else "integer")
        observed = column.items[~column.gaps]
        examples = list(dict(zip(map(type, observed), observed, strict=True)).values())
        for item in (item for item in examples if isinstance(item, complex)):
            raise not_real(item, where)
        if all(map(is_number, examples)) and not _are(examples, bool | np.bool_):
            return _of_numbers(column, examples)
        if _are_written_numbers(column, name, reader):
            return Field(label, NUMBER, (), own)
    _check_levels(column, where, reader)
    return Field(label, CATEGORY, in_order(column.distinct), own)


def in_order(levels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """The levels in an order that does not depend on that of the rows."""
    plain = [level.item() if isinstance(level, np.number | np.bool_) else level for level in levels]
    return tuple(sorted(plain, key=sort_key))


def sort_key(label: Any) -> tuple[bool, str]:
    return isinstance(label, str), str(label)


def _are(items: Iterable[Any], types: Any) -> bool:
    return all(isinstance(item, types) for item in items)


def _of_numbers(column: Column, examples: list[Any]) -> Field:
    """From Python's objects. `examples` has one of each type."""
    if not any(isinstance(item, Decimal) for item in examples):
        form = "integer" if _are(examples, int | np.integer) else ""
        return Field(column.label, NUMBER, (), column.type, form)
    decimals = [x for x in column.items if isinstance(x, Decimal) and x.is_finite()]
    places = min((int(x.as_tuple().exponent) for x in decimals), default=0)
    return Field(column.label, NUMBER, (), column.type, "decimal", float(f"1e{min(places, 0)}"))


def _of_times(column: Column, kind: str, name: str) -> Field:
    own, has_hours = column.type, column.items.dtype != "M8[D]"
    if column.items.dtype == object:
        items = column.items[~column.gaps]
        zones = {id(zone): zone for item in items if (zone := getattr(item, "tzinfo", None))}
        own = own._replace(zone=UTC if len(zones) > 1 else next(iter(zones.values()), None))
        has_hours = not all(isinstance(x, date) and not isinstance(x, datetime) for x in items)
    field = Field(column.label, kind, (), own, "" if has_hours or kind != DATE else "day")
    return field.stepping(field.encode(column, name))


def _are_written_numbers(column: Column, name: str, reader: Reader) -> bool:
    """Whether to read its text as numbers. Refuses numbers that are neither read nor levels.
    Digits with a leading zero are codes, such as postcodes."""
    distinct = column.distinct
    texts = [item for item in distinct if isinstance(item, str)]
    written = {x for x in texts if parses(x.replace(",", "").strip("%$€£ "))}
    if not texts or (all(map(str.isdigit, written)) and any(re.match(r"0\d", x) for x in written)):
        return False
    words = [text for text in texts if text not in written]
    if reader == "search":
        words += [text for text in written if not re.search(r"\d", text)]  # such as "nan"
        entries = {str(item) for item in distinct if isinstance(item, str) or is_number(item)}
        is_numeric = len(entries) - len(words) >= max(LEAST_NUMBERS, 2 * len(words) + 1)
    elif reader == "imputer" and all(map(parses, texts)):
        return True
    else:
        observed = column.items[~column.gaps]
        n_words = sum(map(set(words).__contains__, observed))
        is_numeric = 2 * n_words < len(observed) or len(words) == 1 < len(distinct)
    if is_numeric:
        label, row = column.label, column.objects().tolist().index(texts[0])
        example = f"among which is {words[0]!r}" if words else f"saved as text ({texts[0]!r})"
        cause = f"column {label!r} of {name} has numbers, {example}"
        if reader == "complete" and all(map(parses, texts)):
            cause = f"row {row} of {name} (column {label!r}) is text ({texts[0]!r})"
        remedy = "to a categorical type" if reader == "search" else "list it in `categorical`"
        raise TypeError(
            f"{cause}; convert the column to numbers, with NaN for a missing value, or {remedy}"
        )
    return False


def _check_levels(column: Column, where: str, reader: Reader) -> None:
    """Of names, of dates saved as text, and of two spellings of one level."""
    levels, count = column.distinct, np.count_nonzero(~column.gaps)
    n_dates = sum(isinstance(x, str) and bool(WRITTEN_DATE.fullmatch(x)) for x in levels)
    are_dates = n_dates == len(levels) > 1
    remedy = "convert it to dates, as with pandas.to_datetime"
    if reader == "search" and MOST_NAMES < count < 2 * len(levels):
        raise ValueError(
            f"{where} has {len(levels):,} distinct values in {count:,} entries, like a column of "
            "names, which says nothing of what is near; "
            + (remedy if are_dates else "drop it, or pass it as `ids`")
        )
    spellings: dict[str, str] = {}
    for text in (level for level in levels if isinstance(level, str)):
        plain = unicodedata.normalize("NFKC", text).casefold().strip(" .\t")
        if len(plain) > 1 and spellings.setdefault(plain, text) != text:
            return warn_caller(
                f"{where} has both {spellings[plain]!a} and {text!a}, which count as two "
                "categories; spell them alike if they are one"
            )
    if are_dates:
        warn_caller(
            f"{where} has dates saved as text ({levels[0]!r}), which count as categories; {remedy}"
        )
