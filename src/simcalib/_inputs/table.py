"""A validated argument of rows, which hands the kernels clean float64 blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

from .._kernels import Array, DType, Floats, Ids, Mask
from .._runtime.blocks import BLOCK_ITEMS, row_blocks
from .columns import ABSENT, Columns, column_order
from .conversion import REAL_KINDS, element
from .labelled import Dress, read_labelled
from .missing import read_missing
from .sparse import Csr, position_of, to_csr

Join = Callable[[Floats, Floats], Floats]


@dataclass(slots=True, eq=False, repr=False)
class Table:
    """`values` is 2-D, of any real dtype and layout. It may be the user's: never write to it."""

    name: str
    values: Any
    is_vector: bool
    row_labels: Any = None  # the index of a pandas argument
    columns: Columns | None = None
    axis: Any = None  # the columns of a pandas argument, in the user's order
    dress: Dress | None = None
    is_unordered: bool = False  # as a dict's names are
    library: str | None = None  # of its frame, or DICTS
    column_order: list[int] | None = None  # the user's position of each column, if they moved
    records: Any = None  # as they were given, if the values are their codes
    missing: Any = None  # more gaps, as read_missing gives them
    first_row: int = 0  # its number in a larger argument
    least_eps: float = 0  # of a narrower type that the values have been in

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[0])

    @property
    def n_columns(self) -> int:
        """As the user counts them."""
        return int(self.values.shape[1])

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
            gaps = self.missing[rows] if self.missing.shape[0] > 1 else self.missing
            gaps = gaps if isinstance(gaps, np.ndarray) else gaps.toarray()
            np.copyto(block, np.nan, where=gaps)
        return block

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
                positions = self._given_positions()
                row, column = divmod(int(bad[:, positions].argmax()), len(positions))
                position = self.first_row + rows.start + row, column
                labels = self.columns and tuple(self.columns[position] for position in positions)
                return element(self.name, position[self.is_vector :], labels)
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

    def match(
        self, width: int, columns: Columns | None, other: str, may_lack: bool = False
    ) -> None:
        """Give the table the columns of `other`: by name if both have names, else by position.
        With `may_lack`, a name that it lacks is a column of gaps, unless its names only count."""
        if columns is None and self.is_unordered:
            columns = tuple(range(width))
            if not set(self.columns or ()) <= set(columns):
                raise ValueError(
                    f"{self.name} goes by name, but the columns of {other} have none; give it a "
                    "frame, or pass an array here"
                )
        if columns is not None and self.columns is not None and columns != self.columns:
            may_lack &= self.is_unordered or self.columns != tuple(range(len(self.columns)))
            self.column_order = column_order(self.columns, self.name, columns, other, may_lack)
            if ABSENT in self.column_order:
                gaps = np.full((self.n_rows, 1), np.nan, self.float_dtype)
                self.values = np.hstack([self.values, gaps], dtype=self.float_dtype)
            self.values = self.values[:, self.column_order]
            self.columns = columns
        elif self.values.shape[1] != width:
            if self.is_vector and self.values.shape[1] == 0:  # [] is a list of no rows
                self.values = np.empty((0, width))
                self.is_vector = False
                return
            raise ValueError(
                f"{self.name} has {self.values.shape[1]} columns, but {other} has {width}; "
                "pass every column, with NaN for a missing value"
            )

    def hide(self, missing: Any, columns: Columns | None) -> None:
        """Takes the `missing` argument. `columns` are those that it was matched to."""
        shape = self.values.shape
        self.missing = read_missing(missing, shape, self.columns or columns, self.column_order)

    def like_deviations(self, values: Floats) -> Any:
        return self.like(values)

    def like(self, values: Floats) -> Any:
        """Other values for our entries: as ordered, typed, 1-D and labelled as the argument was.
        If it lacked columns, they have the order that it was matched to."""
        positions = self._given_positions()
        if ABSENT in (self.column_order or ()):
            positions = np.arange(values.shape[1])
        if self.column_order is not None:
            values = values[:, positions]
        values = values.astype(self.float_dtype, copy=False)
        labels = self.labels(positions)
        return self.dress(values, labels) if self.dress else self.like_rows(values, labels)

    def like_rows(self, result: Array, column_labels: Any) -> Any:
        """A result with a row for each of ours, as 1-D as the argument was. pandas' has labels."""
        if self.row_labels is None:
            return result[0] if self.is_vector else result
        import pandas

        if self.is_vector:
            return pandas.Series(result[0], column_labels, name=self.row_labels[0], copy=False)
        return pandas.DataFrame(result, self.row_labels, column_labels, copy=False)

    def like_columns(self, result: Array) -> Any:
        """A square or a vector of our columns, in the argument's kind."""
        if self.dress:
            return self.dress(np.atleast_2d(result), self.columns)
        rows = self.axis if result.ndim == 2 or self.axis is None else [None]
        return Table("", result, result.ndim == 1, rows).like_rows(np.atleast_2d(result), self.axis)

    def labels(self, positions: Ids | None = None) -> Any:
        """Those of all the columns, or of these. For pandas, they keep their levels and names."""
        if self.columns is None:
            return None
        positions = np.arange(len(self.columns)) if positions is None else positions
        order = positions if self.column_order is None else np.array(self.column_order)[positions]
        if self.axis is None or ABSENT in order:
            labels = [self.columns[position] for position in positions]
            if self.axis is None:
                return labels
            import pandas

            whole = pandas.Index(labels)
            return whole.set_names(self.axis.names) if whole.nlevels == self.axis.nlevels else whole
        return self.axis[order]

    def _given_positions(self) -> Ids:
        """Where each of the user's columns is now."""
        if self.column_order is None:
            return np.arange(self.values.shape[1])
        return np.argsort(self.column_order)[self.column_order.count(ABSENT) :]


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
    is_plain = type(data) is np.ndarray and data.dtype.kind in REAL_KINDS
    is_sparse = not is_plain and scipy.sparse.issparse(data)
    found = None if is_plain or is_sparse else read_labelled(data, name)
    values = data if found is None else found.values
    is_vector = values.ndim == 1 and (vector_ok or values.shape == (0,))
    if values.ndim != 2 and not is_vector:
        raise ValueError(
            f"{name} has {values.ndim} dimensions; reshape it to two, with one sample a row"
        )
    if is_sparse:
        return SparseTable(name, to_csr(data, name), is_vector)
    about: dict[str, Any] = {} if found is None else found._asdict()
    about["values"] = values[None] if is_vector else values
    return Table(name, is_vector=is_vector, **about)


def pair_result(result: Any, left: Table, right: Table, is_labelled: bool = True) -> Any:
    """A matrix of the rows of `left` by those of `right`, as 1-D and as labelled as they were."""
    axes = 0 if left.is_vector else slice(None), 0 if right.is_vector else slice(None)
    if not is_labelled or (left.row_labels is None and right.row_labels is None):
        return result[axes] if left.is_vector or right.is_vector else result
    import pandas

    return pandas.DataFrame(result, left.row_labels, right.row_labels, copy=False).iloc[axes]
