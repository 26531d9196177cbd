"""One column of any library, as NumPy holds it without loss."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from decimal import Decimal
from importlib import import_module
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np

from .._kernels import Array, Ids, Mask
from .._runtime.extras import import_extra, narwhals
from .._runtime.lazy import lazy
from .conversion import LONG, REAL_KINDS, Where, from_objects, is_blank, is_number, is_pandas


class ColumnType(NamedTuple):
    """What a column's items do not say, and a result needs to give them back as they were."""

    library: str | None = None
    dtype: Any = None  # that library's. From a file, only pandas' name for it is known
    is_coded: bool = False  # a categorical type
    order: tuple[Any, ...] = ()  # its levels, if they are ordered
    zone: tzinfo | None = None


@dataclass(eq=False, repr=False)
class Column:
    """`items` are NumPy's numbers or times (in UTC), or objects. At a gap they mean nothing."""

    label: Hashable
    items: Array
    gaps: Mask
    type: ColumnType = field(default_factory=ColumnType)
    series: Any = None  # the library's own, if the column is as it was given
    # If its items are some of another column's, such as one of levels: that, and the rows to take.
    picks: tuple["Column", Ids] | None = None

    @classmethod
    def of(cls, label: Hashable, data: Any) -> Self:
        """From a series, an array or a sequence."""
        origin = type(data).__module__.partition(".")[0]
        if origin in ("polars", "pyarrow"):
            return cls(label, *_read_series(data, origin), data)
        if origin == "pandas" or is_pandas(data):
            series = data if is_pandas(data) else _pandas().Series(data)
            return cls(label, *_read_series(series, "pandas"), series)
        if hasattr(data, "__array__"):
            masked = np.ma.asarray(data.compute() if origin == "dask" else data)
            return cls(label, *_read_array(masked.data, np.ma.getmaskarray(masked)))
        return cls(label, *_read_array(np.fromiter(data, object, len(data))))

    @lazy
    def distinct(self) -> list[Any]:
        """The observed items, each once, as Python's objects."""
        try:
            return list(dict.fromkeys(self.objects()[~self.gaps].tolist()))
        except TypeError as error:
            message = f"column {self.label!r} holds no categories ({error}); drop it"
            raise TypeError(message) from None

    @lazy
    def made(self) -> dict[str, Any]:
        """Its series in each library, once that was made for another column's `picks`."""
        return {}

    @property
    def first(self) -> Any:
        """The first observed item, or None."""
        return None if self.gaps.all() else self.items[self.gaps.argmin()]

    def numbers(self, where: Where, parses_text: bool = False) -> Array:
        """The items as floats, with NaN for the gaps; or a TypeError that says `where`."""
        if self.items.dtype.kind in REAL_KINDS:
            return np.where(self.gaps, np.nan, self.items)
        return from_objects(self.objects(), where, parses_text)

    def fits_floats(self) -> bool:
        """Whether every item is a number that float64 gives back, if only in print."""
        kind = self.items.dtype.kind
        if kind in "bf" or (kind in "iu" and np.all(np.abs(self.items, dtype=float) < LONG)):
            return True
        return all(map(_fits_float, self.objects()[~self.gaps]))

    def objects(self) -> Array:
        """The items as Python's objects, with None for the gaps. A time that those cannot hold, as
        one with nanoseconds, is NumPy's, or pandas' if it has a zone."""
        kind, zone = self.items.dtype.kind, self.type.zone
        items = self.items.astype(object)
        if kind in "mM":
            for row in [row for row, item in enumerate(items) if type(item) is int]:
                items[row] = _boxed_time(self.items[row])
        items[self.gaps] = None
        if kind == "M" and zone:
            items[:] = [None if item is None else _in_zone(item, zone) for item in items]
        return items

    def take(self, rows: Ids) -> Self:
        """Those of its rows, in its own type."""
        picks = None if self.series is None else (self, rows)
        return type(self)(self.label, self.items[rows], self.gaps[rows], self.type, picks=picks)

    def equals(self, other: Self) -> bool:
        """Whether the other has its gaps, and items equal to its observed ones."""
        if self.items.dtype == other.items.dtype:
            ours, theirs = self.items[~self.gaps], other.items[~self.gaps]
            return bool(other.gaps[self.gaps].all()) and np.array_equal(ours, theirs)
        return bool(self.objects().tolist() == other.objects().tolist())


def zone_named(name: str | None) -> tzinfo | None:
    """UTC stands in for a zone that the tz database lacks, such as an offset."""
    try:
        return None if name is None else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return UTC


def _read_array(items: Array, gaps: Any = False) -> tuple[Array, Mask]:
    if items.dtype.kind in "mM":
        return _in_common_unit(items), gaps | np.isnat(items)
    if items.dtype.kind in REAL_KINDS:
        return items, gaps | (items != items)
    items = items.astype(object, copy=False)
    return items, gaps | np.fromiter(map(is_blank, items), bool, len(items))


def _in_common_unit(times: Array) -> Array:
    """In days, microseconds or nanoseconds: the first that holds them."""
    for unit in ["D"] * (times.dtype == "M8[D]") + ["us", "ns"]:
        cast = times.astype(f"{times.dtype.kind}8[{unit}]")
        if np.array_equal(cast.astype(times.dtype), times, equal_nan=True):
            return cast
    return np.fromiter(times, object)


def _read_series(data: Any, library: str) -> tuple[Array, Mask, ColumnType]:
    if library == "pyarrow":
        arrow = import_module("pyarrow")
        data = data if isinstance(data, arrow.ChunkedArray) else arrow.chunked_array([data])
    elif library == "pandas":
        if isinstance(data.dtype, np.dtype):
            return *_read_array(data.to_numpy()), ColumnType(library, data.dtype)
        if hasattr(data.dtype, "pyarrow_dtype"):
            items, gaps, own = _read_series(data.array.__arrow_array__(), "pyarrow")
            return items, gaps, own._replace(library=library, dtype=data.dtype)
        # narwhals takes longer to wrap a series than a short one takes to read.
        if isinstance(data.dtype, _pandas().StringDtype):
            texts = data.array.to_numpy(object).tolist()
            return *_read_texts(texts), ColumnType(library, data.dtype)
        if isinstance(data.dtype, _pandas().CategoricalDtype):
            levels, codes = data.dtype.categories.tolist(), data.array.codes
            items, gaps = _read_array(np.fromiter([*levels, None], object))
            order = tuple(levels) if data.dtype.ordered else ()
            return items[codes], gaps[codes], ColumnType(library, data.dtype, True, order)
    nw = narwhals()
    series = nw.from_native(data, series_only=True)
    dtype, shared = data.type if library == "pyarrow" else data.dtype, series.dtype
    order = tuple(getattr(shared, "categories", ()))
    if library == "pyarrow" and getattr(dtype, "ordered", False):
        order = tuple(data.combine_chunks().dictionary.to_pylist())
    zone = getattr(dtype, "tz", None) if library == "pandas" else None
    zone = zone or zone_named(getattr(shared, "time_zone", None))
    own = ColumnType(library, dtype, isinstance(shared, (nw.Categorical, nw.Enum)), order, zone)
    is_integer = shared.is_integer() and "128" not in str(shared)
    if is_integer and series.null_count():  # which would make floats of them
        return series.fill_null(0).to_numpy(), series.is_null().to_numpy(), own
    if is_integer or shared.is_float() or isinstance(shared, (nw.Datetime, nw.Date, nw.Duration)):
        return *_read_array(series.to_numpy()), own
    listed = series.to_list()
    if isinstance(shared, nw.String):
        return *_read_texts(listed), own
    return *_read_array(np.fromiter(listed, object, len(listed))), own


def _read_texts(listed: list[Any]) -> tuple[Array, Mask]:
    texts: dict[Any, Any] = {}  # equal ones share one object, which saves most of their memory
    items = np.fromiter(map(texts.setdefault, listed, listed), object, len(listed))
    blanks = set(filter(is_blank, texts))
    return items, np.fromiter(map(blanks.__contains__, listed), bool, len(listed))


def _fits_float(item: Any) -> bool:
    if isinstance(item, Decimal):
        return item in (float(item), Decimal(repr(float(item))))
    return is_number(item) and (not isinstance(item, int | np.integer) or abs(int(item)) <= LONG)


def _boxed_time(time: Any) -> Any:
    coarse = time.astype(f"{time.dtype.kind}8[us]")
    return coarse.item() if coarse == time and type(coarse.item()) is not int else time


def _in_zone(time: Any, zone: tzinfo) -> Any:
    naive = _pandas().Timestamp(time) if isinstance(time, np.datetime64) else time
    return naive.replace(tzinfo=UTC).astimezone(zone)


def _pandas() -> Any:
    return import_extra("pandas", "pandas")
