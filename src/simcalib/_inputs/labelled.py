"""Any dense argument as numbers and labels, and the way back to its kind."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, Floats
from .._runtime.diagnostics import warn_caller
from .columns import Columns
from .conversion import PLAIN_TYPES, ROW_TYPES, element, from_objects, to_real_array
from .frames import NO_FRAMES, Frame, float_type, is_pandas, narwhals, new_frame

# What the readers of CSV and Parquet call the row labels that pandas wrote.
SAVED_LABELS = re.compile(r"Unnamed: 0|__index_level_\d+__|")
SEPARATORS = re.compile(r"[;\t|]")
# From a matrix and its columns' labels.
Dress = Callable[[Array, Any], Any]
# In place of a frame library's name.
DICTS = "dicts"


class Labelled(NamedTuple):
    values: Array
    columns: Columns | None = None
    row_labels: Any = None  # these two are pandas'
    axis: Any = None
    dress: Dress | None = None  # of any other kind that has a form of its own
    is_unordered: bool = False
    library: str | None = None


def read_labelled(data: Any, name: str) -> Labelled:
    if isinstance(data, Mapping):
        if not any(map(is_pandas, data.values())):
            return _of_mapping(data, name)
        import pandas

        data = pandas.DataFrame(data)  # aligns the columns' labels
    if isinstance(data, list | tuple) and data:
        if all(isinstance(row, Mapping) for row in data):
            return _of_records(data, name)
        if all(map(is_pandas, data)):
            import pandas

            data = pandas.DataFrame(list(data))  # aligns the rows' labels
    if frame := Frame.of(data):
        return of_frame(frame, name)
    if is_pandas(data):
        return _of_pandas_series(data, name)
    values = to_real_array(data, name)
    if hasattr(data, "columns") or hasattr(data, "column_names"):  # a frame that narwhals lacks
        return Labelled(values, tuple(getattr(data, "column_names", None) or data.columns))
    if values.ndim == 1 and not isinstance(data, NO_FRAMES):
        series = narwhals().from_native(data, series_only=True, pass_through=True)
        if series is not data:
            new = partial(narwhals().new_series, series.name, backend=series.implementation)
            return Labelled(values, dress=lambda rows, _: new(rows[0]).to_native())
    return Labelled(values)


def of_frame(frame: Frame, name: str, parses_text: bool = False) -> Labelled:
    if len(frame.columns) == 1 and _holds_rows(frame.series[0]):
        return Labelled(to_real_array(frame.series[0].to_native(), name), None, frame.row_labels)
    warn_of_separator(frame.columns, name)
    values = frame.numbers(name, parses_text)
    for j in {0, len(frame.columns) - 1} if len(values) > 1 and frame.columns else ():
        if not np.isnan(values[:, j]).all():
            warn_of_saved_labels(frame.columns[j], name)
    if frame.is_pandas:
        return Labelled(values, frame.columns, frame.row_labels, frame.labels, library="pandas")
    dress = partial(new_frame, frame.library)
    return Labelled(values, frame.columns, dress=dress, library=frame.library)


def warn_of_saved_labels(label: Any, name: str) -> None:
    if SAVED_LABELS.fullmatch(str(label)):
        warn_caller(
            f"{name} has a column {label!r}, which looks like saved row labels and counts as a "
            "feature; drop or rename it",
            UserWarning,
        )


def warn_of_separator(columns: Columns, name: str) -> None:
    label = columns[0] if len(columns) == 1 else None
    if isinstance(label, str) and (found := SEPARATORS.search(label)):
        warn_caller(
            f"{name} has one column, {label!r:.40}, so its file seems to be separated by "
            f"{found[0]!r}; read it again with that separator, and with its decimal mark",
            UserWarning,
        )


def _holds_rows(series: Any) -> bool:
    nw = narwhals()
    if series.dtype in (nw.Object, nw.String):  # narwhals judges objects by the first few
        return any(isinstance(item, ROW_TYPES) for item in series.to_list())
    return series.dtype in (nw.List, nw.Array)


def _of_pandas_series(data: Any, name: str) -> Labelled:
    """One row, or a column of rows."""
    columns = tuple(data.index.tolist())
    values = to_real_array(data, name, columns)
    if values.ndim > 1:
        return Labelled(values, None, data.index)
    values = values.astype(float_type([data.dtype]), copy=False)
    return Labelled(values, columns, [data.name], data.index)


def _of_mapping(data: Mapping[Any, Any], name: str) -> Labelled:
    """One row, or whole columns."""
    columns, items = tuple(data), np.fromiter(data.values(), object, len(data))
    if not any(map(np.ndim, items)):
        values = from_objects(items, partial(element, name, columns=columns))
        return Labelled(values, columns, dress=_record, is_unordered=True)
    parts = [to_real_array(item, f"{name}[{label!r}]") for label, item in data.items()]
    for label, part in zip(columns, parts, strict=True):
        if part.ndim != 1 or part.shape != parts[0].shape:
            raise ValueError(
                f"{name}[{label!r}] has shape {part.shape}; give every name one number, or every "
                "name a column of the same length"
            )
    values = np.column_stack(parts)
    return Labelled(values, columns, dress=_by_column, is_unordered=True, library=DICTS)


def _of_records(rows: Any, name: str) -> Labelled:
    columns = tuple({label: None for row in rows for label in row})
    items = np.fromiter((row.get(label) for row in rows for label in columns), object)
    where = partial(element, name, columns=columns)
    values = from_objects(items.reshape(len(rows), len(columns)), where)
    return Labelled(values, columns, dress=_records, is_unordered=True, library=DICTS)


def _by_column(rows: Array, labels: Any) -> dict[Any, Array]:
    return dict(zip(labels, rows.T, strict=True))


def _record(rows: Array, labels: Any) -> dict[Any, float]:
    return _records(rows, labels)[0]


def _records(rows: Array, labels: Any) -> list[dict[Any, float]]:
    return [dict(zip(labels, row, strict=True)) for row in rows.tolist()]


def lone_row(data: Any, columns: Columns | None) -> Floats | None:
    """One query with names as a plain array in the order of `columns`, at a fraction of the cost
    of a `Table`. None if it is anything else, or calls for an error."""
    if columns is None or (found := _lone_items(data)) is None:
        return None
    names, items, n_axes = found
    if not set(map(type, items)) <= PLAIN_TYPES:
        return None
    if tuple(names) != columns:
        blank, given = dict.fromkeys(columns), dict(zip(names, items, strict=True))
        items = (blank | given).values()
        if not (len(items) == len(blank) == len(columns) and len(given) == len(names)):
            return None
        if len(given) < len(blank) and 0 in given:  # perhaps no names, but positions
            return None
    try:
        return np.array(list(items), np.float64, ndmin=n_axes)
    except OverflowError:
        return None


def _lone_items(data: Any) -> tuple[Any, Any, int] | None:
    """Its names, its items as Python objects, and its number of axes."""
    if type(data) is dict:
        return data, data.values(), 1
    is_one_row = not hasattr(data, "dask") and getattr(data, "shape", ())[:1] == (1,)
    if is_pandas(data):
        if (is_one_row or data.ndim == 1) and (values := data.to_numpy()).dtype.kind not in "mM":
            return data.axes[-1].tolist(), values.ravel().tolist(), data.ndim
    elif is_one_row and hasattr(data, "column_names"):  # narwhals takes twice as long over Arrow
        return data.column_names, [column[0].as_py() for column in data.columns], 2
    elif is_one_row and not isinstance(data, np.ndarray):
        frame = narwhals().from_native(data, eager_only=True, pass_through=True)
        if frame is not data:
            return frame.columns, frame.rows()[0], 2
    return None
