"""The Gaussian of a table without gaps, for a fit that may never be asked to fill one."""

import numpy as np

from ..._kernels import Array
from ..._kernels.lapack import gram
from ..._runtime.lazy import lazy
from ..._runtime.threads import default_threads
from ..em.prior import Prior
from .expectation import GappyRows, Inverted, expect


class WholeGaussian:
    """It keeps only the means and the scatter of the rows (n, d), and fits its prior on demand."""

    def __init__(self, rows: Array) -> None:
        self._n_rows, self._means = len(rows), rows.mean(axis=0, dtype=float)
        self._scatter = gram(rows - self._means)
        self._units = np.sqrt(self._scatter.diagonal() / len(rows))

    @lazy
    def _standard(self) -> Inverted:
        """A constant column counts as noise that is unrelated to the others."""
        units = np.where(self._units > 0, self._units, np.inf)
        scatter = self._scatter / np.outer(units, units)
        np.fill_diagonal(scatter, self._n_rows)
        return Inverted.of(Prior.fit(scatter, self._n_rows).covariance(scatter, self._n_rows))

    def fill(self, rows: Array) -> Array:
        standard = (rows - self._means) / np.where(self._units > 0, self._units, np.inf)
        found = expect(GappyRows(standard), 0 * self._means, self._standard, default_threads())
        fills = self._means + self._units * found.filled
        return np.where(np.isnan(rows), fills, rows).astype(rows.dtype)
