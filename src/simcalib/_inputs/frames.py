"""Makes a table of any library from columns.

A column gets its own type if that gives back each of its items, and otherwise the type that the
library infers. If no type holds them all, they stay objects, or in Arrow become text.
"""

from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from .._kernels import Array, Ids
from .._runtime.extras import import_extra
from .column import Column, zone_named
from .conversion import is_pandas

# The kinds of table that are no frames: a list of dicts, and a dict of columns. None is an array.
DICTS, BY_COLUMN = "dicts", "columns"
WHOLE_TYPES = int, np.integer, np.bool_


def new_table(
    library: str | None, data: Array | list[Column], labels: Any = None, row_labels: Any = None
) -> Any:
    """From a matrix of floats or from columns. `labels` may be pandas' own axis."""
    if library is None:
        return data if isinstance(data, np.ndarray) else _stacked(data)
    if library == "pandas":
        return _pandas_frame(data, labels, row_labels)
    if isinstance(data, np.ndarray):
        parts: list[Any] = list(np.ascontiguousarray(data.T))
    else:
        parts = [_new_column(library, column) for column in data]
    labels = [f"column_{j}" for j in range(len(parts))] if labels is None else labels
    if library == DICTS:
        rows = data.tolist() if isinstance(data, np.ndarray) else zip(*parts, strict=True)
        return [dict(zip(labels, row, strict=True)) for row in rows]
    if library == BY_COLUMN:
        return dict(zip(labels, parts, strict=True))
    module = import_module(library)
    make = module.table if library == "pyarrow" else module.DataFrame
    return make(dict(zip(map(str, labels), parts, strict=True)))


def _pandas_frame(data: Array | list[Column], labels: Any, row_labels: Any) -> Any:
    """It gets views of the axes, so that naming one of them leaves the caller's alone."""
    pandas = import_extra("pandas", "pandas")
    labels, row_labels = (x.view() if hasattr(x, "view") else x for x in (labels, row_labels))
    if isinstance(data, np.ndarray):
        return pandas.DataFrame(data, row_labels, labels, copy=False)
    frame = pandas.DataFrame({j: _new_column("pandas", own) for j, own in enumerate(data)})
    frame.index = frame.index if row_labels is None else row_labels
    frame.columns = frame.columns if labels is None else labels
    return frame


def typed_series(library: str, column: Column) -> Any:
    """A series of that frame library which gives back each item, or None if no type does."""
    make = {"pandas": _in_pandas, "polars": _in_polars, "pyarrow": _in_arrow}[library]
    for dtype in [column.type.dtype] * (column.type.library == library) + [None]:
        with suppress(Exception):  # each library has errors of its own for an item that is unfit
            made = make(column, dtype)
            if column.equals(Column.of(column.label, made)):
                return made
    return None


def _new_column(library: str, column: Column) -> Any:
    if library in (DICTS, BY_COLUMN):
        return (column.items if column.items.dtype.kind == "f" else column.objects()).tolist()
    if column.series is not None and column.type.library == library:
        return _unlabelled(column.series) if library == "pandas" else column.series
    if library == "pandas" and (numbers := _numpy_numbers(column)) is not None:
        return numbers
    if column.picks is not None:
        return _picked(library, *column.picks)
    if (made := typed_series(library, column)) is not None:
        return made
    module, items = import_module(library), column.objects().tolist()
    if library == "pyarrow":
        return module.array([None if item is None else str(item) for item in items])
    return module.Series(items, dtype=module.Object if library == "polars" else object)


def _picked(library: str, levels: Column, positions: Ids) -> Any:
    """Finding and checking a type takes far longer than taking rows, so it is done once."""
    if (made := levels.made.get(library)) is None:
        made = _new_column(library, levels)
        made = levels.made[library] = _unlabelled(made) if is_pandas(made) else made
    if library == "pyarrow":
        return made.take(positions)
    return made[positions].reset_index(drop=True) if is_pandas(made) else made[positions]


def _unlabelled(series: Any) -> Any:
    """For a new frame of pandas, which would infer another type for a bare array of objects."""
    return series.reset_index(drop=True) if series.dtype == object else series.array


def _numpy_numbers(column: Column) -> Array | None:
    """Its numbers, if it has no type in pandas but theirs."""
    items, own = column.items, column.type
    dtype = own.dtype if own.library == "pandas" else None
    if items.dtype.kind == "f" or (items.dtype.kind in "iu" and not column.gaps.any()):
        is_own = dtype is None or dtype is items.dtype or str(dtype) == items.dtype.name
        if is_own:
            return np.asarray(_values(column)) if column.gaps.any() else items
    return None


def _stacked(columns: list[Column]) -> Array:
    """Of floats if those hold every item, and otherwise of objects."""
    if all(column.fits_floats() for column in columns):
        return np.column_stack([column.numbers(str) for column in columns]).astype(np.float64)
    return np.column_stack([np.fromiter(_new_column(DICTS, own), object) for own in columns])


def _values(column: Column) -> Any:
    """An array if that can show the gaps, and else a list."""
    items, kind = column.items, column.items.dtype.kind
    if kind == "f" or (kind in "mM" and items.dtype != "M8[D]"):
        return np.where(column.gaps, items.dtype.type("nan" if kind == "f" else "NaT"), items)
    return items if kind in "biu" and not column.gaps.any() else column.objects().tolist()


def _levels(column: Column, known: Any) -> list[Any]:
    return list(dict.fromkeys([*known, *column.distinct]))


def _zone_name(column: Column) -> str:
    """One that polars and Arrow know."""
    return str(zone_named(str(column.type.zone)))


def _in_pandas(column: Column, dtype: Any) -> Any:
    pandas, values, own = import_module("pandas"), _values(column), column.type
    dtype = None if dtype is None else pandas.api.types.pandas_dtype(dtype)
    if hasattr(dtype, "pyarrow_dtype"):
        made = _in_arrow(column, dtype.pyarrow_dtype)
        return pandas.Series(pandas.arrays.ArrowExtensionArray(made))
    if own.is_coded:
        declared = getattr(dtype, "categories", None)
        known = list(own.order if declared is None else declared)
        if (levels := _levels(column, known)) != known or declared is None:
            dtype = pandas.CategoricalDtype(levels if known else None, bool(own.order))
    elif own.zone and isinstance(values, np.ndarray):
        values = pandas.DatetimeIndex(values, tz="UTC").tz_convert(own.zone)
    elif dtype is None and column.gaps.any() and isinstance(column.first, WHOLE_TYPES):
        values = pandas.array(values)  # of a nullable type, where a Series would take floats
    return pandas.Series(values, dtype=dtype)


def _in_polars(column: Column, dtype: Any) -> Any:
    polars, values, own = import_module("polars"), _values(column), column.type
    if own.is_coded and isinstance(column.first, str):
        plain = polars.Categorical if dtype is None else dtype
        dtype = polars.Enum(_levels(column, own.order)) if own.order else plain
    if isinstance(values, list):
        return polars.Series(values, dtype=dtype)
    made = polars.Series(values, nan_to_null=True)
    if own.zone:
        made = made.dt.replace_time_zone("UTC").dt.convert_time_zone(_zone_name(column))
    return made if dtype is None else made.cast(dtype)


def _in_arrow(column: Column, dtype: Any) -> Any:
    arrow, values, own = import_module("pyarrow"), _values(column), column.type
    if own.is_coded:
        levels = {level: at for at, level in enumerate(_levels(column, own.order))}
        positions = list(map(levels.get, column.objects()))
        codes = arrow.array(positions, getattr(dtype, "index_type", "int32"))
        known = arrow.array(levels, getattr(dtype, "value_type", None))
        return arrow.DictionaryArray.from_arrays(codes, known, ordered=bool(own.order))
    if isinstance(values, list):
        return arrow.array(values, dtype)
    made = arrow.array(values, from_pandas=True)
    if own.zone:
        made = made.cast(arrow.timestamp(made.type.unit, _zone_name(column)))
    return made if dtype is None else made.cast(dtype)
