"""A frozen dictionary of rows, which fills any row at a cost that does not grow with the table."""

import numpy as np

from .._kernels import Floats
from .._kernels.model.dictionary import fill_rows
from .._runtime.blocks import BLOCK_WORK, slices
from .._runtime.threads import default_threads
from .adam import DECAYS
from .mercer import Mercer

RIDGE = 1e-5
# The atoms of one that is learned, and the most rows that serve as atoms themselves.
N_ATOMS, MOST_ATOMS = 128, 1000
# Adam's, as it fills a row. Learning the atoms spreads the same range over its own steps.
STEP_SIZES = np.geomspace(0.15, 0.003, 60)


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
