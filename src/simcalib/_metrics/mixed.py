"""The distance of records: Euclidean, over standardised numbers and indicators of categories."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._inputs.columns import Columns
from .._inputs.fields import KINDS, ORDERED, Field
from .._inputs.frames import ColumnType
from .._inputs.records import Records, Schema
from .._inputs.table import Table
from .._io.container import require
from .._io.labels import from_json, to_json
from .._kernels import DType, Floats
from .._model.columns.coding import Coding
from .._model.columns.moments import Survey
from .._model.columns.records import RecordTable, coding_of
from .euclidean import Euclidean


@dataclass(frozen=True, eq=False, repr=False)
class Mixed(Euclidean):
    name = "mixed"
    has_records = True

    schema: Schema = Schema(())  # noqa: RUF009

    @classmethod
    def read_candidates(cls, rows: Any, name: str, read: Callable[[Any, str], Table]) -> Table:
        if isinstance(rows, RecordTable):
            return rows
        records = Records.of(rows, name)
        if records.is_vector:
            raise ValueError(f"{name} is one record; pass a frame, or a list of dicts")
        schema = Schema.of(records)
        return RecordTable.read(records, schema, coding_of(schema))

    @classmethod
    def fit(cls, found: Survey, standardize: bool, dtype: DType, is_dense: bool) -> Self:
        assert isinstance(found.table, RecordTable)
        fitted = super().fit(found, True, dtype, is_dense)
        columns = np.where(found.table.coding.is_indicator, [[0], [1]], np.asarray(fitted.columns))
        return replace(fitted, columns=columns, schema=found.table.schema)

    def coding(self, d: int) -> Coding:
        return self._coding

    @cached_property
    def _coding(self) -> Coding:
        return coding_of(self.schema)

    def read(
        self,
        rows: Any,
        name: str,
        columns: Columns | None,
        d: int,
        may_lack: bool,
        other: str = "the index",
    ) -> Table:
        return RecordTable.read(Records.of(rows, name), self.schema, self._coding, may_lack)

    def read_lone(self, query: Any, columns: Columns | None) -> Floats | None:
        if type(query) is not dict:
            return None
        row = np.full(self._coding.width, np.nan)
        try:
            for label, item in query.items():
                field, first, count = self._places[label]
                if (code := field.code(item)) < 0 and field.levels:
                    return None
                if count == 0:
                    row[first] = code
                elif code >= 0:
                    row[first : first + count] = 0
                    row[first + int(code)] = 1
        except (KeyError, TypeError, OverflowError):
            return None
        return row

    @cached_property
    def _places(self) -> dict[Any, tuple[Field, int, int]]:
        """Each field, its first coordinate, and the count of its indicators."""
        firsts = np.unique(self._coding.sources, return_index=True)[1].tolist()
        return {
            field.label: (field, first, len(field.levels) * (field.kind != ORDERED))
            for field, first in zip(self.schema.fields, firsts, strict=True)
        }

    def state(self) -> dict[str, Any]:
        return super().state() | {"fields": list(map(_field_state, self.schema.fields))}

    @classmethod
    def restore(cls, state: dict[str, Any], d: int) -> Self:
        labels = from_json(state["columns"])
        fields = (_restore_field(*pair) for pair in zip(labels, state["fields"], strict=True))
        metric = replace(super().restore(state, d), schema=Schema(tuple(fields)))
        require(metric.columns is not None and metric.coding(d).width == d, "fields")
        return metric


def _is_plain(level: Any) -> bool:
    if isinstance(level, tuple):
        return all(map(_is_plain, level))
    return isinstance(level, str | int | float)


def _field_state(field: Field) -> dict[str, Any]:
    """A level that JSON cannot hold goes by its text."""
    levels = [own if _is_plain(own) else str(own) for own in field.levels]
    dtype = field.type and ("category" if field.type.is_coded else field.type.in_pandas)
    return {
        "kind": field.kind,
        "levels": to_json(tuple(levels)),
        "dtype": None if dtype is None else str(dtype),
        "step": field.step,
        "has_zone": field.is_aware,
    }


def _restore_field(label: Any, state: dict[str, Any]) -> Field:
    kind, levels, dtype = state["kind"], from_json(state["levels"]), state["dtype"]
    require(kind in KINDS and (dtype is None or isinstance(dtype, str)), "fields")
    order = levels if kind == ORDERED else ()
    own = None if dtype is None else ColumnType(None, dtype, order)
    return Field(label, kind, levels, own, float(state["step"]), bool(state["has_zone"]))
