"""The `missing` argument, which names gaps without storing a NaN for each."""

from typing import Any

import numpy as np
import scipy.sparse

from .columns import Columns, column_order
from .conversion import is_pandas
from .sparse import to_csr


def read_missing(missing: Any, shape: tuple[int, int], columns: Columns | None) -> Any:
    """A boolean array or CSR matrix, of one row for all the queries or of one for each.

    A labelled mask is matched to the queries' `columns` by name.
    """
    m, d = shape
    if scipy.sparse.issparse(missing):
        mask = to_csr(missing, "missing") != 0
    else:
        mask = np.asarray(missing)
        if is_pandas(missing) and mask.dtype == bool and columns is not None:
            given = tuple(missing.axes[-1])
            if given != columns:
                mask = mask[..., column_order(given, "missing", columns, "queries")]
        if mask.ndim == 1 and (mask.dtype.kind in "iu" or mask.size == 0):
            mask = _mask_of(mask.astype(np.int64), d)
        mask = mask[None] if mask.ndim == 1 else mask
    if mask.dtype != bool or mask.shape not in ((1, d), (m, d)):
        raise ValueError(
            f"missing is {mask.dtype} of shape {np.shape(missing)}; pass column numbers, "
            f"or a boolean mask of shape ({d},) or ({m}, {d}), dense or sparse"
        )
    return mask


def _mask_of(columns: Any, d: int) -> Any:
    outside = np.flatnonzero((columns < 0) | (columns >= d))
    if len(outside):
        raise ValueError(
            f"missing[{outside[0]}] is {columns[outside[0]]}; pass column numbers from 0 to {d - 1}"
        )
    counts = np.bincount(columns, minlength=d)
    if counts.max() > 1:
        raise ValueError(
            f"missing repeats column {counts.argmax()}; if it is a mask, give it the dtype bool"
        )
    return counts > 0
