"""What pairs of rows both have: their counts, and the cosines of sparse rows over them."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse

from .._inputs.sparse import Csr
from .._inputs.table import SparseTable, Table
from .._kernels import Floats, Ids
from .._kernels.lapack import matmul
from .._kernels.scanning.stored_cosines import Lists, shared_cosines
from .._runtime.blocks import row_blocks

# Beside its row's largest, a smaller entry has a square that float64 may lose.
LEAST_SHARE = 1e-150


def stored_cosines(
    left: Table, right: Table, n_threads: int
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Blocks of left rows, with their cosines and overlaps where an absent entry is missing."""
    others = _observed(right)
    rows, columns = others if left is right else _observed(left), Lists(others.T.tocsr())
    for block in row_blocks(left.n_rows, right.n_rows):
        yield block, *shared_cosines(Lists(rows[block]), columns, n_threads)


def _observed(table: Table) -> Csr:
    """Its stored entries, zeros too, but for NaN. Each row is scaled by a power of two."""
    table.reject_infinity()
    if isinstance(table, SparseTable):
        stored = table.float64_csr().tocoo()
        values, rows, columns = (
            part[~np.isnan(stored.data)] for part in (stored.data, stored.row, stored.col)
        )
    else:
        dense = table.block(slice(None))
        rows, columns = np.nonzero(~np.isnan(dense))
        values = dense[rows, columns]
    largest = np.zeros(table.n_rows)
    np.maximum.at(largest, rows, np.abs(values))
    scaled = np.ldexp(values, -np.frexp(largest)[1][rows])
    if len(faint := np.flatnonzero((np.abs(scaled) < LEAST_SHARE) & (values != 0))):
        raise ValueError(
            f"row {rows[faint[0]]} of {table.name} has entries that differ in size by over 1e150; "
            "drop the one that marks a missing value, or rescale the columns"
        )
    return scipy.sparse.csr_array((scaled, (rows, columns)), shape=table.values.shape)


def overlap_counter(left: Table, right: Table) -> Callable[[slice], Floats]:
    """For a block of left rows, and only NaN missing: d - |g| - |h| + g.h, for their gaps g, h."""
    (mine, my_counts), (theirs, their_counts) = _gaps(left), _gaps(right)
    rest = right.values.shape[1] - their_counts
    is_dense = not isinstance(left, SparseTable) and not isinstance(right, SparseTable)
    others = theirs.toarray() if is_dense else theirs.T.tocsr()

    def count(rows: slice) -> Floats:
        if is_dense:
            both = matmul(mine[rows].toarray(), others, transpose_b=True)
        else:
            both = (mine[rows] @ others).toarray()
        return np.asarray(both + rest - my_counts[rows, None])

    return count


def _gaps(table: Table) -> tuple[Csr, Ids]:
    """With a 1 for each, and how many each row has."""
    values = table.values
    if isinstance(table, SparseTable):
        gaps = values.astype(np.float64)
        gaps.data = np.isnan(gaps.data) * 1.0
        gaps.eliminate_zeros()
    else:
        gaps = scipy.sparse.csr_array(np.isnan(values), dtype=np.float64)
    return gaps, np.diff(gaps.indptr)
