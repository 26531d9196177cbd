"""Results in the kind of table that was given. A filled one is that table with its gaps replaced,
so an observed cell never passes through a float."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from .._kernels import Array, Floats, Mask
from .._runtime.extras import import_extra, narwhals
from .column import Column, ColumnType
from .columns import ABSENT
from .conversion import LONG, is_number
from .fields import DURATION, TIME_TYPES, Field
from .frames import BY_COLUMN, DICTS, new_table
from .source import NO_FRAMES, Source
from .table import SparseTable, Table


def filled_table(table: Table, fills: Array, library: str | None) -> Any:
    """The table as it was given, in that library, with these codes (n, features) in its gaps."""
    layout = table.layout()
    if _floats_serve(table, layout, library):
        places: Any = slice(None) if table.order is None else [j for j, _ in layout]
        fills = fills[:, places].astype(table.float_dtype, copy=False)
        result = like(table, fills, library, table.labels(layout))
        if library is None or table.source.array is not None or _is_float(table):
            return result
        is_whole = ~np.isnan(table.block(slice(None)).sum(axis=0))[places]
        whole = {place: at for place, (_, at) in enumerate(layout) if is_whole[place] and at >= 0}
        return _with_own_columns(result, table.source, whole)
    result = like(table, filled_columns(table, fills), library, table.labels(layout))
    if library == BY_COLUMN and table.is_numeric:
        return {label: np.array(items) for label, items in result.items()}
    if library is None and result.dtype == float and table.float_dtype == np.float32:
        single = result.astype(np.float32)
        return single if np.array_equal(single, result, equal_nan=True) else result
    return result


def _is_float(table: Table) -> bool:
    return bool(table.source.dtypes == {table.float_dtype})


def _floats_serve(table: Table, layout: list[tuple[int, int]], library: str | None) -> bool:
    """Whether one matrix holds every cell, which is far quicker than a column at a time."""
    source = table.source
    if not table.is_numeric or len(layout) > table.n_columns:
        return False
    if _is_float(table):
        return True
    if source.array is None and not (source.is_real and library in (None, source.library)):
        return False
    values = table.values.data if isinstance(table, SparseTable) else table.values
    low, high = (float(end.reduce(values, None, initial=0)) for end in (np.fmin, np.fmax))
    return max(-low, high) < LONG


def _with_own_columns(result: Any, source: Source, whole: dict[int, int]) -> Any:
    """With the source's columns, in their own types, at these places of the result."""
    given, labels = source.native, [(source.labels or ())[at] for at in whole.values()]
    if source.library == "pandas":
        d, both = result.shape[1], import_extra("pandas", "pandas").concat([result, given], axis=1)
        places = [d + whole[j] if j in whole else j for j in range(d)]
        return both.iloc[:, places].set_axis(result.columns, axis=1)
    if source.library == BY_COLUMN:
        return result | {label: np.array(given[label]) for label in labels}
    if source.library == DICTS:
        for row, own in [(result, given)] if source.is_vector else zip(result, given, strict=True):
            row.update((label, own[label]) for label in labels)
        return result
    ours, theirs = map(narwhals().from_native, (result, given))
    return ours.with_columns(*map(theirs.get_column, labels)).to_native()


def filled_columns(table: Table, fills: Array) -> list[Column]:
    """The columns of `filled_table`, in the order of `Table.layout`."""
    fills = fills.astype(table.float_dtype, copy=False)
    columns, fields, hidden = [], table.fields(), table.hidden(slice(None))
    for j, at in table.layout():
        if at == ABSENT:
            column = Column.of(fields[j].label, np.full(table.n_rows, np.nan, table.float_dtype))
        else:
            column = table.source.columns[at]
        if j != ABSENT:
            column = patched(column, fields[j], fills[:, j], column.gaps | hidden[:, j])
        elif column.items.dtype == object:  # blank text that is ignored stays as it is
            is_text = np.fromiter((isinstance(item, str) for item in column.items), bool)
            column = replace(column, gaps=column.gaps & ~is_text)
        columns.append(column)
    return columns


def patched(column: Column, field: Field, fills: Array, gaps: Mask) -> Column:
    """The column with the fills that are not NaN in these gaps. Without any, it is itself.
    Numbers become floats like the fills, if those hold them."""
    if not (gaps := gaps & ~np.isnan(fills)).any():
        return column
    fills, items, own = np.where(gaps, field.rounded(fills), np.nan), column.items, column.type
    new: Array
    if field.levels or field.kind in TIME_TYPES:
        decoded = field.decode(fills)
        is_alike = items.dtype.kind == decoded.items.dtype.kind != "O"
        is_alike &= bool(own.zone) == bool(field.type.zone)
        if column.first is None and not (own.is_coded or is_alike):
            return decoded  # a column of nothing but gaps has whatever type its reader guessed
        new = decoded.items
        if new.dtype.kind != items.dtype.kind:
            new, items = decoded.objects(), column.objects()
        if field.kind in TIME_TYPES and isinstance(column.first, str):
            new = new.astype(str).astype(object)
    elif not (column.first is None or is_number(column.first)):
        return column  # it was empty in fitting, and 0 is no value of its kind
    elif isinstance(column.first, Decimal) or (column.first is None and field.form == "decimal"):
        new = np.array(list(map(field.decimal, np.nan_to_num(fills).tolist())), object)
        items = column.objects()
    elif not column.fits_floats():
        new, items = _whole_fills(fills, items[~column.gaps].tolist()), column.objects()
    else:
        new, items, own = fills, column.numbers(str).astype(fills.dtype), ColumnType()
    return Column(column.label, np.where(gaps, new, items), column.gaps & ~gaps, own)


def _whole_fills(fills: Floats, entries: list[Any]) -> Array:
    """For long integers: rounded, and within a type of 64 bits that holds the entries."""
    whole = np.array(list(map(round, np.nan_to_num(fills).tolist())), object)
    for ends in map(np.iinfo, (np.int64, np.uint64)):
        if ends.min <= min(entries) and max(entries) <= ends.max:
            return whole.clip(ends.min, ends.max)
    return whole


def deviations_table(table: Table, deviations: Array, library: str | None) -> Any:
    """As `filled_table`, for the deviations (n, features) of the fills. They are 0 where a cell was
    observed, NaN for a level or an ignored gap, and outside arrays a duration for a time."""
    if table.is_numeric and table.order is None:
        return like(table, deviations.astype(table.float_dtype), library, table.labels())
    fields, layout = table.fields(), table.layout()
    deviations = np.where([bool(field.levels) for field in fields], np.nan, deviations)
    deviations = np.where(np.isnan(table.block(slice(None))), deviations, 0)
    values, spans = np.zeros((table.n_rows, len(layout)), table.float_dtype), {}
    for place, (j, at) in enumerate(layout):
        if j == ABSENT:
            column = table.source.columns[at]
            own, is_time = np.where(column.gaps, np.nan, 0), column.items.dtype.kind in "mM"
        else:
            own, is_time = deviations[:, j], fields[j].kind in TIME_TYPES
        values[:, place] = own
        if is_time and library is not None:
            span = Field(place, DURATION, step=1 if j == ABSENT else min(fields[j].step, 1))
            spans[place] = span.decode(span.rounded(own))
    columns = (spans.get(place) or Column.of(place, own) for place, own in enumerate(values.T))
    return like(table, list(columns) if spans else values, library, table.labels(layout))


def like(table: Table, data: Any, library: str | None, labels: Any) -> Any:
    """A matrix or columns, with a row for each of the table's: as 1-D as that was."""
    source = table.source
    if not table.is_vector:
        return new_table(library, data, labels, source.row_labels)
    if library == DICTS:
        return new_table(DICTS, data, labels)[0]
    row = new_table(None, data)[0]
    if library == "pandas":
        pandas = import_extra("pandas", "pandas")
        return pandas.Series(row, labels, name=source.row_labels[0], copy=False)
    if isinstance(source.native, NO_FRAMES):
        return row
    series = narwhals().from_native(source.native, series_only=True, pass_through=True)
    if series is source.native:
        return row
    return narwhals().new_series(series.name, row, backend=series.implementation).to_native()


def like_rows(table: Table, result: Array, labels: Any) -> Any:
    """A matrix with a row for each of the table's: pandas' for pandas, and otherwise an array."""
    if table.row_labels is None:
        return result[0] if table.is_vector else result
    return like(table, result, "pandas", labels)


def like_columns(table: Table, result: Array) -> Any:
    """A square or a vector of the table's columns, in its kind."""
    labels, library = table.labels(), table.source.library
    if result.ndim == 1 and library == "pandas":
        return import_extra("pandas", "pandas").Series(result, labels, copy=False)
    return result if library is None else new_table(library, np.atleast_2d(result), labels, labels)


def pair_result(result: Any, left: Table, right: Table, is_labelled: bool = True) -> Any:
    """A matrix of the rows of `left` by those of `right`, as 1-D and as labelled as they were."""
    axes = 0 if left.is_vector else slice(None), 0 if right.is_vector else slice(None)
    if not is_labelled or (left.row_labels is None and right.row_labels is None):
        return result[axes] if left.is_vector or right.is_vector else result
    return new_table("pandas", result, right.row_labels, left.row_labels).iloc[axes]
