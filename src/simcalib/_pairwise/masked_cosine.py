"""`masked_cosine`: the raw estimate, for any two sets of rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.results import pair_result
from .._inputs.scalars import check_choice, check_count, check_real, check_threads
from .._inputs.source import Source
from .._inputs.table import SparseTable, Table, read_matched, read_table
from .._kernels import Array, Floats
from .._kernels.lapack import mirror_lower
from .._kernels.scanning.store import MASKED_COSINES, PAIRWISE_COSINES
from .._metrics.cosine import COSINE
from .._runtime.blocks import row_blocks
from .._runtime.threads import default_threads
from .._stores import store_for
from .shared_entries import overlap_counter, stored_cosines


def masked_cosine(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    *,
    min_overlap: int = 1,
    prior_overlap: float = 0.0,
    absent: str = "zero",
    n_threads: int | None = None,
) -> Any:
    """The cosine of each pair of rows, over the features that both have.

    The result is an estimate, and need not be a valid (positive semi-definite) similarity.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, d) or (d,)
        NaN marks a missing feature.
    Y : array_like or sparse matrix of shape (n, d) or (d,), optional
        By default `X`, and the result is then exactly symmetric.
    min_overlap : int
        A pair that shares fewer features gets 0.
    prior_overlap : float
        Multiplies each cosine, a row's own too, by overlap / (overlap + prior_overlap). Without
        it, two users with one film in common are a perfect match.
    absent : {"zero", "missing"}
        What an entry is that a sparse matrix does not store. With "missing", as for ratings, a
        stored zero is still observed. A dense array has no absent entries.
    n_threads : int, optional
        As for `Index`.

    Returns
    -------
    ndarray of shape (m, n)
        0 for a pair that shares no feature, or where either row is zero on those it shares.
        float32 if both arguments are. A 1-D argument has no axis in the result. A DataFrame if
        either argument is one.

    Examples
    --------
    >>> nan = float("nan")
    >>> masked_cosine([[3, 4, nan]], [[4, 3, 9], [nan, nan, 1]])
    array([[0.96, 0.  ]])
    >>> from scipy.sparse import csr_array
    >>> ratings = csr_array([[3, 4, 0], [4, 3, 5], [0, 0, 1]])
    >>> masked_cosine(ratings, absent="missing", prior_overlap=1)[1]
    array([0.64, 0.75, 0.5 ])
    """
    n_threads = check_threads(n_threads) or default_threads()
    min_overlap = check_count(min_overlap, "min_overlap")
    prior = check_real(prior_overlap, "prior_overlap", 0, 1e300, closed=True)
    check_choice(absent, "absent", ("zero", "missing"))
    left, right = read_pair(X, Y)

    dtype = np.promote_types(left.float_dtype, right.float_dtype)
    result = np.zeros((left.n_rows, right.n_rows), dtype)

    def trust(overlaps: Floats) -> Floats:
        return (overlaps >= min_overlap) * overlaps / np.maximum(overlaps + prior, 1)

    if absent == "missing" and SparseTable in (type(left), type(right)):
        for rows, cosines, overlaps in stored_cosines(left, right, n_threads):
            result[rows] = cosines
            _tidy(result, rows, right is left)
            result[rows] *= trust(overlaps)
    else:
        _scan(left, right, result, n_threads)
        if min_overlap > 1 or prior:
            count_overlaps = overlap_counter(left, right)
            for rows in row_blocks(left.n_rows, right.n_rows):
                result[rows] *= trust(count_overlaps(rows))
    if right is left:
        mirror_lower(result)
    return pair_result(result, left, right)


def read_pair(X: Any, Y: Any, needs_names: bool = True) -> tuple[Table, Table]:
    """X with the columns of Y, and Y; or X twice. Without `needs_names`, two tables whose names
    differ match by position."""
    is_one = Y is None or Y is X
    right = read_table(X, "X") if is_one else read_table(Y, "Y")
    if right.n_columns == 0:
        raise ValueError(f"{right.name} has no columns; pass at least one feature")
    if is_one:
        return right, right
    source = Source.of(X, "X")
    has_names = needs_names or set(right.columns or ()) <= set(source.labels or ())
    columns = right.columns if has_names else None
    return read_matched(source, "X", columns, right.n_columns, "Y"), right


def _tidy(result: Array, rows: slice, is_square: bool) -> None:
    """Takes the rounding out of the bounds, and of each row's cosine with itself."""
    block = result[rows, : rows.stop] if is_square else result[rows]
    np.clip(block, -1, 1, out=block)
    if is_square:
        np.fill_diagonal(result[rows, rows], result[rows, rows].diagonal() != 0)


def _scan(left: Table, right: Table, result: Array, n_threads: int) -> None:
    """Where only NaN is missing. Of a square result, it fills the lower triangle."""
    store = store_for(right.values).of(right, COSINE, result.dtype)
    source = PAIRWISE_COSINES if store.has_gaps else MASKED_COSINES
    for rows in row_blocks(left.n_rows, sum(store.shape)):
        vectors, _ = COSINE.encode(left, rows)
        n_needed = rows.stop if right is left else right.n_rows
        store.kernel.score(vectors, source, result[rows], n_threads, n_needed)
        if store.has_gaps:
            _redo_cancelled(result[rows, :n_needed], vectors, right, n_threads)
        _tidy(result, rows, right is left)


def _redo_cancelled(cosines: Array, vectors: Floats, right: Table, n_threads: int) -> None:
    """Fill the NaNs that a sparse scan leaves (see csrc/sparse.h), from dense rows."""
    cancelled = np.isnan(cosines)
    for query in np.flatnonzero(cancelled.any(axis=1)):
        ids = np.flatnonzero(cancelled[query])
        for block in row_blocks(len(ids), vectors.shape[1]):
            dense = right.block(ids[block])
            cosines[query, ids[block]] = masked_cosine(vectors[query], dense, n_threads=n_threads)
