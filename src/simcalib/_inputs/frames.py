"""Frames of any library, through narwhals, which is imported with the first of them.

pandas has code of its own only for what narwhals lacks: row labels, column labels that repeat or
are not text, and reading a block of columns at once.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Array
from .._runtime.extras import import_extra
from .._runtime.lazy import lazy
from .columns import Columns
from .conversion import REAL_KINDS, from_objects, in_column

NO_FRAMES = np.ndarray, list, tuple, range, dict, str, int, float, type(None)


def narwhals() -> Any:
    import narwhals.stable.v2

    return narwhals.stable.v2


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, (pandas.DataFrame, pandas.Series))


def float_type(pandas_types: Iterable[Any]) -> type:
    """float32 if they all are, whether plain, nullable or Arrow-backed."""
    is_single = all(getattr(own, "numpy_dtype", own.type) == np.float32 for own in pandas_types)
    return np.float32 if is_single else np.float64


class ColumnType(NamedTuple):
    shared: Any  # as narwhals names it
    in_pandas: Any  # if the column was pandas'. From a file, only its name is known
    order: tuple[Any, ...] = ()  # the levels of an ordered category
    in_polars: Any = None  # a Categorical of polars, which names its categories

    @property
    def is_coded(self) -> bool:
        if self.shared is None:
            return bool(self.in_pandas == "category")
        return self.shared in (narwhals().Categorical, narwhals().Enum)


class Frame:
    """Its columns go by position."""

    def __init__(self, native: Any, wrapped: Any = None) -> None:
        self.native, self._given = native if wrapped is None else wrapped.to_native(), wrapped
        self.is_pandas = wrapped is None
        self.labels = (native if self.is_pandas else wrapped).columns  # as the library has them
        self.columns: Columns = tuple(self.labels.tolist() if self.is_pandas else self.labels)
        self.row_labels = native.index if self.is_pandas else None
        self.library: str = "pandas" if self.is_pandas else wrapped.implementation.value

    @classmethod
    def of(cls, data: Any) -> Self | None:
        if isinstance(data, (cls, *NO_FRAMES)):
            return data if isinstance(data, cls) else None
        if type(data).__module__.startswith("dask.dataframe"):
            data = data.compute()
        if is_pandas(data):
            return cls(data) if data.ndim == 2 else None
        nw = narwhals()
        if type(data).__name__ == "RecordBatch":
            wrapped = nw.from_arrow(data, backend="pyarrow")
        else:
            wrapped = nw.from_native(data, pass_through=True, allow_series=True)
        wrapped = wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped
        if (fields := _unnested(wrapped)) is not None:
            return cls(data, fields)
        if not isinstance(wrapped, nw.DataFrame):
            return None
        if wrapped.implementation.is_pyarrow():
            labels = (wrapped.to_native().schema.pandas_metadata or {}).get("index_columns", ())
            wrapped = wrapped.drop([own for own in labels if own in wrapped.columns])
        return cls(data, wrapped)

    @property
    def is_plain(self) -> bool:
        """Whether pandas' types alone show that every column is of numbers."""
        return self.is_pandas and all(dtype.kind in "iuf" for dtype in set(self.native.dtypes))

    @lazy
    def series(self) -> list[Any]:
        if not self.is_pandas:
            return list(self._given.iter_columns())
        return [narwhals().from_native(own, series_only=True) for _, own in self.native.items()]

    def type_of(self, j: int) -> ColumnType:
        own, nw = self.series[j], narwhals()
        native, order = own.to_native(), ()
        if own.dtype == nw.Enum:
            order = tuple(own.dtype.categories)
        elif self.library == "pyarrow" and getattr(native.type, "ordered", False):
            order = tuple(native.combine_chunks().dictionary.to_pylist())
        shared = nw.Enum(order) if own.dtype == nw.Enum else own.dtype
        is_named = self.library == "polars" and own.dtype == nw.Categorical
        in_pandas = native.dtype if self.is_pandas else None
        return ColumnType(shared, in_pandas, order, native.dtype if is_named else None)

    def numbers(self, name: str, parses_text: bool = False) -> Array:
        """float32 if every column is. The types are read first, as NumPy would count a date."""
        if self.is_pandas:
            dtypes = set(self.native.dtypes)
            if all(dtype.kind in REAL_KINDS for dtype in dtypes):
                return np.asarray(self.native.to_numpy(float_type(dtypes), na_value=np.nan))
        is_single = all(own.dtype == narwhals().Float32 for own in self.series)
        shape = len(self.native), len(self.columns)
        values = np.empty(shape, np.float32 if is_single else np.float64, "F")
        for j in range(len(self.columns)):
            values[:, j] = self._numbers_of(j, name, parses_text)
        return values

    def _numbers_of(self, j: int, name: str, parses_text: bool) -> Any:
        own = self.series[j]
        if own.dtype.is_float() or (own.dtype.is_integer() and "128" not in str(own.dtype)):
            return own.to_numpy()
        items = np.fromiter(own.to_list(), object)
        return from_objects(items, in_column(name, j, self.columns), parses_text)

    def replacing(self, columns: Mapping[int, Array]) -> Any:
        """The library's own frame."""
        if self.is_pandas:
            changed = self.native.copy(deep=False)
            for j, values in columns.items():
                changed.isetitem(j, values)
            return changed
        new = narwhals().new_series
        made = [new(self.labels[j], own, backend=self.library) for j, own in columns.items()]
        return self._given.with_columns(made).to_native()


def _unnested(wrapped: Any) -> Any:
    """The fields of a lone column of structs, as a frame; or None."""
    nw = narwhals()
    if isinstance(wrapped, nw.DataFrame):
        if len(wrapped.columns) != 1:
            return None
        wrapped = wrapped[wrapped.columns[0]]
    if not isinstance(wrapped, nw.Series) or wrapped.dtype != nw.Struct:
        return None
    fields = {own.name: wrapped.struct.field(own.name) for own in wrapped.dtype.fields}
    return nw.from_dict(fields, backend=wrapped.implementation)


def new_frame(
    library: str,
    values: Array,
    labels: Any,
    row_labels: Any = None,
    typed: Mapping[int, tuple[list[Any], ColumnType | None]] | None = None,
) -> Any:
    """`typed` has the items of the columns that are not to be floats."""
    if library == "pandas":
        pandas = import_extra("pandas", "pandas")
        frame = pandas.DataFrame(values, row_labels, labels, copy=False)
        for j, (items, kind) in (typed or {}).items():
            frame.isetitem(j, pandas.Series(items, frame.index, _pandas_type(items, kind)))
        return frame
    nw, labels = narwhals(), labels or [f"column_{j}" for j in range(values.shape[1])]
    columns = dict(zip(labels, np.ascontiguousarray(values.T), strict=True))
    made = [_new_series(library, labels[j], *own) for j, own in (typed or {}).items()]
    return nw.from_dict(columns, backend=library).with_columns(made).to_native()


def _pandas_type(items: Sequence[Any], kind: ColumnType | None) -> Any:
    """The column's own, widened for a new level, a gap or a fraction."""
    import pandas

    if kind is None:
        return None
    if kind.is_coded:
        known = getattr(kind.in_pandas, "categories", kind.order or None)
        if known is None:
            return "category"
        if more := set(items).difference(known, [None]):
            known = [*known, *sorted(more, key=items.index)]
        return pandas.CategoricalDtype(known, bool(kind.order))
    if kind.in_pandas is None:
        return None
    dtype = pandas.api.types.pandas_dtype(kind.in_pandas)
    if dtype.kind in "biuf" and not _fits(items, dtype):
        return None
    if isinstance(dtype, np.dtype) and dtype.kind in "biu" and None in items:
        return "boolean" if dtype.kind == "b" else "Int64"
    return dtype


def _fits(items: Sequence[Any], dtype: Any) -> bool:
    """Whether that type of number holds them."""
    known = [item for item in items if item is not None]
    if dtype.kind == "f":
        return not any(isinstance(item, str) for item in known)
    if not set(map(type, known)) <= {bool if dtype.kind == "b" else int}:
        return False
    limits = np.iinfo(f"{dtype.kind.replace('b', 'u')}{dtype.itemsize}")
    return bool(limits.min <= min(known, default=0) and max(known, default=0) <= limits.max)


def _new_series(library: str, label: str, items: list[Any], kind: ColumnType | None) -> Any:
    nw = narwhals()
    if kind and kind.order and library == "pyarrow":  # narwhals has no ordered type for Arrow
        import pyarrow

        levels = {level: at for at, level in enumerate(dict.fromkeys([*kind.order, *items]))}
        codes = pyarrow.array([None if item is None else levels[item] for item in items], "int32")
        known = [level for level in levels if level is not None]
        coded = pyarrow.DictionaryArray.from_arrays(codes, known, ordered=True)
        return nw.from_native(pyarrow.chunked_array([coded]), series_only=True).alias(label)
    if kind and kind.in_polars is not None and library == "polars":
        texts = nw.new_series(label, items, nw.String, backend=library).to_native()
        return nw.from_native(texts.cast(kind.in_polars), series_only=True)
    return nw.new_series(label, items, _shared_type(items, kind), backend=library)


def _shared_type(items: Sequence[Any], kind: ColumnType | None) -> Any:
    """None leaves it to the items. narwhals has categories only of text."""
    nw, known = narwhals(), [item for item in items if item is not None]
    if kind is None or kind.shared in (None, nw.Object, nw.Unknown):
        return None
    if kind.is_coded and not set(map(type, known)) <= {str}:
        return None
    if kind.shared == nw.Enum:
        return nw.Enum(list(dict.fromkeys([*kind.order, *known])))
    if kind.shared.is_integer():
        return kind.shared if _fits(known, np.dtype(str(kind.shared).lower())) else None
    is_decimal = kind.shared == nw.Decimal
    return (
        None
        if is_decimal or (kind.shared == nw.Boolean and not _fits(known, np.dtype(bool)))
        else kind.shared
    )
