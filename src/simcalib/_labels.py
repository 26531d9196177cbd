"""Matches the column labels of two arguments, and joins their row labels."""

from collections.abc import Hashable
from typing import Any

Columns = tuple[Hashable, ...]


def column_order(given: Columns, name: str, wanted: Columns, other: str) -> list[int]:
    positions = {column: position for position, column in enumerate(given)}
    known = set(wanted)
    for column in given:
        if column not in known:
            raise ValueError(
                f"{name} has a column {column!r} that {other} lacks; rename or drop it, "
                "or pass a plain array to match columns by position"
            )
    for column in wanted:
        if column not in positions:
            raise ValueError(f"{name} lacks the column {column!r}; add it, with NaN if missing")
    for columns, owner in (given, name), (wanted, other):
        if len(columns) > len(known):
            repeated = next(column for column in columns if columns.count(column) > 1)
            raise ValueError(
                f"{owner} has several columns named {repeated!r}; rename them, "
                "or give both the same columns in the same order"
            )
    return [positions[column] for column in wanted]


def join_labels(first: Any, n_first: int, second: Any, n_second: int) -> Any:
    """A pandas index, with row numbers for a part that has no labels; None if neither has."""
    if first is None and second is None:
        return None
    import pandas

    second = range(n_first, n_first + n_second) if second is None else second
    first = pandas.RangeIndex(n_first) if first is None else first
    return first.append(second if isinstance(second, pandas.Index) else pandas.Index(second))
