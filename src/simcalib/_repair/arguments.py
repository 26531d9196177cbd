"""Reads the matrix to repair, and the masks and weights that go with it."""

from typing import Any

import numpy as np

from .._inputs.columns import Columns, column_order
from .._inputs.symmetric import ROUNDING, find_asymmetry
from .._inputs.table import Table, read_table
from .._kernels import Floats, Mask
from .._solvers.eigenbasis import check_order

# Beside an entry this large, a unit diagonal is lost in rounding.
LARGEST_ENTRY = 1e8


def read_square(data: Any, name: str) -> tuple[Table, Floats]:
    table = read_table(data, name, vector_ok=False)
    n, width = table.values.shape
    if n != width:
        raise ValueError(f"{name} has shape ({n}, {width}); pass a square matrix")
    remedy = "repair it in blocks, or use simcalib.Index.embed on the rows that it came from"
    check_order(n, f"{name}, with {n:,} rows,", remedy)
    table.reject_infinity()
    return table, table.block(slice(None))


def symmetrised(table: Table, matrix: Floats, size: float) -> Floats:
    """`matrix` is the table's, scaled to `size`. An entry that is NaN takes its mirror's value."""
    if asymmetry := find_asymmetry(table, matrix, size):
        raise ValueError(f"{asymmetry}; average it with its transpose")
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    return np.ascontiguousarray((matrix + matrix.T) / 2)


def as_target(table: Table, correlations: Floats, remedy: str) -> Floats:
    """`correlations` is the table, in units where its diagonal should be 1."""
    size = np.nanmax(np.abs(correlations), initial=1)
    if size > LARGEST_ENTRY:
        i, j = np.argwhere(np.abs(correlations) > LARGEST_ENTRY)[0]
        raise ValueError(f"{table.name}[{i}, {j}] is far from any correlation; {remedy}")
    return symmetrised(table, correlations, size)


def read_fixed(fixed: Any, table: Table, target: Floats) -> Mask | None:
    """The fixed entries off the diagonal, if there are any."""
    if fixed is None:
        return None
    name = table.name
    marks = _aligned(read_table(fixed, "fixed", vector_ok=False), table)
    if marks.values.shape != target.shape:
        raise ValueError(f"fixed has shape {marks.values.shape}; pass {name}'s, {target.shape}")
    if odd := marks.first(lambda block: (block != 0) & (block != 1)):
        raise ValueError(
            f"{odd} is not a boolean; pass a mask of the entries to keep, labelled as {name}"
        )
    mask = marks.block(slice(None)) != 0
    mask |= mask.T
    is_bad = mask & np.isnan(target)
    off_one = np.abs(target.diagonal() - 1) > ROUNDING[table.float_dtype.itemsize]
    np.fill_diagonal(is_bad, mask.diagonal() & off_one)
    if is_bad.any():
        i, j = np.argwhere(is_bad)[0]
        raise ValueError(
            f"{name}[{i}, {j}] is fixed at {table.block(slice(i, i + 1))[0, j]}, "
            "which no valid matrix has; do not fix it"
        )
    np.fill_diagonal(mask, False)
    return mask if mask.any() else None


def read_weights(weights: Any, table: Table, target: Floats) -> Floats | None:
    """The H of |H * (X - A)|. It is 0 where A is unknown."""
    if weights is None:
        return None
    n = len(target)
    given = _aligned(read_table(weights, "weights"), table)
    if given.values.shape != (1 if given.is_vector else n, n):
        raise ValueError(
            f"weights has shape {given.values.shape[given.is_vector :]}; "
            f"pass ({n},) for the variables, or ({n}, {n}) for the entries"
        )
    values = given.block(slice(None))
    if not given.is_vector:
        values[np.isnan(target)] = 0
    if bad := Table("weights", values, given.is_vector).first(lambda w: ~(w >= 0) | np.isinf(w)):
        raise ValueError(
            f"{bad} is negative, infinite or missing; pass weights of 0 or more, "
            "and keep an entry exactly with fixed="
        )
    if given.is_vector:
        return np.where(np.isnan(target), 0, np.outer(*[np.sqrt(values)] * 2))
    largest = values.max(initial=0) or 1
    return symmetrised(given, values / largest, 1) * largest


def _aligned(given: Table, table: Table) -> Table:
    """In the order of a labelled matrix, which may be a part of it. Rows without labels, and
    columns that share no name with it outside pandas, go by position."""
    are_pandas = given.row_labels is not None and table.row_labels is not None
    if not (given.columns and table.columns):
        return given
    if not are_pandas and set(given.columns).isdisjoint(table.columns):
        return given
    values = given.values[:, _positions(given.columns, given.name, table.columns, table.name)]
    if are_pandas and not given.is_vector:
        rows = tuple(given.row_labels), given.name, tuple(table.row_labels), table.name
        values = values[_positions(*rows)]
    is_moved = given.columns != table.columns and not (are_pandas or given.is_vector)
    if is_moved and not np.array_equal(values, values.T, equal_nan=True):
        raise ValueError(
            f"{given.name} has its columns in another order than {table.name}, and no labels "
            f"for its rows; put both in the order of {table.name}"
        )
    return Table(given.name, values, given.is_vector, columns=table.columns)


def _positions(given: Columns, name: str, wanted: Columns, other: str) -> Any:
    if given == wanted:
        return slice(None)
    known = set(wanted)
    spare = tuple(label for label in given if label not in known and label == label)
    return column_order(given, name, wanted + spare, other)[: len(wanted)]
