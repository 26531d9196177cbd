"""The distance of records: Euclidean, over standardised numbers and indicators of categories."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._inputs.columns import ABSENT, Columns, column_order
from .._inputs.fields import CATEGORY, DAY, EMPTY, TIME_TYPES
from .._inputs.frames import DICTS
from .._inputs.kinds import sort_key
from .._inputs.schema import Schema
from .._inputs.source import Source
from .._inputs.table import Table, read_codes
from .._kernels import DType, Floats, Ids, Mask
from .._kernels.scanning.metric import MetricKernel
from .._model.columns.coding import Coding, Indicators, NewLevels
from .._model.columns.moments import Moments, RobustSummary, Survey
from .._runtime.blocks import row_blocks
from .._runtime.lazy import lazy
from .base import constant_columns
from .euclidean import Euclidean

# Each level takes a coordinate in every row. All the columns together may have twice as many.
MOST_LEVELS = 1000


@dataclass(kw_only=True, eq=False, repr=False)
class RecordTable(Table):
    """The coordinates of records, which are made a block at a time, as they may be many."""

    records: Table  # with one code for each field
    coding: Coding

    @classmethod
    def of(cls, records: Table, coding: Coding) -> Self:
        stand_in = np.broadcast_to(0.0, (records.n_rows, coding.width))
        table = cls(records.name, stand_in, records.is_vector, records=records, coding=coding)
        table.source, table.order, table.schema = records.source, records.order, records.schema
        table.columns = tuple(field.label for field in records.fields())
        return table

    @property
    def n_columns(self) -> int:
        return self.records.n_columns

    def block(self, rows: slice | Ids) -> Floats:
        return self.coding.encode(self.records.block(rows))

    def first(self, is_bad: Callable[[Floats], Mask]) -> str | None:
        return self.records.first(is_bad)

    def hide(self, missing: Any, columns: Columns | None) -> None:
        self.records.hide(missing, columns)


@dataclass(frozen=True, eq=False, repr=False)
class Mixed(Euclidean):
    name = "mixed"
    has_records = True

    schema: Schema = Schema(())  # noqa: RUF009
    # For each coordinate of a level that came after the fit, that level's code; and otherwise 0.
    later: Floats | None = None

    @classmethod
    def read_candidates(cls, rows: Any, name: str, read: Callable[[Any, str], Table]) -> Table:
        if isinstance(rows, Table):
            return rows
        if (source := _source_of(rows, name)).is_vector:
            raise ValueError(f"{name} is one record; pass a frame, or a list of dicts")
        schema = Schema.of(source, "search")
        if len(set(labels := schema.labels)) < len(labels):
            column_order(labels, name, labels, name)  # which names the repeat
        check_levels(schema, name)
        return RecordTable.of(_read_records(source, schema, None), coding_of(schema))

    @classmethod
    def fit(cls, found: Survey, standardize: bool, dtype: DType, is_dense: bool) -> Self:
        """A number's unit is the deviation of its column without the outliers. That of a constant
        is 1, or a day, whatever its type's resolution."""
        table, fitted = found.table, super().fit(found, True, dtype, is_dense)
        assert table.schema is not None
        coding = coding_of(table.schema)
        centres, factors = np.where(coding.is_indicator, [[0], [1]], np.asarray(fitted.columns))
        values, places = table.values, np.arange(len(coding.numeric))
        if isinstance(table, RecordTable):
            values, places = table.records.values, coding.numeric
        for part in row_blocks(len(places), table.n_rows):
            numbers = values[:, places[part]].astype(np.float64)
            low, high = RobustSummary(numbers).fences()
            inliers = Moments.of(np.where((numbers < low) | (numbers > high), np.nan, numbers))
            fields = [table.schema.features[j] for j in coding.numeric[part]]
            is_time = np.array([field.kind in TIME_TYPES for field in fields])
            is_whole = is_time | [field.form == "integer" for field in fields]
            is_constant = np.where(is_whole, inliers.deviations == 0, constant_columns(inliers))
            factors[part] = 1 / np.where(is_constant, np.where(is_time, DAY, 1), inliers.deviations)
        return replace(fitted, columns=np.array([centres, factors]), schema=table.schema)

    def coding(self, d: int) -> Coding:
        return self._coding

    @lazy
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
        source, labels = _source_of(rows, name), self.schema.labels
        order = source.order(labels, len(labels), other, may_lack or source.library == DICTS)
        order = list(range(len(labels))) if order is None else order
        return RecordTable.of(_read_records(source, self.schema, order), self._coding)

    def with_levels(self, schema: Schema) -> tuple[Self, NewLevels]:
        """For its schema with more levels; and how its coordinates change."""
        assert self.columns is not None
        coding = coding_of(schema)
        added = NewLevels.between(self._coding, coding)
        codes = np.concatenate([0 * coding.numeric, *(own.shown for own in coding.categories)])
        later = codes * added.is_new + (0 if self.later is None else added.padded(self.later))
        columns = self.columns.take(added.origins, axis=1)
        return replace(self, columns=columns, schema=schema, later=later), added

    @lazy
    def kernel(self) -> MetricKernel:
        return self.kernel_type(self.columns, self.largest, self.unit, self.later)

    def state(self) -> dict[str, Any]:
        return super().state() | ({} if self.later is None else {"later_levels": self.later})

    @classmethod
    def restore(cls, state: dict[str, Any], d: int) -> Self:
        return replace(super().restore(state, d), later=state.get("later_levels"))


def coding_of(schema: Schema) -> Coding:
    """By the fields' names, so that no result depends on the order of the columns."""
    fields = sorted(enumerate(schema.features), key=lambda pair: sort_key(pair[1].label))
    numeric = np.array([j for j, field in fields if field.kind != CATEGORY], np.int64)
    counts = [(len(field.levels), j) for j, field in fields if field.kind == CATEGORY]
    return Coding(numeric, tuple(Indicators.of_all(*own) for own in counts))


def check_levels(schema: Schema, name: str, before: Schema | None = None) -> None:
    """The limit on all the levels does not bind a saved index that was past it `before`."""

    def counts(own: Schema) -> dict[Any, int]:
        return {field.label: len(field.levels) for field in own.fields if field.kind == CATEGORY}

    found = counts(schema)
    was_past = before is not None and sum(counts(before).values()) > 2 * MOST_LEVELS
    is_past = sum(found.values()) > 2 * MOST_LEVELS and not was_past
    if is_past or max(found.values(), default=0) > MOST_LEVELS:
        label = max(found, key=found.__getitem__)
        raise ValueError(
            f"column {label!r} of {name} makes {found[label]:,} levels, and all the columns "
            f"{sum(found.values()):,}; a search takes {MOST_LEVELS:,} in one and twice that in "
            "all, so merge the rare ones, drop a column, or pass it as `ids`"
        )


def _source_of(rows: Any, name: str) -> Source:
    if scipy.sparse.issparse(rows) or type(rows).__module__.startswith("dask"):
        raise TypeError(
            f'{name} is sparse or in Dask, and metric "mixed" codes whole columns in memory; '
            "pass a frame of pandas, polars or Arrow, or a list of dicts"
        )
    source = Source.of(rows, name)
    return replace(source, library=DICTS) if isinstance(rows, list) and not rows else source


def _read_records(source: Source, schema: Schema, order: list[int] | None) -> Table:
    """Refuses infinity, and an ordered level that has no rank."""
    table = read_codes(source, schema, order)
    for field, at, codes in zip(schema.features, order or schema.used, table.values.T, strict=True):
        if at == ABSENT or field.kind == EMPTY:
            continue
        if (is_bad := ~(np.isfinite(codes) | source.columns[at].gaps)).any():
            item = source.columns[at].objects()[row := int(is_bad.argmax())]
            wanted = f"one of its ordered levels {field.levels!r:.200}" if field.levels else ""
            raise ValueError(
                f"{field.naming(item, row, source.name)}; pass {wanted or 'a finite number'}, or "
                "None if it is missing"
            )
    return table
