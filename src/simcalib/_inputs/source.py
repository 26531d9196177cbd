"""The one reader: any argument of rows, in any container, as labelled columns.

Frames go through narwhals, which is imported with the first of them. pandas has code of its own
for what narwhals lacks: row labels, column labels that repeat or are not text, and reading a block
of columns at once.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._runtime.diagnostics import warn_caller
from .._runtime.extras import import_extra, narwhals
from .._runtime.lazy import lazy
from .column import Column
from .columns import ABSENT, Columns, column_order
from .conversion import (
    PLAIN_TYPES,
    REAL_KINDS,
    ROW_TYPES,
    as_array,
    in_column,
    is_pandas,
    keeping_gaps,
    to_real_array,
)
from .frames import BY_COLUMN, DICTS
from .sparse import to_csr

# What the readers of CSV and Parquet call the row labels that pandas or R wrote.
SAVED_LABELS = {"Unnamed: 0", "Unnamed: 0.1", "__index_level_0__", "__index_level_1__", ""}
NO_FRAMES = np.ndarray, list, tuple, range, dict, str, int, float, type(None)
OBJECT = np.dtype(object)
# By Python's type, or by the name of one in NumPy, polars or Arrow.
REAL_DTYPES: dict[Any, Any] = {kind: np.dtype(kind) for kind in PLAIN_TYPES - {type(None)}}
REAL_DTYPES |= {np.dtype(letter).name: np.dtype(letter) for letter in "bBhHiIqQfd"}
REAL_DTYPES |= {type(None): np.dtype("f8"), "double": np.dtype("f8"), "float": np.dtype("f4")}


@dataclass(eq=False, repr=False)
class Source:
    """A table as it was given. Its columns are read when they are first needed."""

    name: str
    native: Any  # computed, if it was lazy
    shape: tuple[int, int]
    parts: Callable[[], Iterable[Any]]  # gives the columns: series, arrays or lists
    library: str | None = None  # a frame library's name, DICTS or BY_COLUMN
    labels: Columns | None = None
    is_vector: bool = False  # one row, of one dimension
    array: Any = None  # all its cells, if they came as one array, dense or sparse
    row_labels: Any = None  # these two are pandas'
    axis: Any = None
    saved_index: Any = None  # the columns in which pandas put its index in an Arrow table, by name

    @classmethod
    def of(cls, data: Any, name: str) -> Self:
        """Reads an array, a frame, a dict of columns, a list of dicts, or one row of any kind."""
        if isinstance(data, cls):
            return data
        if type(data) is np.ndarray or scipy.sparse.issparse(data):
            return cls._of_array(data, name)
        is_list = isinstance(data, list | tuple) and len(data) > 0
        has_series = isinstance(data, Mapping) and any(map(is_pandas, data.values()))
        if has_series or (is_list and all(map(is_pandas, data))):  # pandas aligns their labels
            data = import_extra("pandas", "pandas").DataFrame(list(data) if is_list else data)
        elif isinstance(data, Mapping):
            return cls._of_mapping(data, name)
        elif is_list and all(isinstance(row, Mapping) for row in data):
            labels = tuple({label: None for row in data for label in row})
            parts = [[row.get(label) for row in data] for label in labels]
            return cls(name, data, (len(data), len(labels)), parts.__iter__, DICTS, labels)
        return cls.of_frame(data, name) or cls._of_array(data, name)

    @classmethod
    def of_frame(cls, data: Any, name: str) -> Self | None:
        """None if it is no frame. A lone column of lists, such as embeddings, holds the rows."""
        if type(data).__module__.startswith("dask.dataframe"):
            data = data.compute()
        if is_pandas(data) and data.ndim == 2:
            found = cls(name, data, data.shape, lambda: (own for _, own in data.items()), "pandas")
            found.labels = tuple(data.columns.tolist())
            found.row_labels, found.axis = data.axes
        elif is_pandas(data) or isinstance(data, NO_FRAMES) or (frame := _wrapped(data)) is None:
            return None
        else:
            index = _saved_index(frame.to_native())
            frame = frame.drop(list(index)) if index else frame
            native, library = frame.to_native(), frame.implementation.value
            parts = native.get_columns() if library == "polars" else native.columns
            found = cls(name, native, frame.shape, parts.__iter__, library, tuple(frame.columns))
            found.saved_index = index
        if found.shape[1] == 1 and isinstance(found.columns[0].first, ROW_TYPES):
            rows = cls._of_array(next(iter(found.parts())), name)
            return replace(rows, row_labels=found.row_labels)
        return found

    @classmethod
    def _of_mapping(cls, data: Mapping[Any, Any], name: str) -> Self:
        """One row, or whole columns."""
        lengths = {k: len(v) for k, v in data.items() if isinstance(v, list) or np.ndim(v) == 1}
        if len(lengths) < len(data) or not data:
            parts = [[item] for item in data.values()]
            return cls(name, data, (1, len(data)), parts.__iter__, DICTS, tuple(data), True)
        if min(lengths.values()) < (n := max(lengths.values())):
            raise ValueError(
                f"{name}[{min(lengths, key=lengths.__getitem__)!r}] has under {n} entries; give "
                "every name one entry, or every name a column of the same length"
            )
        return cls(name, data, (n, len(data)), data.values, BY_COLUMN, tuple(data))

    @classmethod
    def _of_array(cls, data: Any, name: str) -> Self:
        is_sparse = scipy.sparse.issparse(data)
        array: Any = data if is_sparse else as_array(data, name)
        if array.ndim not in (1, 2):
            to_real_array(array, name)  # which says so if it is no array at all
            raise wrong_dimensions(name, array.ndim)
        is_vector = array.ndim == 1 and array.shape != (0,)  # [] is a list of no rows
        shape = array.shape if array.ndim == 2 else (int(is_vector), *array.shape)
        array = to_csr(data, name) if is_sparse else array.reshape(shape)

        def parts() -> Any:
            """Of a list, its own objects, since an array has one type for them all."""
            cells = np.array(keeping_gaps(data), object) if isinstance(data, list | tuple) else data
            is_own = type(cells) in (np.ndarray, np.ma.MaskedArray) and cells.size == array.size
            cells = cells if is_own else array.toarray() if is_sparse else array
            return cells.reshape(array.shape).T

        found = cls(name, data, array.shape, parts, is_vector=is_vector, array=array)
        if is_pandas(data) and is_vector:
            found.library, found.row_labels, found.axis = "pandas", [data.name], data.index
            found.labels = tuple(data.index.tolist())
        elif is_pandas(data):
            found.row_labels = data.index
        elif hasattr(data, "columns") or hasattr(data, "column_names"):  # narwhals lacks its kind
            found.labels = tuple(getattr(data, "column_names", None) or data.columns)
        return found

    @lazy
    def columns(self) -> list[Column]:
        """One without a label has its position for one."""
        return list(map(Column.of, self.labels or range(self.shape[1]), self.parts()))

    def index_levels(self) -> list[Column]:
        """Those of pandas' index, also if it was saved in an Arrow table."""
        index, saved = self.row_labels, self.saved_index or {}
        levels = [index.get_level_values(k) for k in range(getattr(index, "nlevels", 0))]
        named = [*((own.name, own) for own in levels), *saved.items()]
        return [Column.of(name, level) for name, level in named]

    def changed(self, columns: Iterable[Column]) -> Self:
        """The same table with other columns, which are all that is then read of it."""
        changed = replace(self, array=None)
        changed.columns, changed.dtypes = list(columns), {OBJECT}
        return changed

    @lazy
    def dtypes(self) -> set[Any]:
        """Those that are known without reading the columns, with object for any other."""
        if self.array is not None:
            return {self.array.dtype}
        if self.library == "pandas":
            return set(self.native.dtypes)
        types = set[Any]().union(*map(_types_in, self.parts()))
        keys = (own if isinstance(own, type) else str(own).lower() for own in types)
        return {REAL_DTYPES.get(key, OBJECT) for key in keys}

    @property
    def is_real(self) -> bool:
        return all(dtype.kind in REAL_KINDS for dtype in self.dtypes)

    def numbers(self, parses_text: bool = False) -> Any:
        """All the cells (n, d), or an error that names one which is no number. They may be the
        user's own array. A frame's are float32 if every column is."""
        if self.array is not None and not self.is_real:
            cells = self.array[0] if self.is_vector else self.array
            return to_real_array(cells, self.name, self.labels).reshape(self.shape)
        if self.array is not None:
            return self.array
        if self.is_real:
            types = {getattr(own, "numpy_dtype", own).type for own in self.dtypes}
            dtype = np.float32 if types == {np.float32} else np.float64
            if self.library == "pandas":
                return np.asarray(self.native.to_numpy(dtype, na_value=np.nan))
            with suppress(OverflowError):
                is_frame = self.library not in (DICTS, BY_COLUMN)
                parts = [own.to_numpy() if is_frame else own for own in self.parts()]
                return np.array(parts, dtype).reshape(self.shape[::-1]).T
        is_single = all(column.items.dtype == np.float32 for column in self.columns)
        values = np.empty(self.shape, np.float32 if is_single else np.float64, "F")
        for j, column in enumerate(self.columns):
            where = in_column(self.name, j, self.labels, self.is_vector)
            values[:, j] = column.numbers(where, parses_text)
        return values

    def saved_labels(self, known: Any = ()) -> list[int]:
        """The columns that are named as saved row labels are, but for the `known` names."""
        labels = self.labels or ()
        return sorted(map(labels.index, SAVED_LABELS.intersection(labels).difference(known)))

    def row_numbers(self) -> list[int]:
        """The columns of a table to learn from that hold saved row numbers, and are no features."""
        self.refuse_wrong_separator()
        found = []
        for j in self.saved_labels():
            column = self.columns[j]
            items = column.distinct if column.fits_floats() else []
            if len(items) == self.shape[0] and not any(item % 1 for item in items):
                found.append(j)
            elif column.first is not None:
                warn_caller(
                    f"{self.name} has a column {column.label!r}, which looks like saved row labels "
                    "and counts as a feature; drop or rename it"
                )
        return found

    def order(
        self, columns: Columns | None, width: int, other: str, may_lack: bool
    ) -> list[int] | None:
        """The position here of each column of `other`: by name if both have names, else by
        position. With `may_lack`, a name that it lacks is ABSENT, unless its names only count.
        None if the columns are the same. Saved row labels that `other` lacks are passed over."""
        if self.labels in (None, columns) and self.shape[1] == width:
            return None
        if self.shape == (0, 0):
            return [ABSENT] * width
        given = self.labels or range(self.shape[1])
        left_out = self.saved_labels(columns or ())
        kept = [j for j in range(len(given)) if j not in left_out]
        is_dict = self.library in (DICTS, BY_COLUMN)
        if columns is None and is_dict:
            columns = tuple(range(width))
            if not {given[j] for j in kept} <= set(columns):
                raise ValueError(
                    f"{self.name} goes by name, but the columns of {other} have none; give it a "
                    "frame, or pass an array here"
                )
        if columns is not None and self.labels is not None:
            self.refuse_wrong_separator(columns)
            labels = tuple(self.labels[j] for j in kept)
            may_lack &= is_dict or labels != tuple(range(len(labels)))
            order = column_order(labels, self.name, columns, other, may_lack)
            return [ABSENT if at == ABSENT else kept[at] for at in order]
        if len(kept) != width:
            raise ValueError(
                f"{self.name} has {len(kept)} columns, but {other} has {width}; "
                "pass every column, with NaN for a missing value"
            )
        return kept

    def refuse_wrong_separator(self, known: Sequence[Any] = ()) -> None:
        """A comma or a space is common in a name, so it counts only if most rows have it too,
        beside a number."""
        label = self.labels[0] if self.labels and len(self.labels) == 1 else None
        if not isinstance(label, str) or label in known:
            return
        for mark in re.findall(r"[;\t|]", label) + re.findall("[, ]", label):
            pattern = re.compile(rf"\d{re.escape(mark)}|{re.escape(mark)}-?\d")
            texts = (isinstance(x, str) and pattern.search(x) for x in self.columns[0].items)
            if mark not in ", " or 2 * sum(map(bool, texts)) > max(1, self.shape[0]):
                raise ValueError(
                    f"{self.name} has one column, {label!r:.40}, so its file seems to be separated "
                    f"by {mark!r}; read it again with that separator, and with its decimal mark. "
                    "If it is one column, rename it"
                )


def wrong_dimensions(name: str, count: int) -> ValueError:
    return ValueError(f"{name} has {count} dimensions; reshape it to two, with one sample a row")


def _types_in(part: Any) -> set[Any]:
    if isinstance(part, list):
        return set(map(type, part))
    dtype = part.dtype if hasattr(part, "dtype") else getattr(part, "type", None)
    return {object if np.ma.isMaskedArray(part) else dtype}


def _wrapped(data: Any) -> Any:
    """As a frame of narwhals, or None. A lone column of structs gives its fields."""
    nw = narwhals()
    if type(data).__name__ == "RecordBatch":
        frame = nw.from_arrow(data, backend="pyarrow")
    else:
        frame = nw.from_native(data, pass_through=True, allow_series=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    is_lone = isinstance(frame, nw.DataFrame) and frame.shape[1] == 1
    lone = frame[frame.columns[0]] if is_lone else frame
    if isinstance(lone, nw.Series) and lone.dtype == nw.Struct:
        fields = {own.name: lone.struct.field(own.name) for own in lone.dtype.fields}
        return nw.from_dict(fields, backend=lone.implementation)
    if not isinstance(frame, nw.DataFrame):
        return None
    return frame if frame.implementation.is_polars() else nw.from_native(frame.to_arrow())


def _saved_index(table: Any) -> dict[str, Any]:
    """The columns of an Arrow table that pandas made of its index. They are no columns of ours."""
    metadata = getattr(table.schema, "pandas_metadata", None) or {}
    names = metadata.get("index_columns", ())
    return {name: table[name] for name in names if name in table.column_names}
