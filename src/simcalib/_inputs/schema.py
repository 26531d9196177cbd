"""What each column of a table is. Every later table, and every record, is read by it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._kernels import Array, Floats
from .._runtime.extras import import_extra
from .._runtime.lazy import Caching, lazy
from .columns import ABSENT, Columns, positions_of
from .fields import CATEGORY, EMPTY, IGNORED, NUMBER, ORDERED, TIME_TYPES, UNSEEN, Field
from .kinds import Reader, field_of, in_order
from .records import RecordPlan
from .source import Source


@dataclass(frozen=True, eq=False, repr=False)
class Schema(Caching):
    fields: tuple[Field, ...]
    library: str | None = None  # of the table that it was made from, as in `Source`

    @classmethod
    def of(
        cls,
        source: Source,
        reader: Reader,
        categorical: Any = None,
        ignore: Any = None,
        also_ignored: Collection[int] = (),
    ) -> Self:
        """`categorical` and `ignore` are the user's arguments. Outside a search, a column of an
        array holds numbers unless it is listed."""
        is_auto = categorical is False or str(categorical) in ("None", "auto")
        listed = set() if is_auto else _listed(categorical, "categorical", source)
        ignored = set() if ignore is None else _listed(ignore, "ignore", source)
        ignored.update(source.row_numbers(), also_ignored)
        are_numbers = reader != "search" and (categorical is False or _is_plain(source))

        def field(j: int, label: Any) -> Field:
            if j in ignored:
                return Field(label, IGNORED, form="integer")
            if are_numbers and j not in listed:
                return Field(label)
            return field_of(source.columns[j], source.name, reader, j in listed)

        labels = source.labels or range(source.shape[1])
        return cls(tuple(map(field, range(len(labels)), labels)), source.library)

    @lazy
    def used(self) -> list[int]:
        """The positions of the fields that are not ignored."""
        return [j for j, field in enumerate(self.fields) if field.kind != IGNORED]

    @lazy
    def features(self) -> list[Field]:
        """The fields that are not ignored, and so the columns of a model's table."""
        return [self.fields[j] for j in self.used]

    @lazy
    def labels(self) -> Columns:
        return tuple(field.label for field in self.features)

    @lazy
    def all_labels(self) -> Columns:
        """Those of the ignored fields too."""
        return tuple(field.label for field in self.fields)

    @lazy
    def axis(self) -> Any:
        """`all_labels` as pandas heads columns with them."""
        return import_extra("pandas", "pandas").Index(list(self.all_labels), tupleize_cols=False)

    @lazy
    def is_numeric(self) -> bool:
        return all(field.kind == NUMBER for field in self.features)

    def encode(self, source: Source, order: list[int]) -> Array:
        """The codes (n, features). `order` has each feature's position in the source. An ordered
        level that it lacks has no rank, so it is a gap."""
        codes, dtypes = np.full((source.shape[0], len(order)), np.nan), set()
        for field, at, own in zip(self.features, order, codes.T, strict=True):
            if at != ABSENT:
                own[:] = field.encode(source.columns[at], source.name)
                if field.kind == ORDERED:
                    own[own == UNSEEN] = np.nan
                elif field.kind != CATEGORY:
                    dtypes.add(source.columns[at].items.dtype.name)
        return codes.astype(np.float32) if dtypes == {"float32"} else codes

    def widened(self, source: Source, order: list[int]) -> Self:
        """With the levels that these rows add, and the fields that they are the first to have; or
        itself if there are none. New levels come last, so that every code keeps its meaning."""
        fields = list(self.fields)
        for j, field, at in zip(self.used, self.features, order, strict=True):
            if at == ABSENT or field.kind not in (CATEGORY, EMPTY):
                continue
            column = source.columns[at]
            if field.kind == EMPTY and column.first is not None:
                fields[j] = field_of(replace(column, label=field.label), source.name, "search")
            elif more := [item for item in column.distinct if field.code(item) == UNSEEN]:
                fields[j] = replace(field, levels=field.levels + in_order(more))
        return self if fields == list(self.fields) else replace(self, fields=tuple(fields))

    def tidied(self, codes: Floats) -> Self:
        """As if it were made from only the rows that have these codes (n, fields), which it changes
        to its own. So nothing stays of a removed row, but for a level that an order declares."""
        fields = list(self.fields)
        for j, field in zip(self.used, self.features, strict=True):
            own = codes[:, j]
            is_seen = ~np.isnan(own)
            if not is_seen.any():
                fields[j] = Field(field.label, EMPTY, (), field.type)
            elif field.kind in TIME_TYPES:
                fields[j] = field.stepping(own)
            elif field.kind == CATEGORY:
                present, positions = np.unique(own[is_seen].astype(int), return_inverse=True)
                levels = [field.levels[code] for code in present]
                fields[j] = replace(field, levels=in_order(levels))
                own[is_seen] = np.array(list(map(fields[j].code, levels)))[positions]
        return replace(self, fields=tuple(fields))

    @lazy
    def plan(self) -> RecordPlan:
        return RecordPlan(self.fields)


def _is_plain(source: Source) -> bool:
    """Whether it is an array, or its types alone show that every column is of numbers."""
    return source.array is not None or all(dtype.kind in "iuf" for dtype in source.dtypes)


def _listed(given: Any, name: str, source: Source) -> set[int]:
    """The columns that an argument names, numbers or flags."""
    items: list[Any] = [given] if np.isscalar(given) else list(given)
    d = source.shape[1]
    if not (items and all(isinstance(item, bool | np.bool_) for item in items)):
        return set(positions_of(items, name, source.labels, d))
    if len(items) != d:
        raise ValueError(f"{name} has {len(items)} flags for {d} columns; pass one each")
    return set(np.flatnonzero(items).tolist())
