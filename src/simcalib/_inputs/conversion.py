"""Turns whatever holds the user's numbers into a real NumPy array, with NaN for a gap."""

import sys
from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from functools import partial
from numbers import Complex, Number, Real
from typing import Any

import numpy as np

from .._kernels import Array, Floats
from .columns import Columns

REAL_KINDS = "biuf"
# NumPy turns these into floats as we would, None into NaN.
PLAIN_TYPES = {float, int, bool, type(None), np.float64, np.float32, np.int64}
# From here on, float64 no longer holds every integer.
LONG = 2**53
ROW_TYPES = list, tuple, np.ndarray
# Names the entry at a position.
Where = Callable[[Sequence[int]], str]


def element(name: str, position: Sequence[int], columns: Columns | None = None) -> str:
    """For example "queries[2, 5] (column 'age')"."""
    if not len(position):
        return name
    entry = f"{name}[{', '.join(map(str, position))}]"
    if not columns or (label := repr(columns[position[-1]])) == str(position[-1]):
        return entry
    return f"{entry} (column {label})"


def in_column(name: str, j: int, columns: Columns | None, is_vector: bool = False) -> Where:
    """Names the entries of one column of a table, or of one row."""
    return lambda position: element(name, (*position, j)[is_vector:], columns)


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, (pandas.DataFrame, pandas.Series))


def is_null(item: Any) -> bool:
    """Any mark of a gap but NaN."""
    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    return item is None or item is pandas_na or item is np.ma.masked


def is_blank(item: Any) -> bool:
    """A null, NaN, or text of only spaces. An array is none of these, whatever it holds."""
    if isinstance(item, str):
        return not item.strip()
    return is_null(item) or (differs := item != item) is True or differs is np.True_


def is_number(item: Any) -> bool:
    is_decimal = isinstance(item, Number) and not isinstance(item, Complex)
    return (is_decimal or isinstance(item, Real | np.bool_)) and type(item) is not np.timedelta64


def keeping_gaps(data: Any) -> Any:
    """In a form whose gaps `np.asarray` does not drop."""
    if type(data).__module__.startswith("dask.array"):
        data = data.compute()
    if hasattr(getattr(data, "type", None), "index_type"):  # an Arrow dictionary
        return data.to_pylist()
    if isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data)):
        return [row.tolist() if np.ma.isMaskedArray(row) else row for row in data]
    if np.ma.isMaskedArray(data):
        is_long = data.dtype.kind in "iu" and np.any(np.abs(data.data, dtype=float) >= LONG)
        gap: Any = np.nan if data.dtype.kind in REAL_KINDS and not is_long else None
        return np.where(np.ma.getmaskarray(data), gap, data.data)
    return data


def as_array(data: Any, name: str) -> Array:
    """Of any dtype, with text as objects. A column of lists or arrays, such as embeddings, gives a
    row for each, and a null among those a row of gaps."""
    data = keeping_gaps(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise _ragged(data, name) from error
    if array.dtype.kind in "SUT":  # one string in a list makes strings of all its numbers
        array = np.asarray(data, dtype=object)
    if array.dtype == object and array.ndim == 1:
        for row in (item for item in array if isinstance(item, ROW_TYPES)):
            blank = np.full(len(row), np.nan, "f4")
            return as_array([blank if is_blank(item) else item for item in array], name)
    return array


def to_real_array(data: Any, name: str, columns: Columns | None = None) -> Array:
    """The result has any real dtype and layout, and may share memory with `data`."""
    array, where = as_array(data, name), partial(element, name, columns=columns)
    if array.dtype.kind in REAL_KINDS:
        return array
    if array.dtype.kind in "mMV":
        raise TypeError(f"{name} has dtype {array.dtype}; convert it to real numbers")
    if array.dtype.kind == "c" and array.size:
        position: Any = np.unravel_index(np.argmax(array.imag != 0), array.shape)
        raise not_real(array[position].item(), where(list(map(int, position))))
    return from_objects(array.astype(object, copy=False), where)


def from_objects(objects: Array, where: Where, parses_text: bool = False) -> Floats:
    if set(map(type, objects.flat)) <= PLAIN_TYPES:
        with suppress(OverflowError):
            return objects.astype(np.float64)
    values = np.empty(objects.shape)
    for position, item in np.ndenumerate(objects):
        if is_null(item):
            values[position] = np.nan
        elif is_number(item) or (parses_text and parses(item)):
            try:
                values[position] = float(item)
            except OverflowError:
                values[position] = np.inf
        else:
            # One word makes a file's reader keep all of a column's numbers as text.
            entries = np.ndenumerate(objects) if parses(item) else ()
            words = (own for own in entries if isinstance(own[1], str) and not parses(own[1]))
            position, item = next(words, (position, item))
            raise not_real(item, where(position))
    return values


def parses(item: Any) -> bool:
    """Whether it is the text of a number. Only Python takes "2011_12" for one."""
    with suppress(ValueError):
        is_text = isinstance(item, str | bytes) and "_" not in str(item)
        return is_text and isinstance(float(item), float)
    return False


def not_real(item: object, where: str) -> TypeError:
    if isinstance(item, complex | np.complexfloating):
        kind = "complex"
        remedy = "pass the real and imaginary parts as separate features"
    else:
        kind = "text" if isinstance(item, str | bytes) else f"a {type(item).__name__}"
        remedy = (
            "pass real numbers, with NaN or None for a missing value. To search a table with "
            'text or dates, build the index with metric="mixed"'
        )
    return TypeError(f"{where} is {kind} ({item!r:.40}); {remedy}")


def _ragged(rows: Any, name: str) -> ValueError:
    lengths = [len(row) if isinstance(row, Sized) else None for row in rows]
    odd = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
    cause = "has nested entries" if odd is None else f"has rows of unequal length, first row {odd}"
    return ValueError(f"{name} {cause}; give each row one number a feature, with NaN for a gap")
