"""A frozen dictionary of rows, which fills any row at a cost that does not grow with the table."""

from collections.abc import Callable

import numpy as np

from .._kernels.dictionary import fill_rows
from .._table import Floats
from .._threads import default_threads
from .adam import DECAYS
from .kernel import Kernel

RIDGE = 1e-5
STEP_SIZES = np.geomspace(0.1, 0.003, 60)
# Multiply-adds in one call of the kernel, between which Ctrl-C gets through.
BLOCK_WORK = 1 << 30


class Dictionary:
    def __init__(self, atoms: Floats, kernel: Kernel) -> None:
        self.atoms, self.kernel = np.ascontiguousarray(atoms), kernel
        ridge = (RIDGE + kernel.rounding(atoms)) * np.eye(len(atoms))
        self._inverse: Floats = np.array(
            np.linalg.inv(kernel.matrix(atoms, atoms)[0] + ridge), np.float64
        )
        self.block_rows = 32 * (1 + BLOCK_WORK // (32 * len(STEP_SIZES) * (len(atoms) + 32) ** 2))

    def fill(self, table: Floats, count_step: Callable[[], object] = lambda: None) -> Floats:
        """Each row starts from the atom that is nearest on its observed entries."""
        filled = np.empty(table.shape)
        for start in range(0, len(table), self.block_rows):
            given = np.ascontiguousarray(table[start : start + self.block_rows])
            rows, observed = filled[start : start + self.block_rows], ~np.isnan(given)
            distances = observed @ (self.atoms**2).T - 2 * np.nan_to_num(given) @ self.atoms.T
            rows[:] = np.where(observed, given, self.atoms[distances.argmin(axis=1)])
            fill_rows(
                given,
                rows,
                self.atoms,
                self._inverse,
                *self.kernel,
                STEP_SIZES,
                DECAYS,
                default_threads(),
            )
            count_step()
        return filled
