"""`cosine_similarity`: scikit-learn's call, accepting gaps."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from .._estimators.batches import answer
from .._estimators.options import Options
from .._estimators.projection import Projection
from .._inputs.results import pair_result
from .._inputs.scalars import check_choice
from .._inputs.table import SparseTable, Table
from .._kernels import Array, DType, Reports
from .._kernels.lapack import gram
from .._metrics.cosine import COSINE
from .._runtime.blocks import row_blocks
from .._runtime.diagnostics import warn_of
from .._runtime.threads import default_threads
from .._stores import store_for
from .gappy_cosines import gappy_cosines
from .masked_cosine import read_pair


def cosine_similarity(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    dense_output: bool = True,
    *,
    estimator: str | None = None,
) -> Any:
    """A stand-in for scikit-learn's function that also accepts missing values.

    The result is always a block of one valid (positive semi-definite) similarity matrix. Unless
    `estimator` is given, the gaps decide how it is made.

    - Without gaps, it is scikit-learn's.
    - With gaps on one side, that side is calibrated against the other, as by `Index`.
    - With gaps on both sides, or in `X` alone, a ``"gaussian"`` model of the rows embeds them.
      If they are too few to learn from, their masked cosine is repaired by `nearest_correlation`.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, d)
        NaN marks a missing feature.
    Y : array_like or sparse matrix of shape (n, d), optional
        By default `X`. If both have the same column names, the columns are matched by name.
    dense_output : bool
        If false, and both arguments are sparse and complete, the result is sparse too.
    estimator : {"projection", "gaussian", "local"}, optional
        ``"projection"`` gives the valid result nearest to the masked cosines: by calibration if
        one side is complete, and otherwise by repair. The other two learn a model of the rows, as
        in `Index`. For the masked cosines themselves, call `masked_cosine`.

    Returns
    -------
    ndarray of shape (m, n)
        float32 if both arguments are. Like scikit-learn's, it has no labels.

    Examples
    --------
    >>> cosine_similarity([[3, 4, float("nan")]], [[3, 4, 0], [0, 0, 1]]).round(6)
    array([[1., 0.]])
    """
    if estimator is not None:
        check_choice(estimator, "estimator", ("projection", "gaussian", "local"))
    projects = estimator in (None, "projection")
    left, right = read_pair(X, Y, needs_names=False)
    dtype = np.promote_types(left.float_dtype, right.float_dtype)

    x = _complete_rows(left, dtype)
    y = x if right is left else _complete_rows(right, dtype)
    if left.n_rows == 0 or right.n_rows == 0:
        result = np.empty((left.n_rows, right.n_rows), dtype)
    elif x is not None and y is not None:
        result = _plain_cosines(x, y, dense_output)
        if scipy.sparse.issparse(result) and isinstance(X, scipy.sparse.spmatrix):
            result = scipy.sparse.csr_matrix(result)
    elif projects and y is not None:
        result, reports = _projected_cosines(left, right, dtype)
        warn_of(reports, left.name)
    elif projects and x is not None:
        transposed, reports = _projected_cosines(right, left, dtype)
        result = transposed.T
        warn_of(reports, right.name)
    else:
        result, reports = gappy_cosines(left, right, dtype, estimator)
        warn_of(reports, "X" if right is left else "X followed by Y")
    return pair_result(result, left, right, is_labelled=False)


# Rows, and the factors that bring them to unit length if they are not there yet.
Scaled = tuple[Any, Array | None]


def _complete_rows(table: Table, dtype: DType) -> Scaled | None:
    """None if the table has a gap."""
    if isinstance(table, SparseTable):
        unit = COSINE.encode_sparse(table).astype(dtype, copy=False)
        return None if np.isnan(table.values.data).any() else (unit, None)
    if table.values.dtype.itemsize <= 8:
        rows = table.values.astype(dtype, copy=False)
        limits = np.finfo(dtype)
        squares = np.einsum("ij,ij->i", rows, rows)
        # One pass shows that there is no gap or infinity, and that no product leaves the range.
        is_usual = (squares > limits.tiny**0.5) & (squares < limits.max**0.5)
        if is_usual.all() or not rows[~is_usual].any():
            return rows, 1 / np.sqrt(np.where(is_usual, squares, 1))
    unit = np.empty(table.values.shape, dtype)
    for block in row_blocks(*unit.shape):
        unit[block], reports = COSINE.encode(table, block)
        if np.any(reports["n_observed"] < unit.shape[1]):
            table.reject_infinity()
            return None
    return unit, None


def _plain_cosines(x: Scaled, y: Scaled, dense_output: bool) -> Any:
    def at_unit_length(side: Scaled) -> Any:
        return side[0] if side[1] is None else side[0] * side[1][:, None]

    m, d = x[0].shape
    if x is y:
        unit = at_unit_length(x)
        product: Any = gram(unit.T) if isinstance(unit, np.ndarray) else unit @ unit.T
    elif m < d and y[1] is not None:  # scaling the result is cheaper than scaling that side
        product = at_unit_length(x) @ y[0].T
        product *= y[1]
    elif y[0].shape[0] < d and x[1] is not None:
        product = x[0] @ at_unit_length(y).T
        product *= x[1][:, None]
    else:
        product = at_unit_length(x) @ at_unit_length(y).T
    return product.toarray() if dense_output and scipy.sparse.issparse(product) else product


def _projected_cosines(gappy: Table, complete: Table, dtype: DType) -> tuple[Array, Reports]:
    result = np.empty((gappy.n_rows, complete.n_rows), dtype)
    store = store_for(complete.values).of(complete, COSINE, dtype)
    pipeline = Projection.fit(store, Options(), default_threads()).pipeline(store, COSINE)
    return result, answer(pipeline, gappy, default_threads(), result)
