"""Standardises columns, so that their units do not matter."""

import numpy as np

from .._kernels import Floats

# Standardised values are rounded to this. A column in other units then gives the same numbers,
# not numbers that differ in the last bit, which hundreds of Adam steps would magnify.
GRID = 2.0**-24
# A new row's entry counts as at most this many standard deviations.
LARGEST = 1e4
FLOAT_MAX = float(np.finfo(np.float64).max)


class Scaling:
    """Leaves out the constant columns. Each column needs an observed entry."""

    def __init__(self, table: Floats) -> None:
        self._fill = np.nanmax(table, axis=0)
        self.varies = np.nanmin(table, axis=0) < self._fill
        self._unit = np.nanmax(np.abs(table[:, self.varies]), axis=0)  # so that squares stay finite
        small = table[:, self.varies] / self._unit
        self._mean, self._spread = np.nanmean(small, axis=0), np.nanstd(small, axis=0)

    def standardise(self, table: Floats) -> Floats:
        with np.errstate(over="ignore"):
            standard = (table[:, self.varies] / self._unit - self._mean) / self._spread
        return np.array(np.round(standard.clip(-LARGEST, LARGEST) / GRID) * GRID, order="C")

    def restore(self, standard: Floats) -> Floats:
        table: Floats = np.tile(self._fill, (len(standard), 1))
        with np.errstate(over="ignore"):
            table[:, self.varies] = (standard * self._spread + self._mean) * self._unit
        return table.clip(-FLOAT_MAX, FLOAT_MAX)
