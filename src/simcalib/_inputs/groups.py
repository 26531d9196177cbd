"""The argument `by`: the group of each row, such as its person, its school or its device."""

from typing import Any

import numpy as np

from .._kernels import Ids
from .column import Column
from .columns import positions_of
from .source import Source


def read_key(source: Source, given: Any, name: str, positions: list[int]) -> Column:
    """The argument `name`, which has an entry for each row, or names a column or a level of the
    index. A column's position is added to `positions`."""
    n = source.shape[0]
    if np.ndim(given) and not isinstance(given, tuple):
        if np.shape(given) != (n,):
            raise ValueError(
                f"{name} has the shape {np.shape(given)}; pass one column's name, or one entry for "
                f"each of the {n} rows"
            )
        return Column.of(name, given)
    levels = [] if given in (source.labels or ()) else source.index_levels()
    if named := [level for level in levels if level.label == given]:
        return named[0]
    positions.extend(positions_of([given], name, source.labels, source.shape[1]))
    return source.columns[positions[-1]]


def read_groups(source: Source, by: Any, positions: list[int]) -> Ids:
    """The number of each row's group, from 0. With several keys, a group is a combination.

    A list of as many entries as there are rows is one key. A shorter one, or a table, has several.
    """
    n, d = source.shape
    keys = [by]
    if isinstance(by, list) and len(by) != n and 0 < len(by) <= d + len(source.index_levels()):
        keys = by
    elif getattr(by, "ndim", 0) == 2 or hasattr(by, "columns"):
        keys = list(Source.of(by, "by").parts())
    groups = np.zeros(n, np.int64)
    for count, key in enumerate(keys):
        own = _numbered(read_key(source, key, "by", positions))
        groups = np.unique(groups * n + own, return_inverse=True)[1] if count else own
    return groups


def _numbered(column: Column) -> Ids:
    """By their names, so that the order of the rows does not count."""
    if column.gaps.any():
        row = column.gaps.argmax()
        raise ValueError(f"row {row} of X has no group in `by`; give it one, or drop it")
    numbers = {name: k for k, name in enumerate(sorted(column.distinct, key=str))}
    return np.fromiter(map(numbers.__getitem__, column.objects().tolist()), np.int64)
