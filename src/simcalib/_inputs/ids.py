"""An argument of row numbers."""

from typing import Any

import numpy as np

from .._kernels import Ids


def check_ids(ids: Any, n: int) -> Ids:
    given = np.asarray(ids)
    if given.size and given.dtype.kind not in "iu":
        raise TypeError(f"ids has the dtype {given.dtype}; pass row numbers")
    outside = given[(given < 0) | (given >= n)]
    if len(outside):
        raise ValueError(f"ids holds {outside[0]}; pass row numbers from 0 to {n - 1}")
    return given.astype(np.int64)
