"""Kernel ridge regression from gappy rows to their labels, which also finds the width that suits.

With K + s I = G^-1, the error of a row that is left out is (G Y)_i / G_ii. So one
eigendecomposition for each width gives the errors for every s.
"""

import numpy as np

from .._kernels import Floats, Mask
from .._runtime.blocks import row_blocks
from .conditional import Conditional
from .dictionary import MOST_ATOMS
from .mercer import Mercer
from .method import Settings

# Widest and noisiest first, which is what a tie gets.
WIDTHS = 2.0 ** np.arange(2, -4, -1)
NOISES = 10.0 ** np.arange(1, -7, -1)


class LabelRidge:
    """`table` is standardised, and `labels` are the centred indicators of the labelled rows."""

    def __init__(
        self, table: Floats, labels: Floats, is_labelled: Mask, settings: Settings
    ) -> None:
        self._filler = Conditional(settings.rng.permutation(table), settings)
        kept = settings.rng.permutation(len(labels))[:MOST_ATOMS]
        self._rows, labels = self._filler.fill(table[is_labelled][kept]), labels[kept]
        least = np.inf
        for width in WIDTHS:
            values, vectors = np.linalg.eigh(self._kernel(self._rows, width))
            rotated, squares = vectors.T @ labels, vectors**2
            for noise in NOISES:
                inverses = 1 / (values.clip(0) + noise)
                slopes = vectors @ (inverses[:, None] * rotated)
                error = np.sum((slopes / (squares @ inverses)[:, None]) ** 2)
                if error < least * (1 - 1e-6):
                    least, self.width, self._slopes = error, float(width), slopes

    def predict(self, table: Floats) -> Floats:
        blocks = (table[rows] for rows in row_blocks(len(table), len(self._rows)))
        return np.vstack(
            [self._kernel(self._filler.fill(rows), self.width) @ self._slopes for rows in blocks]
        )

    def _kernel(self, rows: Floats, width: float) -> Floats:
        return Mercer.of(rows.shape[1], 0, width).matrix(rows, self._rows)[0]
