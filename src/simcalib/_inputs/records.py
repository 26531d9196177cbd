"""A table of records, in any container: its fields, and its rows as one code for each field."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from .._kernels import Array, Floats
from .columns import ABSENT, Columns, column_order
from .conversion import REAL_KINDS, keeping_gaps
from .fields import (
    CATEGORY,
    EMPTY,
    NUMBER,
    ORDERED,
    UNSEEN,
    Column,
    Field,
    are_written_dates,
    is_blank,
    is_number,
    is_written_number,
)
from .frames import Frame, is_pandas, new_frame
from .labelled import DICTS, warn_of_saved_labels, warn_of_separator

# Each level takes a coordinate in every row.
MOST_LEVELS = 1000
# With more entries than this, most of them distinct, a column holds names.
MOST_NAMES = 100
# So many distinct numbers, and over twice as many as there are words, are no categories.
LEAST_NUMBERS = 3
# Besides the frame libraries and DICTS, a container may be a dict of columns, or None for an array.
BY_COLUMN = "columns"


class Records(NamedTuple):
    """As they were given."""

    name: str
    columns: list[Column]
    n_rows: int
    library: str | None
    is_vector: bool = False
    row_labels: Any = None  # pandas'

    @classmethod
    def of(cls, data: Any, name: str) -> Self:
        if scipy.sparse.issparse(data) or type(data).__module__.startswith("dask"):
            raise TypeError(
                f'{name} is sparse or in Dask, and metric "mixed" codes whole columns in memory; '
                "pass a frame of pandas, polars or Arrow, or a list of dicts"
            )
        if is_pandas(data) and data.ndim == 1:
            found = cls.of(dict(data), name)
            return found._replace(library="pandas", row_labels=[data.name])
        if isinstance(data, Mapping):
            return cls._of_mapping(data, name)
        if frame := Frame.of(data):
            columns = [Column.of(frame, j) for j in range(len(frame.columns))]
            return cls(name, columns, len(frame.native), frame.library, False, frame.row_labels)
        if isinstance(data, list | tuple) and all(hasattr(row, "keys") for row in data):
            labels = {label: None for row in data for label in row.keys()}  # noqa: SIM118
            columns = [_column(label, [row.get(label) for row in data]) for label in labels]
            return cls(name, columns, len(data), DICTS)
        data = keeping_gaps(data)
        array = data if isinstance(data, np.ndarray) else np.array(data, object)
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} has {array.ndim} dimensions; pass one record a row")
        columns = [Column(j, items) for j, items in enumerate(np.atleast_2d(array).T)]
        return cls(name, columns, len(np.atleast_2d(array)), None, array.ndim == 1)

    @classmethod
    def _of_mapping(cls, data: Mapping[Any, Any], name: str) -> Self:
        """One row, or whole columns."""
        if any(map(is_pandas, data.values())):
            import pandas

            return cls.of(pandas.DataFrame(data), name)  # aligns the columns' labels
        lengths = {k: len(v) for k, v in data.items() if isinstance(v, list) or np.ndim(v) == 1}
        if len(lengths) < len(data) or not data:
            return cls(name, [_column(k, [v]) for k, v in data.items()], 1, DICTS, True)
        if min(lengths.values()) < (n := max(lengths.values())):
            raise ValueError(
                f"{name}[{min(lengths, key=lengths.__getitem__)!r}] has under {n} entries; give "
                "every name one entry, or every name a column of the same length"
            )
        return cls(name, [_column(k, keeping_gaps(v)) for k, v in data.items()], n, BY_COLUMN)

    @property
    def labels(self) -> Columns:
        return tuple(column.label for column in self.columns)


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    fields: tuple[Field, ...]

    @classmethod
    def of(cls, records: Records) -> Self:
        labels = records.labels
        if len(set(labels)) < len(labels):
            column_order(labels, records.name, labels, records.name)  # which names the repeat
        warn_of_separator(labels, records.name)
        fields = tuple(_field_of(column, records.name) for column in records.columns)
        for field in fields[:1] + fields[1:][-1:] if records.n_rows > 1 else ():
            if field.kind != EMPTY:
                warn_of_saved_labels(field.label, records.name)
        return cls(fields)

    @property
    def labels(self) -> Columns:
        return tuple(field.label for field in self.fields)

    def positions(self, records: Records, may_lack: bool = True) -> list[int]:
        """Of each field among the records' columns. A dict may always leave some out."""
        if records.library is not None and records.labels != self.labels:
            may_lack |= records.library == DICTS
            return column_order(records.labels, records.name, self.labels, "the index", may_lack)
        if len(records.columns) != len(self.fields):
            raise ValueError(
                f"{records.name} has {len(records.columns)} columns, but the index has "
                f"{len(self.fields)}; pass every column, or a dict of some"
            )
        return list(range(len(self.fields)))

    def encode(self, records: Records, may_lack: bool = True) -> Floats:
        codes = np.full((records.n_rows, len(self.fields)), np.nan)
        for j, at in enumerate(self.positions(records, may_lack)):
            if at == ABSENT:
                continue
            field, column = self.fields[j], records.columns[at]
            codes[:, j] = field.encode(column, records.name)
            is_bad = np.isinf(codes[:, j]) | ((codes[:, j] == UNSEEN) & (field.kind == ORDERED))
            if is_bad.any():
                row = int(is_bad.argmax())
                wanted = f"one of its ordered levels {field.levels!r:.200}" if field.levels else ""
                raise ValueError(
                    f"row {row} of {records.name} has {column.listed()[row]!r:.40} in column "
                    f"{field.label!r}; pass {wanted or 'a finite number'}, or None if it is missing"
                )
        return codes

    def widened(self, records: Records) -> Self:
        """With the levels that these add, and the fields that they are the first to fill in. If
        there are none, itself."""
        fields = list(self.fields)
        for j, at in enumerate(self.positions(records)):
            if at != ABSENT and (field := fields[j]).kind in (CATEGORY, EMPTY):
                column = records.columns[at]._replace(label=field.label)
                more = column.distinct(records.name)
                if field.kind == EMPTY and more:
                    fields[j] = _field_of(column, records.name)
                elif more := [item for item in more if field.code(item) == UNSEEN]:
                    fields[j] = _within_limit(field.with_levels(more), records.name)
        return self if fields == list(self.fields) else type(self)(tuple(fields))

    def recoded(self, codes: Floats, earlier: Self) -> Floats:
        """From those of a schema that it has widened. An unseen level becomes a gap."""
        codes = codes.copy()
        for j, (field, old) in enumerate(zip(self.fields, earlier.fields, strict=True)):
            if field is not old:
                table = np.array([*map(field.code, old.levels), np.nan])
                codes[:, j] = table[np.nan_to_num(codes[:, j], nan=-1).astype(np.int64)]
        return codes

    def decode(self, codes: Floats) -> list[list[Any]]:
        """The items of each field."""
        return [field.decode(own) for field, own in zip(self.fields, codes.T, strict=True)]

    def dress(
        self, columns: dict[int, list[Any]], library: str | None, row_labels: Any = None
    ) -> Any:
        """The items of these fields, in that container."""
        labels, items = [self.fields[j].label for j in columns], list(columns.values())
        if library == DICTS:
            return [dict(zip(labels, row, strict=True)) for row in zip(*items, strict=True)]
        if library == BY_COLUMN:
            return dict(zip(labels, items, strict=True))
        if library is None:
            array = np.column_stack([np.fromiter(own, object, len(own)) for own in items])
            is_numeric = all(self.fields[j].kind in (NUMBER, EMPTY) for j in columns)
            return array.astype(float) if is_numeric else array
        typed = {at: (own, self.fields[j].type) for at, (j, own) in enumerate(columns.items())}
        return new_frame(library, np.empty((len(items[0]), len(items))), labels, row_labels, typed)


def _column(label: Hashable, items: Any) -> Column:
    is_array = isinstance(items, np.ndarray)
    return Column(label, items if is_array else np.fromiter(items, object, len(items)))


def _field_of(column: Column, name: str) -> Field:
    label, items, where = column.label, column.items, f"column {column.label!r} of {name}"
    if kind := column.time_kind():
        return Field.of_times(column, kind, name)
    is_declared = column.type is not None and column.type.is_coded
    if items.dtype.kind in REAL_KINDS.replace("b", "") and not np.isnan(items).all():
        is_whole = items.dtype.kind != "f" or (column.type and column.type.shared.is_integer())
        return Field(label, NUMBER, (), column.type, float(bool(is_whole)))
    if not (distinct := column.distinct(name)):
        return Field(label, EMPTY, (), column.type)
    if not is_declared and not all(isinstance(item, bool | np.bool_) for item in distinct):
        if all(map(is_number, distinct)):
            is_whole = all(isinstance(item, int | np.integer) for item in distinct)
            return Field(label, NUMBER, (), column.type, float(is_whole))
        _refuse_numbers_with_text(distinct, where)
    if not (column.type and column.type.order):
        _refuse_names(items, distinct, where)
    return _within_limit(Field.of_levels(column, name), name)


def _refuse_numbers_with_text(distinct: list[Any], where: str) -> None:
    """A leading zero shows a code, such as a postcode."""
    texts = [item for item in distinct if isinstance(item, str)]
    words = [
        text
        for text in texts
        if not (is_written_number(text) and any(map(str.isdigit, text)))
        or (text.isdigit() and text != "0" and text.startswith("0"))
    ]
    numbers = {str(item) for item in distinct if isinstance(item, str) or is_number(item)}
    n_numbers = len(numbers) - len(words)
    if texts and n_numbers >= LEAST_NUMBERS and n_numbers > 2 * len(words):
        words = [word for word in words if not word.isdigit()]
        example = f"among which is {words[0]!r}" if words else f"saved as text ({texts[0]!r})"
        raise TypeError(
            f"{where} has numbers, {example}; convert it to numbers, with NaN for a missing value, "
            "or to a categorical type"
        )


def _refuse_names(items: Array, distinct: list[Any], where: str) -> None:
    if 2 * len(distinct) <= MOST_NAMES:
        return
    count = sum(not is_blank(item) for item in items)
    if count > MOST_NAMES and 2 * len(distinct) > count:
        remedy = "drop it, or pass it as `ids`"
        if are_written_dates(distinct):
            remedy = "convert it to dates, as with pandas.to_datetime"
        raise ValueError(
            f"{where} has {len(distinct):,} distinct values in {count:,} entries, like a column "
            f"of names, which says nothing of what is near; {remedy}"
        )


def _within_limit(field: Field, name: str) -> Field:
    if field.kind == CATEGORY and len(field.levels) > MOST_LEVELS:
        raise ValueError(
            f"column {field.label!r} of {name} makes {len(field.levels):,} levels, and a search "
            f"takes at most {MOST_LEVELS:,}; merge the rare ones, drop it, or pass it as `ids`"
        )
    return field
