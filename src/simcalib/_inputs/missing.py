"""The `missing` argument, which names gaps without storing a NaN for each."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import scipy.sparse

from .._kernels import Array
from .columns import Columns, column_order, positions_of
from .conversion import is_null, is_pandas, keeping_gaps
from .source import SAVED_LABELS, Source
from .sparse import to_csr


def read_missing(
    missing: Any, shape: tuple[int, ...], columns: Columns | None, order: list[int] | None = None
) -> Any:
    """A boolean array or CSR matrix, of one row for all the queries or of one for each.

    It has the matched queries' `columns`. Numbers and unlabelled masks go by the queries as they
    were given, where those columns had the positions `order`, and were as many as `shape` ends in.
    """
    m, d = shape[0], shape[-1]
    if scipy.sparse.issparse(missing):
        mask = to_csr(missing, "missing") != 0
    else:
        mask, labels = as_mask(missing)
        if mask.dtype.kind in "OUT" and mask.size:
            names = mask.ravel().tolist() if mask.ndim < 2 else list(missing)
            named = positions_of(names, "missing", columns, shape[1])
            mask, d, order = np.isin(np.arange(shape[1]), named), shape[1], None
        elif mask.ndim == 1 and (mask.dtype.kind in "iu" or mask.size == 0) and not labels:
            mask = _mask_of(mask.astype(np.int64), d)
        elif labels and columns and not _are_made_up(labels, columns, missing):
            d, order = shape[1], None
            if labels != columns:
                known = (*columns, *SAVED_LABELS.intersection(labels).difference(columns))
                positions = column_order(labels, "missing", known, "queries", may_lack=True)
                mask = np.insert(mask, len(labels), False, axis=-1)[..., positions[:d]]
        mask = mask[None] if mask.ndim == 1 else mask
    if mask.dtype != bool or mask.shape not in ((1, d), (m, d)):
        raise ValueError(
            f"missing is {mask.dtype} of shape {np.shape(missing)}; pass column names or numbers, "
            f"or a boolean mask of shape ({d},) or ({m}, {d}), dense or sparse"
        )
    if order is None:
        return mask
    return mask[:, order] if d else np.ones((1, len(order)), bool)  # an absent one is NaN anyway


def as_mask(missing: Any) -> tuple[Array, Columns | None]:
    """As an array, which is boolean if it is a mask; and then its labels. A null is a gap."""
    read = Source.of if isinstance(missing, Mapping) else Source.of_frame
    if source := read(missing, "missing"):
        values, labels = source.numbers()[0 if source.is_vector else ...], source.labels
        is_mask = np.isin(np.nan_to_num(values), (0, 1)).all()
        return (values != 0, labels) if is_mask else (values.astype(float), None)
    mask = np.asarray(list(missing) if isinstance(missing, Set) else keeping_gaps(missing))
    if is_pandas(missing) and mask.dtype.kind in "iuf" and len(mask) > 2:
        mask = mask == 1 if np.isin(mask, (0, 1)).all() else mask  # as positions, some would repeat
    if mask.dtype == object and mask.ndim and mask.size:
        is_known = np.array([not is_null(item) for item in mask.flat]).reshape(mask.shape)
        if all(isinstance(item, bool | np.bool_) for item in mask[is_known]):
            mask = np.where(is_known, mask, True).astype(bool)
    return mask, tuple(missing.index) if is_pandas(missing) and mask.dtype == bool else None


def _are_made_up(labels: Columns, columns: Columns, missing: Any) -> bool:
    """As polars and a pandas Series make them up, for a mask that had none."""
    if is_pandas(missing):
        return missing.ndim == 1 and labels == tuple(range(len(labels))) and 0 not in columns
    return labels[0] == "column_0" and labels[0] not in columns


def _mask_of(columns: Any, d: int) -> Any:
    outside = np.flatnonzero((columns < 0) | (columns >= d))
    if len(outside):
        raise ValueError(
            f"missing[{outside[0]}] is {columns[outside[0]]}; pass column numbers from 0 to {d - 1}"
        )
    counts = np.bincount(columns, minlength=d)
    if counts.max(initial=0) > 1:
        raise ValueError(
            f"missing repeats column {counts.argmax()}; if it is a mask, give it the dtype bool"
        )
    return counts > 0
