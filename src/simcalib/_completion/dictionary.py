"""A frozen dictionary of rows, which fills any row at a cost that does not grow with the table."""

import numpy as np

from .._kernels import Floats
from .._kernels.model.dictionary import fill_rows
from .._runtime.blocks import slices
from .._runtime.threads import default_threads
from .adam import DECAYS
from .mercer import Mercer

RIDGE = 1e-5
STEP_SIZES = np.geomspace(0.1, 0.003, 60)
# Multiply-adds in one call of the kernel, between which Ctrl-C gets through.
BLOCK_WORK = 1 << 30


class Dictionary:
    def __init__(self, atoms: Floats, mercer: Mercer) -> None:
        self.atoms = np.ascontiguousarray(atoms)
        self.mercer = mercer
        ridge = (RIDGE + mercer.rounding(atoms)) * np.eye(len(atoms))
        self._inverse = np.linalg.inv(mercer.matrix(atoms, atoms)[0] + ridge).astype(np.float64)
        self.block_rows = 32 * (1 + BLOCK_WORK // (32 * len(STEP_SIZES) * (len(atoms) + 32) ** 2))

    def fill(self, table: Floats) -> Floats:
        """Each row starts from the atom that is nearest on its observed entries."""
        filled = np.empty(table.shape)
        for block in slices(len(table), self.block_rows):
            given = np.ascontiguousarray(table[block])
            observed = ~np.isnan(given)
            distances = observed @ (self.atoms**2).T - 2 * np.nan_to_num(given) @ self.atoms.T
            filled[block] = np.where(observed, given, self.atoms[distances.argmin(axis=1)])
            model = self.atoms, self._inverse, *self.mercer
            fill_rows(given, filled[block], *model, STEP_SIZES, DECAYS, default_threads())
        return filled
