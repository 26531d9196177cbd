"""`cosine_similarity`: scikit-learn's call, accepting gaps."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from ._diagnostics import warn_of
from ._index import Index
from ._kernels.lapack import mirror_lower
from ._kernels.reports import STATUS_CODES
from ._masked_cosine import masked_cosine
from ._nearest_correlation import nearest_correlation
from ._table import Reports, SparseTable, Table, read_table, row_blocks

# With gaps on both sides, this many complete rows are enough to calibrate against: see
# GappyMatrix in benchmarks/matrices.py.
ENOUGH_COMPLETE_ROWS = 50
# Repair holds several matrices of this order, and takes minutes.
MAX_REPAIRED_ROWS = 10_000


def cosine_similarity(X: ArrayLike, Y: ArrayLike | None = None, dense_output: bool = True) -> Any:
    """A stand-in for scikit-learn's function that also accepts missing values.

    The result is always a block of one valid (positive semi-definite) similarity matrix.

    - Without gaps, it is scikit-learn's.
    - With gaps on one side, that side is calibrated against the other, as by `Index`.
    - With gaps on both sides, or in `X` alone, the rows with gaps are embedded by a
      ``"gaussian"`` index of the complete rows, if those are enough. Otherwise the masked cosine
      of all the rows is repaired by `nearest_correlation`, for up to 10,000 rows.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, d)
        NaN marks a missing feature.
    Y : array_like or sparse matrix of shape (n, d), optional
        By default `X`. If both have the same column names, the columns are matched by name.
    dense_output : bool
        If false, and both arguments are sparse and complete, the result is sparse too.

    Returns
    -------
    ndarray of shape (m, n)
        float32 if both arguments are. Like scikit-learn's, it has no labels.

    Examples
    --------
    >>> cosine_similarity([[3, 4, float("nan")]], [[3, 4, 0], [0, 0, 1]]).round(6)
    array([[1., 0.]])
    """
    left = read_table(X, "X")
    right = left if Y is None or Y is X else read_table(Y, "Y")
    if right.values.shape[1] == 0:
        raise ValueError(f"{right.name} has no columns; pass at least one feature")
    same_names = left.columns and right.columns and set(left.columns) == set(right.columns)
    left.match(right.values.shape[1], right.columns if same_names else None, right.name)
    dtype = np.promote_types(left.float_dtype, right.float_dtype)

    x = _complete_rows(left, dtype)
    y = x if right is left else _complete_rows(right, dtype)
    if left.n_rows == 0 or right.n_rows == 0:
        result = np.empty((left.n_rows, right.n_rows), dtype)
    elif x is not None and y is not None:
        result = _plain_cosines(x, y, dense_output)
        if scipy.sparse.issparse(result) and isinstance(X, scipy.sparse.spmatrix):
            result = scipy.sparse.csr_matrix(result)
    elif y is not None:
        result = Index(right.values, dtype=dtype).similarity(left.values)
    elif x is not None:
        result = Index(left.values, dtype=dtype).similarity(right.values).T
    else:
        result, reports = _gappy_cosines(left, right, dtype)
        warn_of(reports, "X" if right is left else "X followed by Y")
    if left.is_vector or right.is_vector:
        return result[0 if left.is_vector else slice(None), 0 if right.is_vector else slice(None)]
    return result


# Rows, and the factors that bring them to unit length if they are not there yet.
Scaled = tuple[Any, NDArray[Any] | None]


def _complete_rows(table: Table, dtype: np.dtype[Any]) -> Scaled | None:
    """None if the table has a gap."""
    if isinstance(table, SparseTable):
        unit = table.unit_csr(dtype)
        return None if np.isnan(table.values.data).any() else (unit, None)
    if table.values.dtype.itemsize <= 8:
        rows, limits = table.values.astype(dtype, copy=False), np.finfo(dtype)
        squares = np.einsum("ij,ij->i", rows, rows)
        # One pass shows that there is no gap or infinity, and that no product leaves the range.
        is_usual = (squares > limits.tiny**0.5) & (squares < limits.max**0.5)
        if is_usual.all() or not rows[~is_usual].any():
            return rows, 1 / np.sqrt(np.where(is_usual, squares, 1))
    unit = np.empty(table.values.shape, dtype)
    for block in row_blocks(*unit.shape):
        unit[block], reports = table.unit_block(block)
        if np.any(reports["n_observed"] < unit.shape[1]):
            table.reject_infinity()
            return None
    return unit, None


def _plain_cosines(x: Scaled, y: Scaled, dense_output: bool) -> Any:
    def at_unit_length(side: Scaled) -> Any:
        return side[0] if side[1] is None else side[0] * side[1][:, None]

    (m, d), n = x[0].shape, y[0].shape[0]
    if x is y:
        unit = at_unit_length(x)
        product = unit @ unit.T
    elif m < d and y[1] is not None:  # scaling the result is cheaper than scaling that side
        product = at_unit_length(x) @ y[0].T
        product *= y[1]
    elif n < d and x[1] is not None:
        product = x[0] @ at_unit_length(y).T
        product *= x[1][:, None]
    else:
        product = at_unit_length(x) @ at_unit_length(y).T
    return product.toarray() if dense_output and scipy.sparse.issparse(product) else product


def _gappy_cosines(left: Table, right: Table, dtype: np.dtype[Any]) -> tuple[NDArray[Any], Reports]:
    tables = [left] if right is left else [left, right]
    reports = np.concatenate(
        [table.unit_block(rows)[1] for table in tables for rows in row_blocks(*table.values.shape)]
    )
    is_sparse = any(isinstance(table, SparseTable) for table in tables)
    rows: Any = (
        scipy.sparse.vstack([scipy.sparse.csr_array(table.values) for table in tables], "csr")
        if is_sparse
        else np.vstack([table.values for table in tables])
    )
    is_complete = reports["status"] == STATUS_CODES["complete"]
    used = np.flatnonzero(reports["status"] != STATUS_CODES["empty"])
    m, first_of_y = left.n_rows, 0 if right is left else left.n_rows

    if is_complete.sum() >= ENOUGH_COMPLETE_ROWS and not is_sparse:
        vectors = np.zeros(rows.shape, dtype)
        vectors[used] = Index(rows[is_complete], "gaussian", dtype=dtype).embed(rows[used])
        result = vectors[:m] @ vectors[first_of_y:].T
    elif len(used) <= MAX_REPAIRED_ROWS:
        whole = np.zeros((len(reports),) * 2, dtype)
        raw = masked_cosine(rows[used].astype(np.float64))
        whole[np.ix_(used, used)] = nearest_correlation(raw)
        result = np.ascontiguousarray(whole[:m, first_of_y:])
    else:
        raise ValueError(
            f"X and Y have too few complete dense rows to calibrate against, and {len(used):,} "
            f"rows are too many to repair (at most {MAX_REPAIRED_ROWS:,}); fill the gaps with "
            "simcalib.complete, or search the complete rows with simcalib.Index"
        )
    if right is left:
        mirror_lower(result)
        result[used, used] = 1
    return result, reports
