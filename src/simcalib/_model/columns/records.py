"""Records as the model's coded rows, and the way back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._inputs.columns import ABSENT, Columns
from ..._inputs.fields import CATEGORY, DURATION, NUMBER, TIME_TYPES, Field, sort_key
from ..._inputs.labelled import DICTS
from ..._inputs.missing import read_missing
from ..._inputs.records import Records, Schema
from ..._inputs.table import Table
from ..._kernels import Array, Floats, Mask
from .coding import Coding, Indicators


def coding_of(schema: Schema) -> Coding:
    """By the fields' names, so that no result depends on the order of the columns."""
    fields = sorted(enumerate(schema.fields), key=lambda pair: sort_key(pair[1].label))
    numeric = [j for j, field in fields if field.kind != CATEGORY]
    levels = {j: len(field.levels) for j, field in fields if field.kind == CATEGORY}
    return Coding(
        np.array(numeric, np.int64), tuple(map(Indicators.of_all, levels.values(), levels))
    )


@dataclass(kw_only=True, eq=False, repr=False)
class RecordTable(Table):
    """`values` are coded, and `columns` are the fields' labels."""

    schema: Schema
    coding: Coding
    known_keys: Array | None = None

    @classmethod
    def read(cls, records: Records, schema: Schema, coding: Coding, may_lack: bool = True) -> Self:
        table = cls.of(records.name, schema.encode(records, may_lack), schema, coding)
        table.is_vector, table.row_labels = records.is_vector, records.row_labels
        table.records, table.library = records, records.library
        return table

    @classmethod
    def of(cls, name: str, codes: Floats, schema: Schema, coding: Coding) -> Self:
        values = coding.encode(codes)
        return cls(name, values, False, None, schema.labels, schema=schema, coding=coding)

    @property
    def n_columns(self) -> int:
        return self.coding.n_columns

    def keys(self, rows: slice, keys_of: Callable[[Floats], Array]) -> Array:
        return keys_of(self.block(rows)) if self.known_keys is None else self.known_keys[rows]

    def first(self, is_bad: Callable[[Floats], Mask]) -> str | None:
        bad = self.coding.sums(is_bad(self.block(slice(None)))) > 0
        row, j = divmod(int(bad.argmax()) if bad.size else 0, self.n_columns)
        where = f"row {row} of {self.name}, in column {self.schema.labels[j]!r},"
        return where if bad.any() else None

    def hide(self, missing: Any, columns: Columns | None) -> None:
        shape, order = (self.n_rows, self.n_columns), self.schema.positions(self.records)
        self.missing = read_missing(missing, shape, columns, order)[:, self.coding.sources]

    def like(self, values: Floats) -> Any:
        """The entries that were observed stay as they were given."""
        gaps = self.coding.sums(np.isnan(self.block(slice(None))))
        fills = self.coding.decode(values)
        columns = []
        for j, at in enumerate(self.schema.positions(self.records)):
            field = self.schema.fields[j]
            is_given = (gaps[:, j] == 0) & (field.kind == CATEGORY)
            items = field.decode(np.where(gaps[:, j] > 0, field.rounded(fills[:, j]), fills[:, j]))
            for row in np.flatnonzero(is_given):
                items[row] = self.records.columns[at].items[row]
            columns.append(items)
        return self._dressed(self.schema, columns)

    def like_deviations(self, values: Floats) -> Any:
        """A time's is a duration, and a filled level has none."""
        gaps = self.coding.sums(np.isnan(self.block(slice(None))))
        deviations = self.coding.numbers(values)
        has_levels = [bool(field.levels) for field in self.schema.fields]
        deviations = np.where(gaps == 0, 0, np.where(has_levels, np.nan, deviations))
        kinds = {f.label: DURATION if f.kind in TIME_TYPES else NUMBER for f in self.schema.fields}
        schema = Schema(tuple(Field(label, kind) for label, kind in kinds.items()))
        columns = [
            field.decode(own) if field.kind == DURATION else own.tolist()
            for field, own in zip(schema.fields, deviations.T, strict=True)
        ]
        return self._dressed(schema, columns)

    def _dressed(self, schema: Schema, columns: list[list[Any]]) -> Any:
        """In the records' container. If they had every column, in their order."""
        positions = self.schema.positions(self.records)
        order = range(len(columns)) if ABSENT in positions else np.argsort(positions).tolist()
        items, library = {j: columns[j] for j in order}, self.library
        if not self.is_vector:
            return schema.dress(items, library, self.row_labels)
        row = schema.dress(items, library and DICTS)[0]
        if library != "pandas":
            return row
        import pandas

        return pandas.Series(row, dtype=object, name=self.row_labels[0])
