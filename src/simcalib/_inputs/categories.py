"""The columns of `complete` that are no numbers: codes on the way in, and values on the way out."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._kernels import Array
from .columns import Columns, positions_of
from .conversion import REAL_KINDS, from_objects, in_column, parses
from .fields import (
    CATEGORY,
    DURATION,
    ORDERED,
    TIME_TYPES,
    UNSEEN,
    Column,
    Field,
    is_blank,
    is_written_number,
)
from .frames import ColumnType, Frame, narwhals

# The items and the type of some columns.
Typed = dict[int, tuple[list[Any], ColumnType | None]]


@dataclass(frozen=True)
class Categories:
    """A column of an array of numbers needs no field, as its values serve as its codes."""

    positions: list[int] = field(default_factory=list)  # of the unordered categories
    fields: dict[int, Field] = field(default_factory=dict)
    width: int = 0  # of the table
    marker: Any = None  # of a gap, besides the usual ones

    @classmethod
    def of(cls, data: Any, categorical: Any, marker: Any = None, also: Any = ()) -> Self:
        """`also` names the argument `by`, which holds categories whatever it looks like."""
        is_auto = categorical is None or (isinstance(categorical, str) and categorical == "auto")
        frame = Frame.of(data)
        if frame and categorical is not False:
            levels = set(getattr(frame.row_labels, "names", ())) - set(frame.columns)
            also = [label for label in also if label not in levels]
            also = positions_of(also, "by", frame.columns, len(frame.columns))
        if categorical is False or (is_auto and (frame is None or (frame.is_plain and not also))):
            return cls(marker=marker)
        if frame is None:
            data = data if scipy.sparse.issparse(data) else _as_array(data)
            if data.ndim != 2:
                raise ValueError("categorical needs X as a frame, or as an array of two dimensions")
            if data.dtype.kind in REAL_KINDS:
                return cls(_listed(categorical, None, data.shape[1]))
        labels, d = (frame.columns, len(frame.columns)) if frame else (None, data.shape[1])
        listed, fields = [] if is_auto else _listed(categorical, labels, d), {}
        listed += also
        for j in range(d) if frame else listed:
            if j in listed or (frame and _holds_categories(frame, j, marker)):
                fields[j] = Field.of_levels(_column(frame or data, j), "X", marker)
            elif frame and not frame.series[j].dtype.is_numeric():
                column = Column.of(frame, j)
                if kind := column.time_kind():
                    fields[j] = Field.of_times(column, kind, "X")
        return cls([j for j in fields if fields[j].kind == CATEGORY], fields, d, marker)

    def encode(self, data: Any) -> Any:
        """The same kind of table, with codes, and without a marker that is text."""
        if not (self.fields or isinstance(self.marker, str)):
            return data.native if isinstance(data, Frame) else data
        source = _source(data)
        shape = (len(source.columns),) if isinstance(source, Frame) else source.shape[1:]
        if len(shape) != 1 or (self.fields and shape != (self.width,)):
            return data  # whose reader will say so
        codes: dict[int, Array] = {}
        for j in set(range(shape[0])) - self.fields.keys() if isinstance(self.marker, str) else ():
            labels = source.columns if isinstance(source, Frame) else None
            texts = np.fromiter(_items(source, j, self.marker), object)
            codes[j] = from_objects(texts, in_column("X", j, labels), parses_text=True)
        for j, own in self.fields.items():
            found = own.encode(_column(source, j), "X", self.marker)
            if own.kind == ORDERED:
                found[found == UNSEEN] = np.nan  # it has no rank
            codes[j] = found if own.kind in TIME_TYPES else found.astype(np.float32)
        if isinstance(source, Frame):
            return source.replacing(codes)
        coded = source.astype(object)
        coded[:, list(codes)] = np.column_stack(list(codes.values()))
        return coded

    def decode(self, data: Any, filled: Array) -> Array:
        """Of objects, unless every category is a number."""
        columns = {j: items for j, (items, _) in self.decode_columns(data, filled).items()}
        if not all(isinstance(item, Real) for items in columns.values() for item in set(items)):
            filled = filled.astype(object)
        elif any(filled.dtype.type(item).item() != item for item in set().union(*columns.values())):
            filled = filled.astype(np.float64)
        for j, items in columns.items():
            filled[:, j] = items
        return filled

    def decode_columns(self, data: Any, filled: Array) -> Typed:
        """Those that are not empty."""
        source, columns = _source(data) if self.fields else None, {}
        for j, own in self.fields.items():
            given, kind = _items(source, j, self.marker), own.type
            seen = [item for item in given if item is not None]
            # A column of nothing but gaps has whatever type its reader guessed.
            if isinstance(source, Frame) and seen:
                kind = source.type_of(j)
            if own.levels or own.kind in TIME_TYPES:
                both = zip(given, own.decode(own.rounded(filled[:, j])), strict=True)
                columns[j] = [fill if item is None else item for item, fill in both], kind
            elif seen:  # fitting saw none
                columns[j] = [type(seen[0])() if item is None else item for item in given], None
        return columns

    def decode_deviations(self, deviations: Array) -> Typed:
        """A time's is a duration. A level has none, so this writes NaN for a filled one."""
        times: Typed = {}
        for j, own in self.fields.items():
            if own.kind in TIME_TYPES:
                times[j] = replace(own, kind=DURATION).decode(deviations[:, j]), None
            else:
                deviations[deviations[:, j] != 0, j] = np.nan
        return times


def _source(data: Any) -> Frame | Array:
    return Frame.of(data) or _as_array(data)


def _column(data: Any, j: int) -> Column:
    if not isinstance(data, Frame):
        return Column(j, data[:, j])
    if data.series[j].dtype.is_integer():  # whose gaps would make floats of them
        items = np.fromiter(data.series[j].to_list(), object)
        return Column(data.columns[j], items, data.type_of(j))
    return Column.of(data, j)


def _as_array(data: Any) -> Array:
    if np.ma.isMaskedArray(data) and data.dtype.kind not in REAL_KINDS:
        return np.array(data.tolist(), object)
    if isinstance(data, np.ndarray):
        return data
    objects = np.asarray(data, dtype=object)
    is_numeric = all(item is None or isinstance(item, Real) for item in objects.flat)
    return objects.astype(float) if is_numeric else objects


def _listed(categorical: Any, labels: Columns | None, d: int) -> list[int]:
    given: list[Any] = [categorical] if np.isscalar(categorical) else list(categorical)
    if given and all(isinstance(item, bool | np.bool_) for item in given):
        if len(given) != d:
            raise ValueError(f"categorical has {len(given)} flags for {d} columns; pass one each")
        return np.flatnonzero(given).tolist()
    return sorted(set(positions_of(given, "categorical", labels, d)))


def _items(data: Any, j: int, marker: Any) -> list[Any]:
    """With None for a gap."""
    items = data.series[j].to_list() if isinstance(data, Frame) else data[:, j].tolist()
    if isinstance(data, Frame) and data.series[j].dtype == narwhals().String:  # each text once
        return list(map({own: own for own in set(items) if not is_blank(own, marker)}.get, items))
    return [None if is_blank(item, marker) else item for item in items]


def _holds_categories(frame: Frame, j: int, marker: Any) -> bool:
    nw, dtype, label = narwhals(), frame.series[j].dtype, frame.columns[j]
    if dtype in (nw.Categorical, nw.Enum, nw.Boolean):
        return True
    if dtype not in (nw.String, nw.Object, nw.Unknown):
        return False
    items = [item for item in _items(frame, j, marker) if item is not None]
    texts = [item for item in items if isinstance(item, str)]
    if not texts:
        return all(isinstance(item, bool | np.bool_) for item in items)
    # The reader decides on these. One column of text is often a file that was split wrongly.
    if all(map(parses, texts)) or len(frame.columns) == 1:
        return False
    numbers = set(filter(is_written_number, set(texts)))
    words = [text for text in texts if text not in numbers]
    if 2 * len(words) < len(items) or (len(set(words)) == 1 and len(words) < len(items)):
        example = f"among which is {words[0]!r}" if words else f"saved as text ({texts[0]!r})"
        raise TypeError(
            f"column {label!r} of X has numbers, {example}; convert it to numbers, with NaN for "
            "a missing value, or list it in `categorical`"
        )
    return True
