"""The stored rows as the user gave them, for `Index.rows` and for a refit.

A store's coordinates are scaled and rounded. So it also keeps, as its notes "codes" and "residues",
each cell of a record; and of a table of numbers, any long integers and saved row numbers.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._estimators.candidates import Candidates
from .._inputs.column import Column
from .._inputs.columns import ABSENT
from .._inputs.conversion import LONG
from .._inputs.fields import IGNORED, NUMBER, Field
from .._inputs.frames import BY_COLUMN, DICTS, new_table, typed_series
from .._inputs.results import patched
from .._inputs.schema import Schema
from .._inputs.table import Table
from .._kernels import Array, Floats, Ids
from .._metrics.mixed import RecordTable, check_levels, coding_of
from .._runtime.blocks import FULL_BLOCK, row_blocks
from .._stores.originals import given_rows, original_table
from .snapshot import Snapshot

# An integer is long if the index's type would round it by more than this.
SAFE_ROUNDING = 1e-3


def first_schema(candidates: Candidates) -> Schema | None:
    """That of a new index, or None if its columns are numbers without names."""
    table = candidates.table
    if table.schema is not None or table.columns is None:
        return table.schema
    source, is_long = table.source, np.zeros(table.n_columns, bool)
    if not candidates.is_raw_cosine:  # which keeps only directions
        moments = candidates.survey.moments
        sizes = np.fmax(-moments.lows, moments.highs)
        is_long = sizes * np.finfo(candidates.dtype).eps > SAFE_ROUNDING
    fields = list(map(Field, source.labels))
    for j, at in table.layout():
        if j == ABSENT or (is_long[j] and isinstance(source.columns[at].first, int | np.integer)):
            kind, column = IGNORED if j == ABSENT else NUMBER, source.columns[at]
            fields[at] = Field(column.label, kind, (), column.type, "integer")
    return Schema(tuple(fields), DICTS if source.library == BY_COLUMN else source.library)


def schema_of(snapshot: Snapshot) -> Schema:
    return snapshot.schema or Schema(tuple(map(Field, range(snapshot.store.shape[1]))))


def widened(snapshot: Snapshot, table: Table) -> Schema | None:
    """The index's schema, or a wider one if it has no codes for some of these rows' entries."""
    if (old := snapshot.schema) is None or not snapshot.metric.has_records:
        return old
    schema = old.widened(table.source, table.order or [])
    if schema is not old:
        check_levels(schema, table.name, old)
    return schema


def check_types(new: Snapshot, n_written: int, is_widened: bool) -> None:
    """After a write. A column of polars or Arrow has one type, which may be unable to hold a new
    level, or a long integer beside a fraction. For numbers, the first rows stand for the stored."""
    if new.schema is None or new.schema.library not in ("polars", "pyarrow"):
        return
    n = new.store.shape[0]
    slots = np.r_[: min(n, FULL_BLOCK), n - n_written : n]
    notes = new.store.notes_of(slots, "codes", "residues")
    if is_widened or "residues" in notes or np.any(np.abs(notes.get("codes", 0)) >= LONG):
        columns = stored_columns(new, slots[~new.store.is_removed(slots)], False)
        columns += [field.level_columns[0] for field in new.schema.fields if field.levels]
        for column in columns:
            if typed_series(new.schema.library, column) is None:
                raise TypeError(
                    f"rows has an entry in column {column.label!r}, which {new.schema.library} "
                    f"cannot hold beside {column.first!r:.40}; pass one of the column's type"
                )


def kept_fields(schema: Schema, has_records: bool) -> list[int]:
    """The positions of those whose cells a store keeps."""
    return [j for j, field in enumerate(schema.fields) if has_records or field.form]


def notes_of(table: Table, schema: Schema | None) -> dict[str, Array]:
    """For a store of these rows. It needs the residues only if some are not 0."""
    if schema is None or not (kept := kept_fields(schema, table.schema is not None)):
        return {}
    source, codes = table.source, np.full((table.n_rows, len(kept)), np.nan)
    residues = np.zeros(codes.shape)
    places = dict(zip(schema.used, table.order or range(table.n_columns), strict=True))
    for at in source.saved_labels(schema.labels):
        if source.labels[at] in schema.all_labels:
            places[schema.all_labels.index(source.labels[at])] = at
    records = table.records if isinstance(table, RecordTable) else None
    known = dict(zip(records.fields(), records.values.T, strict=True)) if records else {}
    for place, j in enumerate(kept):
        field, at = schema.fields[j], places.get(j, ABSENT)
        if at != ABSENT:
            own = known.get(field)
            codes[:, place] = field.encode(source.columns[at], table.name) if own is None else own
            residues[:, place] = field.residues(source.columns[at], codes[:, place], table.name)
    return {"codes": codes} | ({"residues": residues} if residues.any() else {})


def stored_codes(snapshot: Snapshot, slots: Ids, keeps_fills: bool) -> Floats:
    """One for each feature, from the store's coordinates."""
    coding = snapshot.coding
    codes = np.empty((len(slots), coding.n_columns))
    for rows in row_blocks(len(slots), 4 * coding.width):
        given = given_rows(snapshot.store, snapshot.metric, slots[rows], keeps_fills)
        codes[rows] = coding.decode(given)
    return codes


def stored_columns(snapshot: Snapshot, slots: Ids, is_filled: bool) -> list[Column]:
    """One for each field of the schema."""
    schema, has_records = schema_of(snapshot), snapshot.metric.has_records
    kept = kept_fields(schema, has_records)
    notes = snapshot.store.notes_of(slots, "codes", "residues")
    codes = notes.get("codes", np.full((len(slots), len(kept)), np.nan))
    residues = notes["residues"].T if "residues" in notes else [None] * len(kept)
    cells = zip(kept, codes.T, residues, strict=True)
    columns = {j: schema.fields[j].decode(own, lost) for j, own, lost in cells}
    if is_filled or not has_records:
        stored = stored_codes(snapshot, slots, is_filled)
        dtype = np.dtype(np.float64) if schema.library == DICTS else snapshot.store.dtype
        for j, field, own in zip(schema.used, schema.features, stored.T, strict=True):
            if j in columns:
                columns[j] = patched(columns[j], field, own, columns[j].gaps)
            else:
                columns[j] = Column.of(field.label, own.astype(dtype))
    return [columns[j] for j in sorted(columns)]


def rows_of(snapshot: Snapshot, slots: Ids, is_filled: bool) -> Any:
    store = snapshot.store
    if is_filled:
        snapshot.learned("filled=True")
    if not store.is_dense:
        return original_table(store, snapshot.metric, slots).values.astype(store.dtype)
    schema = schema_of(snapshot)
    data: Array | list[Column]
    is_listed = schema.library in (DICTS, BY_COLUMN)
    if is_listed or kept_fields(schema, snapshot.metric.has_records):
        data = stored_columns(snapshot, slots, is_filled)
        data = [replace(own, items=own.objects()) for own in data] if is_listed else data
    else:
        data = stored_codes(snapshot, slots, is_filled).astype(store.dtype)
    if schema.library == "pandas":
        return new_table("pandas", data, schema.axis, snapshot.row_labels(slots))
    return new_table(schema.library, data, list(schema.all_labels))


def stored_table(snapshot: Snapshot) -> tuple[Table, Schema | None]:
    """The live rows, to be learned from again; and their schema, which records tidy."""
    store, schema, live = snapshot.store, snapshot.schema, snapshot.store.live()
    notes = store.notes_of(live, "codes", "residues")
    if schema is None or not snapshot.metric.has_records:
        return replace(original_table(store, snapshot.metric, live), notes=notes), schema
    schema = schema.tidied(notes["codes"])
    codes = notes["codes"][:, schema.used]
    records = Table("the index", codes, False, schema.labels, schema=schema)
    return replace(RecordTable.of(records, coding_of(schema)), notes=notes), schema
