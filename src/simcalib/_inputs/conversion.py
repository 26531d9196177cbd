"""Turns whatever holds the user's numbers into a real NumPy array, with NaN for a gap."""

import sys
from collections.abc import Sequence, Sized
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from .._kernels import Array, Floats

REAL_KINDS = "biuf"


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, (pandas.DataFrame, pandas.Series))


def element(name: str, position: Sequence[int]) -> str:
    """For example "queries[2, 5]"."""
    return f"{name}[{', '.join(map(str, position))}]" if len(position) else name


def to_real_array(data: Any, name: str) -> Array:
    """The result has any real dtype and layout, and may share memory with `data`."""
    if is_pandas(data):
        return _from_pandas(data, name)
    # np.asarray would drop the masks of a list's rows.
    if isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data)):
        data = [row.tolist() if np.ma.isMaskedArray(row) else row for row in data]
    if np.ma.isMaskedArray(data):
        gap: Any = np.nan if data.dtype.kind in REAL_KINDS else None
        data = np.where(np.ma.getmaskarray(data), gap, data.data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise _ragged(data, name) from error
    if array.dtype.kind in REAL_KINDS:
        return array
    if array.dtype.kind in "mMV":
        raise TypeError(f"{name} has dtype {array.dtype}; convert it to real numbers")
    if array.dtype.kind == "c" and array.size:
        position = np.unravel_index(np.argmax(array.imag != 0), array.shape)
        raise not_real(array[position].item(), name, position)
    # From `data` again: one string in a list makes strings of all its numbers.
    return _from_objects(np.asarray(data, dtype=object), name)


def _from_pandas(data: Any, name: str) -> Array:
    dtypes = set(data.dtypes) if data.ndim == 2 else {data.dtype}
    if any(dtype.kind not in REAL_KINDS for dtype in dtypes):
        return _from_objects(data.astype(object).to_numpy(), name)
    is_single = all(dtype.type is np.float32 for dtype in dtypes)
    return np.asarray(data.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan))


def _from_objects(objects: Array, name: str) -> Floats:
    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    values = np.empty(objects.shape)
    for position, item in np.ndenumerate(objects):
        if item is None or item is pandas_na or item is np.ma.masked:
            values[position] = np.nan
        elif isinstance(item, Real | Decimal | np.bool_):
            try:
                values[position] = float(item)
            except OverflowError:
                values[position] = np.inf
        else:
            raise not_real(item, name, position)
    return values


def not_real(item: object, name: str, position: Sequence[Any]) -> TypeError:
    if isinstance(item, complex | np.complexfloating):
        kind = "complex"
        remedy = "pass the real and imaginary parts as separate features"
    else:
        kind = "text" if isinstance(item, str | bytes) else f"a {type(item).__name__}"
        remedy = "pass an array of real numbers, with NaN or None for a missing value"
    return TypeError(f"{element(name, position)} is {kind} ({item!r:.40}); {remedy}")


def _ragged(rows: Any, name: str) -> ValueError:
    lengths = [len(row) if isinstance(row, Sized) else None for row in rows]
    odd = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
    cause = "has nested entries" if odd is None else f"has rows of unequal length, first row {odd}"
    return ValueError(f"{name} {cause}; give each row one number a feature, with NaN for a gap")
