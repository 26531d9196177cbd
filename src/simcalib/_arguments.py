"""Reads the array arguments of `Index`: the candidates, the queries and `out`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._dask import BlockedRows, is_dask_array
from ._fitted import LEARNED, Fitted, Recipe
from ._missing import read_missing
from ._parameters import check_float_dtype
from ._table import SparseTable, Table, read_table


def read_candidates(candidates: Any, recipe: Recipe, dtype: DTypeLike | None) -> Fitted:
    is_dask = is_dask_array(candidates)
    if is_dask and np.isnan(candidates.shape).any():
        raise ValueError("candidates has unknown chunk sizes; call compute_chunk_sizes() on it")
    # A Dask array's shape and type are checked on a stand-in, and its entries block by block.
    stand_in = (
        np.broadcast_to(np.zeros((), candidates.dtype), candidates.shape) if is_dask else None
    )
    table = read_table(candidates if stand_in is None else stand_in, "candidates", vector_ok=False)
    dtype = table.float_dtype if dtype is None else check_float_dtype(dtype)
    n, d = table.values.shape
    if n == 0 or d == 0:
        raise ValueError("candidates is empty; pass at least one row and one column")
    if recipe.estimator == "projection":
        recipe.settings.check_order(min(recipe.sample or n, n, d), "candidates")
    elif recipe.estimator in LEARNED and isinstance(table, SparseTable):
        raise ValueError(
            f"estimator {recipe.estimator!r} needs dense candidates; for sparse ones, "
            'choose estimator="projection" or "masked"'
        )
    rows = BlockedRows(candidates, dtype) if is_dask else table.complete_rows(dtype)
    data_eps = float(max(np.finfo(dtype).eps, np.finfo(table.float_dtype).eps))
    return Fitted(recipe, rows, data_eps, table.row_labels, table.columns)


def read_queries(fitted: Fitted, queries: ArrayLike, missing: Any) -> Table:
    table = read_table(queries, "queries")
    columns = table.columns or fitted.columns  # in the user's order
    table.match(fitted.candidates.shape[1], fitted.columns, "the index")
    if missing is not None:
        table.missing = read_missing(missing, table.values.shape, columns)
    return table


def check_out(out: Any, shape: tuple[int, int], dtype: np.dtype[Any], table: Table) -> NDArray[Any]:
    wanted = shape[1:] if table.is_vector else shape
    remedy = f"pass a writable C-contiguous {dtype} array of shape {wanted}"
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out is a {type(out).__name__}; {remedy}")
    if out.shape != wanted or out.dtype != dtype:
        raise ValueError(f"out is {out.dtype} of shape {out.shape}; {remedy}")
    if not out.flags.carray:
        raise ValueError(f"out is read-only, strided or misaligned; {remedy}")
    if not isinstance(table, SparseTable) and np.may_share_memory(out, table.values):
        raise ValueError("out overlaps queries; pass a separate array")
    table.reject_infinity()  # before any of `out` is overwritten
    return np.asarray(out).reshape(shape)
