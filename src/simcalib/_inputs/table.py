"""A validated argument of rows, which hands the kernels clean float64 blocks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

from .._kernels import Array, DType, Floats, Ids, Mask
from .._runtime.blocks import BLOCK_ITEMS, row_blocks
from .._runtime.extras import import_extra
from .columns import ABSENT, Columns, positions_of
from .conversion import element
from .fields import Field
from .missing import read_missing
from .schema import Schema
from .source import Source, wrong_dimensions
from .sparse import Csr, position_of

Join = Callable[[Floats, Floats], Floats]


@dataclass(slots=True, eq=False, repr=False)
class Table:
    """`values` is 2-D, of any real dtype and layout. It may be the user's: never write to it."""

    name: str
    values: Any
    is_vector: bool
    columns: Columns | None = None
    source: Any = None  # the `Source` that it was read from
    order: list[int] | None = None  # the position there of each column, unless they are the same
    schema: Schema | None = None  # by which the values are codes
    missing: Any = None  # more gaps, as read_missing gives them
    first_row: int = 0  # its number in a larger argument
    least_eps: float = 0  # of a narrower type that the values have been in
    notes: dict[str, Array] = field(default_factory=dict)  # for a store to keep beside the rows

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[0])

    @property
    def n_columns(self) -> int:
        """As the user counts them."""
        return int(self.values.shape[1])

    @property
    def row_labels(self) -> Any:
        """The index of a pandas argument."""
        return self.source and self.source.row_labels

    @property
    def is_numeric(self) -> bool:
        return self.schema is None or self.schema.is_numeric

    def fields(self) -> list[Field]:
        if self.schema is not None:
            return self.schema.features
        return list(map(Field, self.columns or range(self.n_columns)))

    @property
    def float_dtype(self) -> DType:
        is_single = self.values.dtype.kind == "f" and self.values.dtype.itemsize == 4
        return np.dtype(np.float32 if is_single else np.float64)

    @property
    def eps(self) -> float:
        return max(float(np.finfo(self.float_dtype).eps), self.least_eps)

    def block(self, rows: slice | Ids) -> Floats:
        block = _float64_copy(self.values[rows])
        if self.missing is not None:
            np.copyto(block, np.nan, where=self.hidden(rows))
        return block

    def hidden(self, rows: slice | Ids) -> Mask:
        """What `missing` hides in these rows: a mask of one row for all, or of one for each."""
        if self.missing is None:
            return np.zeros((1, self.n_columns), bool)
        gaps = self.missing[rows] if self.missing.shape[0] > 1 else self.missing
        return np.asarray(gaps if isinstance(gaps, np.ndarray) else gaps.toarray())

    def reduce(self, function: Callable[..., Floats], join: Join, *arguments: Any) -> Floats:
        """Joins function(block, *arguments) over blocks that hold every row once, and stay in the
        cache."""
        n, d = self.values.shape
        blocks = map(self.block, row_blocks(n, min(8 * d, BLOCK_ITEMS // 32)) if n else [slice(0)])
        return reduce(join, (function(block, *arguments) for block in blocks))

    def keys(self, rows: slice, keys_of: Callable[[Floats], Array]) -> Array:
        return keys_of(self.block(rows))

    def float64_csr(self) -> Csr:
        """A copy."""
        return scipy.sparse.csr_array(self.block(slice(None)))

    def first(self, is_bad: Callable[[Floats], Mask]) -> str | None:
        """Name the first bad element, as the user would index it."""
        for rows in row_blocks(*self.values.shape):
            bad = is_bad(self.block(rows))
            if bad.any():
                ours, theirs = np.transpose([own for own in self.layout() if ABSENT not in own])
                row, at = divmod(int(bad[:, ours].argmax()), len(ours))
                position = self.first_row + rows.start + row, int(theirs[at])
                return element(self.name, position[self.is_vector :], self.given_columns()[0])
        return None

    def reject_infinity(self) -> None:
        if infinite := self.first(np.isinf):
            raise ValueError(
                f"{infinite} is infinite, or too large for float64; "
                "replace it with a finite value, or with NaN if it is missing"
            )

    def reject_large(self, row: int) -> NoReturn:
        """For a row that a metric could not encode."""
        self.reject_infinity()
        where = self.name if self.is_vector else f"row {self.first_row + row} of {self.name}"
        raise ValueError(
            f"{where} has an entry too large to square in the index's type; replace it with NaN "
            "if it marks a missing value, or rescale the rows"
        )

    def select(self, order: list[int] | None) -> None:
        """Keeps those of its source's columns, with gaps for the ABSENT. None keeps them all."""
        if order is None:
            return
        if ABSENT in order:
            gaps = np.full((self.n_rows, 1), np.nan, self.float_dtype)
            self.values = np.hstack([self.values, gaps], dtype=self.float_dtype)
        self.values, self.order = self.values[:, order], order

    def hide(self, missing: Any, columns: Columns | None) -> None:
        """Takes the `missing` argument. `columns` are those that it was matched to."""
        shape = self.n_rows, self.n_columns, self.source.shape[1]
        self.missing = read_missing(missing, shape, self.columns or columns, self.order)

    def given_columns(self) -> tuple[Columns | None, int]:
        """The labels and the count of the user's columns, ignored ones included."""
        if self.order is None:
            return self.columns, self.n_columns
        return self.source.labels, self.source.shape[1]

    def by_column(self, given: Any, name: str) -> list[Any]:
        """An item for each of its columns, from an argument that has one for them all, one for each
        of the user's, or a dict of some. That gives the others None."""
        labels, d = self.given_columns()
        if hasattr(given, "keys"):
            given = dict(given)
            listed = dict(zip(positions_of(given, name, labels, d), given.values(), strict=True))
            given = list(map(listed.get, range(d)))
        items = list(given) if np.iterable(given) and not isinstance(given, str) else [given] * d
        if len(items) != d:
            raise ValueError(
                f"{name} has {len(items)} entries; pass one, one for each of the {d} columns, or a "
                "dict by column"
            )
        return items if self.order is None else [items[at] for at in self.order]

    def spread(self, items: Any, blank: Any) -> tuple[Any, ...]:
        """From an item for each of its columns to one for each of the user's."""
        return tuple(blank if j == ABSENT else items[j] for j, _ in self.layout())

    def layout(self) -> list[tuple[int, int]]:
        """For each column of a result like the argument, its position here and in the source, or
        ABSENT. They have the user's order, unless some were lacking."""
        if self.order is None:
            return [(j, j) for j in range(self.n_columns)]
        ours = {at: j for j, at in enumerate(self.order)}
        given = [(ours.get(at, ABSENT), at) for at in range(self.source.shape[1])]
        if ABSENT not in ours:
            return given
        return [pair for pair in given if pair[0] == ABSENT] + list(enumerate(self.order))

    def labels(self, layout: list[tuple[int, int]] | None = None) -> Any:
        """Those of its own columns, or of a layout. pandas' keep their levels and names."""
        axis, columns = self.source and self.source.axis, self.columns
        if columns is None or self.order is None:
            return columns if axis is None else axis
        layout = list(enumerate(self.order)) if layout is None else layout
        if axis is not None and ABSENT not in self.order:
            return axis[[at for _, at in layout]]
        labels = [self.source.labels[at] if j == ABSENT else columns[j] for j, at in layout]
        if axis is None:
            return labels
        whole = import_extra("pandas", "pandas").Index(labels)
        return whole.set_names(axis.names) if whole.nlevels == axis.nlevels else whole


class SparseTable(Table):
    """`values` is a CSR matrix. Only blocks of queries are ever made dense."""

    def float64_csr(self) -> Csr:
        parts = _float64_copy(self.values.data), self.values.indices, self.values.indptr
        return scipy.sparse.csr_array(parts, shape=self.values.shape)

    def first(self, is_bad: Callable[[Floats], Mask]) -> str | None:
        if self.missing is not None:
            return super().first(is_bad)
        bad = np.flatnonzero(is_bad(_float64_copy(self.values.data)))
        if len(bad) == 0:
            return None
        return element(self.name, position_of(self.values, int(bad[0]))[self.is_vector :])


def _float64_copy(values: Any) -> Floats:
    dense = values if isinstance(values, np.ndarray) else values.toarray()
    if dense.itemsize > 8:
        with np.errstate(over="ignore"):  # reported as an infinity
            return dense.astype(np.float64, order="C")
    return dense.astype(np.float64, order="C", copy=dense is values)


def read_table(data: Any, name: str, *, vector_ok: bool = True) -> Table:
    """A table of numbers to learn from, without any saved row numbers."""
    source = Source.of(data, name)
    if source.is_vector and not vector_ok:
        raise wrong_dimensions(name, 1)
    left_out = source.row_numbers() if source.labels else []
    table = _table_of(source, source.numbers())
    if left_out:
        kept = {j: label for j, label in enumerate(source.labels or ()) if j not in left_out}
        table.select(list(kept))
        table.columns = tuple(kept.values())
    return table


def read_matched(
    data: Any, name: str, columns: Columns | None, width: int, other: str, may_lack: bool = False
) -> Table:
    """A table of numbers with the columns of `other`, as `Source.order` finds them."""
    source = Source.of(data, name)
    order = source.order(columns, width, other, may_lack)
    table = _table_of(source, source.numbers())
    table.select(order)
    if source.labels is not None and order is not None:
        table.columns = tuple(source.labels[at] for at in order) if columns is None else columns
    return table


def read_codes(source: Source, schema: Schema, order: list[int] | None = None) -> Table:
    """A table of the schema's codes. `order` is as in `Table`; by default, the source has the
    schema's columns. It is float32 if all but its categories are."""
    if order is None and len(schema.used) < len(schema.fields):
        order = schema.used
    if order is None and schema.is_numeric:
        values = source.numbers()
    else:
        values = schema.encode(source, schema.used if order is None else order)
    table = _table_of(source, values)
    table.order, table.schema = order, schema
    table.columns = None if source.labels is None else schema.labels
    return table


def _table_of(source: Source, values: Any) -> Table:
    kind = SparseTable if scipy.sparse.issparse(values) else Table
    return kind(source.name, values, source.is_vector, source.labels, source)
