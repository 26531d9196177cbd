"""Matches the column labels of two arguments."""

from collections.abc import Hashable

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
