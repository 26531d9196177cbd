"""`masked_cosine`: the raw estimate, for any two sets of rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.scalars import check_threads
from .._inputs.table import Table, pair_result, read_table
from .._kernels import Array, Floats
from .._kernels.lapack import mirror_lower
from .._kernels.store import MASKED_COSINES, PAIRWISE_COSINES
from .._metrics.cosine import COSINE
from .._runtime.blocks import row_blocks
from .._runtime.threads import default_threads
from .._stores import store_for


def masked_cosine(X: ArrayLike, Y: ArrayLike | None = None, *, n_threads: int | None = None) -> Any:
    """The cosine of each pair of rows, over the features that both have.

    The result is an estimate, and need not be a valid (positive semi-definite) similarity.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, d) or (d,)
        NaN marks a missing feature.
    Y : array_like or sparse matrix of shape (n, d) or (d,), optional
        By default `X`, and the result is then exactly symmetric.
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
    """
    n_threads = check_threads(n_threads) or default_threads()
    left = read_table(X, "X")
    right = left if Y is None or Y is X else read_table(Y, "Y")
    if right.values.shape[1] == 0:
        raise ValueError(f"{right.name} has no columns; pass at least one feature")
    left.match(right.values.shape[1], right.columns, right.name)

    dtype = np.promote_types(left.float_dtype, right.float_dtype)
    result = np.empty((left.n_rows, right.n_rows), dtype)
    store = store_for(right.values).of(right, COSINE, dtype)
    source = PAIRWISE_COSINES if store.has_gaps else MASKED_COSINES
    for rows in row_blocks(left.n_rows, sum(store.shape)):
        vectors, _ = COSINE.encode(left, rows)
        n_needed = rows.stop if right is left else right.n_rows
        store.kernel.score(vectors, source, result[rows], n_threads, n_needed)
        if store.has_gaps:
            _redo_cancelled(result[rows, :n_needed], vectors, right, n_threads)
    if right is left:
        mirror_lower(result)
        np.fill_diagonal(result, result.diagonal() != 0)
    np.clip(result, -1, 1, out=result)
    return pair_result(result, left, right)


def _redo_cancelled(cosines: Array, vectors: Floats, right: Table, n_threads: int) -> None:
    """Fill the NaNs that a sparse scan leaves (see csrc/sparse.h), from dense rows."""
    cancelled = np.isnan(cosines)
    for query in np.flatnonzero(cancelled.any(axis=1)):
        ids = np.flatnonzero(cancelled[query])
        for block in row_blocks(len(ids), vectors.shape[1]):
            dense = right.block(ids[block])
            cosines[query, ids[block]] = masked_cosine(vectors[query], dense, n_threads=n_threads)
