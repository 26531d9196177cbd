"""The stored rows as the user gave them: for `Index.rows`, and for a refit of records."""

from typing import Any

import numpy as np

from .._inputs.fields import DAY, NUMBER, SECOND, TIME_TYPES, Field
from .._inputs.frames import new_frame
from .._inputs.labelled import DICTS
from .._inputs.records import BY_COLUMN, Schema
from .._inputs.table import Table
from .._kernels import Floats, Ids
from .._metrics.mixed import Mixed
from .._model.columns.records import RecordTable, coding_of
from .._runtime.blocks import row_blocks
from .._stores.originals import given_rows, original_table
from .snapshot import Snapshot

# A schema, and the codes of some records in it.
Coded = tuple[Schema, Floats]


def schema_of(snapshot: Snapshot) -> Schema:
    if isinstance(snapshot.metric, Mixed):
        return snapshot.metric.schema
    labels = snapshot.columns or range(snapshot.store.shape[1])
    return Schema(tuple(Field(label, NUMBER) for label in labels))


def stored_codes(snapshot: Snapshot, slots: Ids, keeps_fills: bool = False) -> Floats:
    """One for each of the user's columns."""
    store, metric, coding = snapshot.store, snapshot.metric, snapshot.coding
    codes = np.empty((len(slots), coding.n_columns))
    for rows in row_blocks(len(slots), 4 * coding.width):
        codes[rows] = coding.decode(given_rows(store, metric, slots[rows], keeps_fills))
    if not isinstance(metric, Mixed):
        return codes
    centres = coding.numbers(metric.restore_units(np.zeros((1, coding.width))))[0]
    for field, own, centre in zip(metric.schema.fields, codes.T, centres, strict=True):
        if field.kind in TIME_TYPES:
            errors = 4 * np.finfo(store.dtype).eps * np.abs(own - centre) + 0.5
            for step in 1, SECOND, DAY:
                near = np.rint(own / step) * step
                np.copyto(own, near, where=np.abs(near - own) <= errors)
        elif field.levels:
            own[:] = field.rounded(own)
    return codes


def rows_of(snapshot: Snapshot, slots: Ids, is_filled: bool) -> Any:
    store, library = snapshot.store, snapshot.library
    if is_filled:
        snapshot.learned("filled=True")
    if not store.is_dense:
        return original_table(store, snapshot.metric, slots).values.astype(store.dtype)
    codes, schema, labels = stored_codes(snapshot, slots), schema_of(snapshot), None
    if is_filled:
        fills = stored_codes(snapshot, slots, True)
        for j, field in enumerate(schema.fields):
            np.copyto(codes[:, j], field.rounded(fills[:, j]), where=np.isnan(codes[:, j]))
    if library == "pandas":
        _, firsts, positions = np.unique(store.ranks_of(slots), True, True)
        labels = snapshot.row_labels(slots[firsts])[positions]
    if snapshot.metric.has_records or library in (DICTS, BY_COLUMN):
        return schema.dress(dict(enumerate(schema.decode(codes))), library, labels)
    values = codes.astype(store.dtype)
    return values if library is None else new_frame(library, values, list(schema.labels), labels)


def widened_schema(table: Table) -> Coded | None:
    """For records to be written, if the index has no codes for some of their entries."""
    if not isinstance(table, RecordTable) or table.records is None:
        return None
    schema = table.schema.widened(table.records)
    return None if schema is table.schema else (schema, schema.encode(table.records))


def stored_records(snapshot: Snapshot, wider: Coded | None = None) -> RecordTable:
    """The live rows. If a wider schema is given, its codes are those of the last slots."""
    store, schema, live = snapshot.store, schema_of(snapshot), snapshot.store.live()
    codes = stored_codes(snapshot, live)
    keys = store.notes_of(live, "keys").get("keys")
    if wider is not None:
        codes = wider[0].recoded(codes, schema)
        schema, codes[np.argsort(live)[-len(wider[1]) :]], keys = *wider, None
    table = RecordTable.of("the index", codes, schema, coding_of(schema))
    table.known_keys, table.least_eps = keys, store.eps
    return table
