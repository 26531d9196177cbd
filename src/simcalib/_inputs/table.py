"""A validated argument of rows, which hands the kernels clean float64 blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

from .._kernels import Array, DType, Floats, Ids, Mask
from .._runtime.blocks import row_blocks
from .columns import Columns, column_order
from .conversion import REAL_KINDS, element, is_pandas, to_real_array
from .sparse import Csr, position_of, to_csr


@dataclass(slots=True)
class Table:
    """`values` is 2-D, of any real dtype and layout. It may be the user's: never write to it."""

    name: str
    values: Any
    is_vector: bool
    row_labels: Any = None  # the index of a pandas argument
    columns: Columns | None = None
    column_order: list[int] | None = None  # the user's position of each column, if they moved
    missing: Any = None  # more gaps, as read_missing gives them
    first_row: int = 0  # its number in a larger argument
    least_eps: float = 0  # of a narrower type that the values have been in

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[0])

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
            np.copyto(block, np.nan, where=gaps[:, self.column_order or slice(None)])
        return block

    def total(self, function: Callable[..., Floats], *arguments: Any) -> Floats:
        """The sum of function(block, *arguments) over blocks that hold every row once."""
        blocks = map(self.block, row_blocks(*self.values.shape))
        return np.asarray(sum(function(block, *arguments) for block in blocks))

    def float64_csr(self) -> Csr:
        """A copy."""
        return scipy.sparse.csr_array(self.block(slice(None)))

    def first(self, is_bad: Callable[[Floats], Mask]) -> str | None:
        """Name the first bad element, as the user would index it."""
        for rows in row_blocks(*self.values.shape):
            bad = is_bad(self.block(rows))
            if bad.any():
                if self.column_order is not None:
                    bad = bad[:, np.argsort(self.column_order)]
                row, column = divmod(int(bad.argmax()), bad.shape[1])
                return element(
                    self.name, (self.first_row + rows.start + row, column)[self.is_vector :]
                )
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

    def match(self, width: int, columns: Columns | None, other: str) -> None:
        """Give the table the columns of `other`: by name if both have names, else by position."""
        if columns is not None and self.columns is not None and columns != self.columns:
            self.column_order = column_order(self.columns, self.name, columns, other)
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

    def like(self, values: Floats) -> Any:
        """Other values for our entries: as ordered, typed, 1-D and labelled as the argument was."""
        columns: Any = self.columns
        if self.column_order is not None:
            places = np.argsort(self.column_order)
            values, columns = values[:, places], [columns[place] for place in places]
        labels = None if self.row_labels is None else list(columns)
        return self.like_rows(values.astype(self.float_dtype, copy=False), labels)

    def like_rows(self, result: Array, column_labels: Any) -> Any:
        """A result with a row for each of ours, as 1-D and as labelled as the argument was."""
        if self.row_labels is None:
            return result[0] if self.is_vector else result
        import pandas

        if self.is_vector:
            return pandas.Series(result[0], column_labels, name=self.row_labels[0], copy=False)
        return pandas.DataFrame(result, self.row_labels, column_labels, copy=False)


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
    if not is_plain and isinstance(data, list | tuple) and data and all(map(is_pandas, data)):
        import pandas

        data = pandas.DataFrame(list(data))  # aligns the rows' labels
    values = data if is_plain or is_sparse else to_real_array(data, name)
    is_vector = values.ndim == 1 and (vector_ok or values.shape == (0,))
    if values.ndim != 2 and not is_vector:
        raise ValueError(
            f"{name} has {values.ndim} dimensions; reshape it to two, with one sample a row"
        )
    if is_sparse:
        return SparseTable(name, to_csr(data, name), is_vector)
    table = Table(name, values[None] if is_vector else values, is_vector)
    if is_plain:
        return table
    if is_pandas(data):
        table.row_labels = [data.name] if is_vector else data.index
        table.columns = tuple(data.index if is_vector else data.columns)
    elif hasattr(data, "column_names") or hasattr(data, "columns"):  # Arrow, Polars
        table.columns = tuple(getattr(data, "column_names", None) or data.columns)
    return table


def pair_result(result: Any, left: Table, right: Table, is_labelled: bool = True) -> Any:
    """A matrix of the rows of `left` by those of `right`, as 1-D and as labelled as they were."""
    axes = 0 if left.is_vector else slice(None), 0 if right.is_vector else slice(None)
    if not is_labelled or (left.row_labels is None and right.row_labels is None):
        return result[axes] if left.is_vector or right.is_vector else result
    import pandas

    return pandas.DataFrame(result, left.row_labels, right.row_labels, copy=False).iloc[axes]
