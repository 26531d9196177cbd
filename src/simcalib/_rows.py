"""The three stores of unit-length rows, which share `shape`, `dtype`, `score` and `top_k`."""

from typing import TypeGuard

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ._dask import BlockedRows
from ._kernels.panels import Panels
from ._kernels.sparse import SparseRows
from ._sparse import from_scipy, to_scipy
from ._table import LocalRows, row_blocks

Rows = Panels | SparseRows | BlockedRows


def is_local(rows: Rows) -> TypeGuard[LocalRows]:
    return isinstance(rows, Panels | SparseRows)


def require_local(rows: Rows, call: str) -> LocalRows:
    if not is_local(rows):
        raise ValueError(
            f"{call} needs the candidates in memory, and these are a Dask array; "
            "use `embedder()`, or build the index from `candidates.compute()`"
        )
    return rows


def dense(rows: Rows) -> Panels | BlockedRows:
    assert not isinstance(rows, SparseRows)
    return rows


def sample_of(candidates: Rows, size: int | None, rng: np.random.Generator) -> Rows | None:
    """That many random rows, in memory; None if that is all of them."""
    n, d = candidates.shape
    if size is None or size >= n:
        return None
    ids = np.sort(rng.choice(n, size, replace=False))
    if isinstance(candidates, SparseRows):
        return from_scipy(to_scipy(candidates)[ids])
    sample = Panels.zeros(size, d, candidates.dtype)
    _copy_rows(candidates, ids, sample, 0)
    return sample


def stored_like(model: Rows, rows: LocalRows) -> LocalRows:
    """The rows, dense or sparse as the model is."""
    if isinstance(rows, Panels) and isinstance(model, SparseRows):
        values = rows.take(np.arange(rows.shape[0])).astype(rows.dtype)
        return from_scipy(scipy.sparse.csr_array(values))
    if isinstance(rows, SparseRows) and isinstance(model, Panels):
        return Panels.of(to_scipy(rows).toarray(), rows.dtype)
    return rows


def concatenate(first: Rows, second: Rows) -> Rows:
    """A copy, so that a search of `first` that is under way is not disturbed."""
    if isinstance(first, SparseRows) and isinstance(second, SparseRows):
        return from_scipy(scipy.sparse.vstack([to_scipy(first), to_scipy(second)]))
    assert isinstance(first, Panels)
    assert isinstance(second, Panels)
    (n, d), m = first.shape, second.shape[0]
    joined = Panels.zeros(n + m, d, first.dtype)
    joined.data[: len(first.data)] = first.data
    _copy_rows(second, np.arange(m), joined, n)
    return joined


def _copy_rows(source: Panels | BlockedRows, ids: NDArray[np.int64], out: Panels, at: int) -> None:
    for rows in row_blocks(len(ids), source.shape[1]):
        out.write(at + rows.start, source.take(ids[rows]))
