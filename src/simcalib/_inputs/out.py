"""The `out` argument, which takes a result with a row for each of a table's."""

from typing import Any

import numpy as np

from .._kernels import Array, DType
from .table import Table


def check_out(out: Any, width: int, dtype: DType, table: Table) -> Array:
    wanted = (width,) if table.is_vector else (table.n_rows, width)
    remedy = f"pass a writable C-contiguous {dtype} array of shape {wanted}"
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out is a {type(out).__name__}; {remedy}")
    if out.shape != wanted or out.dtype != dtype:
        raise ValueError(f"out is {out.dtype} of shape {out.shape}; {remedy}")
    if not out.flags.carray:
        raise ValueError(f"out is read-only, strided or misaligned; {remedy}")
    if isinstance(table.values, np.ndarray) and np.may_share_memory(out, table.values):
        raise ValueError(f"out overlaps {table.name}; pass a separate array")
    table.reject_infinity()  # before any of `out` is overwritten
    return np.asarray(out).reshape(table.n_rows, width)
