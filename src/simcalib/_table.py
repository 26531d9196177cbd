"""A validated argument of rows, which hands the kernels clean float64 blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ._conversion import REAL_KINDS, element, is_pandas, to_real_array
from ._kernels.normalize import normalize_rows, normalize_segments
from ._kernels.panels import Panels
from ._kernels.reports import count_status
from ._kernels.sparse import SparseRows
from ._labels import Columns, column_order
from ._sparse import Csr, from_scipy, position_of, to_csr

Floats = NDArray[np.float64]
Reports = NDArray[np.void]
LocalRows = Panels | SparseRows

# The items in a block of rows, which bounds the scratch of every call.
BLOCK_ITEMS = 1 << 19


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    size = max(1, BLOCK_ITEMS // max(1, width))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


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

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[0])

    @property
    def float_dtype(self) -> np.dtype[Any]:
        is_single = self.values.dtype.kind == "f" and self.values.dtype.itemsize == 4
        return np.dtype(np.float32 if is_single else np.float64)

    def block(self, rows: slice | NDArray[np.intp]) -> Floats:
        block = _float64_copy(self.values[rows])
        if self.missing is not None:
            gaps = self.missing[rows] if self.missing.shape[0] > 1 else self.missing
            gaps = gaps if isinstance(gaps, np.ndarray) else gaps.toarray()
            np.copyto(block, np.nan, where=gaps[:, self.column_order or slice(None)])
        return block

    def unit_block(self, rows: slice) -> tuple[Floats, Reports]:
        """These rows at unit length over their observed features, and a report on each."""
        block = self.block(rows)
        try:
            return block, normalize_rows(block)
        except OverflowError:
            pass
        raise self._infinity_error()

    def unit_rows(self, dtype: np.dtype[Any]) -> tuple[LocalRows, bool]:
        """All rows at unit length, and whether any has a gap."""
        n_rows, width = self.values.shape
        panels, has_gaps = Panels.zeros(n_rows, width, dtype), False
        for rows in row_blocks(n_rows, width):
            block, reports = self.unit_block(rows)
            if count_status(reports, "complete") < len(block):
                has_gaps |= bool((reports["n_observed"] < width).any())
            panels.write(rows.start, block)
        return panels, has_gaps

    def complete_rows(self, dtype: np.dtype[Any]) -> LocalRows:
        """The same, for the candidates of an index."""
        rows, has_gaps = self.unit_rows(dtype)
        if has_gaps:
            raise ValueError(
                f"{self.first(np.isnan)} is missing, and an index needs complete candidates; "
                "fill them with simcalib.complete, or use simcalib.cosine_similarity"
            )
        return rows

    def first(self, is_bad: Callable[[Floats], NDArray[np.bool_]]) -> str | None:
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
        if self.first(np.isinf):
            raise self._infinity_error()

    def _infinity_error(self) -> ValueError:
        return ValueError(
            f"{self.first(np.isinf)} is infinite, or too large for float64; "
            "replace it with a finite value, or with NaN if it is missing"
        )

    def match(self, width: int, columns: Columns | None, other: str) -> None:
        """Give the table the columns of `other`: by name if both have names, else by position."""
        if columns is not None and self.columns is not None and columns != self.columns:
            self.column_order = column_order(self.columns, self.name, columns, other)
            self.values, self.columns = self.values[:, self.column_order], columns
        elif self.values.shape[1] != width:
            if self.is_vector and self.values.shape[1] == 0:  # [] is a list of no rows
                self.values, self.is_vector = np.empty((0, width)), False
                return
            raise ValueError(
                f"{self.name} has {self.values.shape[1]} columns, but {other} has {width}; "
                "pass every column, with NaN for a missing value"
            )

    def like_rows(self, result: NDArray[Any], column_labels: Any) -> Any:
        """A result with a row for each of ours, as 1-D and as labelled as the argument was."""
        if self.row_labels is None:
            return result[0] if self.is_vector else result
        import pandas

        if self.is_vector:
            return pandas.Series(result[0], column_labels, name=self.row_labels[0], copy=False)
        return pandas.DataFrame(result, self.row_labels, column_labels, copy=False)


class SparseTable(Table):
    """`values` is a CSR matrix. Only blocks of queries are ever made dense."""

    def unit_rows(self, dtype: np.dtype[Any]) -> tuple[LocalRows, bool]:
        return from_scipy(self.unit_csr(dtype)), bool(np.isnan(self.values.data).any())

    def unit_csr(self, dtype: np.dtype[Any]) -> Csr:
        self.reject_infinity()
        csr, values = self.values, _float64_copy(self.values.data)
        normalize_segments(values, csr.indptr.astype(np.int64))
        parts = values.astype(dtype, copy=False), csr.indices, csr.indptr
        return scipy.sparse.csr_array(parts, shape=csr.shape)

    def first(self, is_bad: Callable[[Floats], NDArray[np.bool_]]) -> str | None:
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


def pair_result(result: NDArray[Any], left: Table, right: Table) -> Any:
    """A matrix of the rows of `left` by those of `right`, as 1-D and as labelled as they were."""
    if left.row_labels is None and right.row_labels is None:
        return result[0 if left.is_vector else slice(None), 0 if right.is_vector else slice(None)]
    import pandas

    frame = pandas.DataFrame(result, left.row_labels, right.row_labels, copy=False)
    return frame.iloc[0 if left.is_vector else slice(None), 0 if right.is_vector else slice(None)]
