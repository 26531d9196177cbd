"""Checks a matrix that should be symmetric."""

import numpy as np

from .._kernels import Floats
from .._runtime.blocks import row_blocks
from .table import Table

# The relative error of an entry that counts as rounding, by item size. It leaves room for
# similarities made from squared distances, which lose digits to cancellation.
ROUNDING = {4: 2e-6, 8: 1e-10}


def find_asymmetry(table: Table, matrix: Floats, size: float = 1) -> str | None:
    """The first pair that differs beyond rounding. `matrix` is the table's, scaled to `size`."""
    for rows in row_blocks(*matrix.shape):
        differs = (
            np.abs(matrix[rows] - matrix[:, rows].T) > size * ROUNDING[table.float_dtype.itemsize]
        )
        if differs.any():
            i, j = np.argwhere(differs)[0] + (rows.start, 0)
            return (
                f"{table.name} is not symmetric: {table.name}[{i}, {j}] is {table.values[i, j]} "
                f"and {table.name}[{j}, {i}] is {table.values[j, i]}"
            )
    return None
