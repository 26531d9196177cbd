"""Columns of categories, which become numbers on the way in and values on the way out."""

import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._kernels import Array
from .._runtime.diagnostics import warn_caller
from .columns import Columns, label_of, positions_of
from .conversion import REAL_KINDS, from_objects, in_column, is_gap, parses
from .frames import ColumnType, Frame, narwhals

# The code of a value that fitting did not see.
UNSEEN = -1


@dataclass(frozen=True)
class Categories:
    """A column of an array of numbers needs no `levels`, as its values serve as its codes."""

    positions: list[int] = field(default_factory=list)
    levels: dict[int, list[Hashable]] = field(default_factory=dict)
    types: dict[int, ColumnType] = field(default_factory=dict)
    width: int = 0  # of the table
    marker: Any = None  # of a gap, besides the usual ones

    @classmethod
    def of(cls, data: Any, categorical: Any, marker: Any = None) -> Self:
        is_auto = categorical is None or (isinstance(categorical, str) and categorical == "auto")
        frame = Frame.of(data)
        if categorical is False or (is_auto and frame is None):
            return cls(marker=marker)
        if frame is None:
            data = data if scipy.sparse.issparse(data) else _as_array(data)
            if data.ndim != 2:
                raise ValueError("categorical needs X as a frame, or as an array of two dimensions")
            if data.dtype.kind in REAL_KINDS:
                return cls(_listed(categorical, None, data.shape[1]))
        labels, d = (frame.columns, len(frame.columns)) if frame else (None, data.shape[1])
        positions = [] if is_auto else _listed(categorical, labels, d)
        if frame:
            positions = [
                j for j in range(d) if j in positions or _holds_categories(frame, j, marker)
            ]
        levels = {
            j: _levels(_items(frame or data, j, marker), label_of(j, labels)) for j in positions
        }
        return cls(positions, levels, {j: frame.type_of(j) for j in positions if frame}, d, marker)

    def encode(self, data: Any) -> Any:
        """The same kind of table, with codes, and without a marker that is text."""
        if not (self.levels or isinstance(self.marker, str)):
            return data
        source = _source(data)
        shape = (len(source.columns),) if isinstance(source, Frame) else source.shape[1:]
        if len(shape) != 1 or (self.levels and shape != (self.width,)):
            return data  # whose reader will say so
        codes: dict[int, Array] = {}
        for j in set(range(shape[0])) - self.levels.keys() if isinstance(self.marker, str) else ():
            labels = source.columns if isinstance(source, Frame) else None
            texts = np.fromiter(_items(source, j, self.marker), object)
            codes[j] = from_objects(texts, in_column("X", j, labels), parses_text=True)
        for j, levels in self.levels.items():
            numbers = {None: np.nan} | {level: code for code, level in enumerate(levels)}
            items = _items(source, j, self.marker)
            codes[j] = np.array([numbers.get(item, UNSEEN) for item in items], np.float32)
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

    def decode_columns(
        self, data: Any, filled: Array
    ) -> dict[int, tuple[list[Any], ColumnType | None]]:
        """The items and the type of each column of categories that is not empty."""
        source, columns = _source(data) if self.levels else None, {}
        for j, levels in self.levels.items():
            given, kind = _items(source, j, self.marker), self.types.get(j)
            # A column of nothing but gaps has whatever type its reader guessed.
            if isinstance(source, Frame) and any(item is not None for item in given):
                kind = source.type_of(j)
            if levels:
                both = zip(given, filled[:, j].tolist(), strict=True)
                columns[j] = [levels[int(code)] if own is None else own for own, code in both], kind
            elif seen := [item for item in given if item is not None]:  # fitting saw none
                columns[j] = [type(seen[0])() if own is None else own for own in given], None
        return columns


def _source(data: Any) -> Frame | Array:
    return Frame.of(data) or _as_array(data)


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
    """With None for a gap, which blank text is too."""
    items = data.series[j].to_list() if isinstance(data, Frame) else data[:, j].tolist()
    return [
        None if is_gap(item, marker) or (isinstance(item, str) and not item.strip()) else item
        for item in items
    ]


def _levels(items: list[Any], label: str) -> list[Hashable]:
    try:
        levels = [item for item in dict.fromkeys(items) if item is not None]
    except TypeError as error:
        raise TypeError(f"column {label} of X holds no categories ({error}); drop it") from None
    spellings: dict[str, str] = {}
    for text in (level for level in levels if isinstance(level, str)):
        plain = unicodedata.normalize("NFKC", text).casefold().strip(" .\t")
        if len(plain) > 1 and spellings.setdefault(plain, text) != text:
            warn_caller(
                f"column {label} of X has both {spellings[plain]!a} and {text!a}, which count as "
                "two categories; spell them alike if they are one",
                UserWarning,
            )
            break
    return levels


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
    words = [text for text in texts if not _is_number(text)]
    if 2 * len(words) < len(items) or (len(set(words)) == 1 and len(words) < len(items)):
        example = f"among which is {words[0]!r}" if words else f"saved as text ({texts[0]!r})"
        raise TypeError(
            f"column {label!r} of X has numbers, {example}; convert it to numbers, with NaN for "
            "a missing value, or list it in `categorical`"
        )
    return True


def _is_number(text: str) -> bool:
    return parses(text.replace(",", "").strip("%$€£ "))
