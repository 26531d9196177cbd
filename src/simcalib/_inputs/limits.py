"""The arguments `detection_limit` and `upper_limit`, and numbers given by column or by cell."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Floats, Ids, Mask
from .._runtime.blocks import row_blocks
from .columns import name_columns
from .conversion import as_array, is_pandas, to_real_array
from .fields import EMPTY, NUMBER
from .source import Source
from .table import Table

# The arguments, each with its word for the end of a column's entries.
WORDS = {"detection_limit": "min", "upper_limit": "max"}


class Limits(NamedTuple):
    """A gap lies below its lower limit or above its upper one. NaN is no limit.

    For a table (n, d), each has the shape (1, d) or (n, d).
    """

    lower: Floats
    upper: Floats

    @property
    def exist(self) -> Mask:
        return np.asarray(~np.isnan(self.lower) | ~np.isnan(self.upper))

    @property
    def are_both(self) -> Mask:
        return np.asarray(self.lower <= self.upper)

    @property
    def are_by_cell(self) -> bool:
        return max(map(len, self)) > 1

    def map(self, function: Callable[[Floats], Floats]) -> Self:
        return type(self)(function(self.lower), function(self.upper))

    def of_rows(self, rows: slice | Ids) -> Self:
        return self.map(lambda own: own[rows] if len(own) > 1 else own)

    def of_columns(self, columns: Ids) -> Self:
        return self.map(lambda own: own[:, columns])

    def at(self, cells: Mask) -> Self:
        """An entry for each of those."""
        return self.map(lambda own: np.broadcast_to(own, cells.shape)[cells])

    def sides(self, fills: Floats) -> tuple[Floats, Floats]:
        """The ends of the range beyond the nearer limit, for fills in the limits' shape."""
        is_below = self.is_nearer_lower(fills)
        lows, highs = np.where(is_below, np.nan, self.upper), np.where(is_below, self.lower, np.nan)
        return np.fmax(lows, -np.inf), np.fmin(highs, np.inf)

    def is_nearer_lower(self, values: Floats) -> Mask:
        """It is also true without any limit."""
        return np.asarray(np.isnan(self.upper) | (values < self.lower / 2 + self.upper / 2))

    def without(self, cells: Mask) -> Self:
        return self.map(lambda own: np.where(cells, np.nan, own)) if cells.any() else self


def given_limits(detection_limit: Any, upper_limit: Any) -> dict[str, Any]:
    """Those of the two arguments that were passed, by name."""
    both = zip(WORDS, (detection_limit, upper_limit), strict=True)
    return {name: given for name, given in both if given is not None}


def read_limits(given: dict[str, Any], table: Table, lows: Floats, highs: Floats) -> Limits:
    """From `given_limits`, and the least and the greatest entry of each column."""
    is_coded = np.array([field.kind not in (NUMBER, EMPTY) for field in table.fields()], bool)
    sides = []
    for (name, word), ends in zip(WORDS.items(), (lows, highs), strict=True):
        items = by_cell(given.get(name), name, table)
        if texts := {item for item in items if isinstance(item, str)} - {word}:
            raise ValueError(
                f"{name} has {texts.pop()!r}; pass {word!r}, a number, one for each column, or a "
                "dict"
            )
        items = [ends[j] if isinstance(item, str) else item for j, item in enumerate(items)]
        sides.append(side := read_cells(items, name, table))
        refuse(np.isinf(side), table, f"{name} is infinite for {{}}; pass NaN for no limit")
        cause = "holds categories or dates; pass a dict of the others"
        refuse(is_coded & ~np.isnan(side), table, f"there is a {name} for {{}}, which {cause}")
    limits = Limits(*sides)
    message = "upper_limit is below detection_limit for {}; swap them"
    refuse(limits.upper < limits.lower, table, message)
    check_entries(table, limits)
    return limits


def check_entries(table: Table, limits: Limits) -> None:
    """An entry may have been rounded to the table's type from the limit itself."""
    with np.errstate(over="ignore"):
        rounded = limits.map(lambda own: own.astype(table.float_dtype))
    ends = Limits(np.minimum(limits.lower, rounded.lower), np.maximum(limits.upper, rounded.upper))
    for rows in row_blocks(*table.values.shape):
        block, (lower, upper) = table.block(rows), ends.of_rows(rows)
        for is_beyond, message in (
            (block < lower, "below its detection_limit; lower"),
            (block > upper, "above its upper_limit; raise"),
        ):
            if is_beyond.any():
                marks = replace(table, values=is_beyond, first_row=table.first_row + rows.start)
                entry = Table.first(marks, lambda own: own > 0)
                raise ValueError(f"{entry} is {message} the limit, or make such entries gaps")


def by_cell(given: Any, name: str, table: Table) -> list[Any]:
    """As `Table.by_column`, but the argument may also have the shape of the user's table."""
    if frame := Source.of_frame(given, name):
        is_alike = frame.labels == table.given_columns()[0]
        parts = list(frame.parts())
        given = parts if is_alike else dict(zip(frame.labels or (), parts, strict=True))
    elif getattr(given, "ndim", 0) > 1 or (isinstance(given, list) and all(map(np.ndim, given))):
        cells, d = as_array(given, name), table.given_columns()[1]
        if cells.shape != (table.n_rows, d):
            raise ValueError(
                f"{name} has the shape {cells.shape}; pass one for each of the {d} columns, or "
                f"the shape {(table.n_rows, d)} for each cell of "
                f"{name_columns(np.arange(table.n_columns), table.columns)}"
            )
        given = list(cells.T)
    return table.by_column(given, name)


def read_cells(items: list[Any], name: str, table: Table) -> Floats:
    """From an item for each column: a number, None, or one of those for each row. The result has
    NaN for None, and only one row if no item has more."""
    if not any(map(np.ndim, items)):
        return to_real_array(items, name).astype(np.float64)[None]
    cells, labels = np.empty(table.values.shape), table.row_labels
    for j, item in enumerate(items):
        where = f"{name} for {name_columns(np.array([j]), table.columns)}"
        if np.shape(item) not in ((), (table.n_rows,)):
            raise ValueError(
                f"{where} has the shape {np.shape(item)}; pass one number, or one for each of the "
                f"{table.n_rows} rows"
            )
        if is_pandas(item) and labels is not None and not item.index.equals(labels):
            raise ValueError(f"{where} has other row labels than X; reindex it, or pass an array")
        cells[:, j] = to_real_array(item if np.ndim(item) else [item], where)
    return cells


def refuse(is_bad: Mask, table: Table, message: str) -> None:
    """Raises the message, with the columns of any bad cell in its braces."""
    if len(columns := np.flatnonzero(is_bad.any(axis=0))):
        raise ValueError(message.format(name_columns(columns, table.columns)))
