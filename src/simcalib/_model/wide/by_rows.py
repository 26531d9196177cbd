"""Fits a wide table by EM on its transpose, under the same prior as a long one.

The columns are then the samples, and the covariance is n x n. A gap is predicted from the other
rows' entries in its column.
"""

import numpy as np

from ..._kernels import Array
from ..._kernels.model.prior import LEAST_NOISE
from ..em.loop import Run, affordable_steps, run_em
from ..em.steps import Estimate, Statistics, e_step, first_statistics, m_step
from ..gaussian.covariance import Loadings
from ..gaussian.distribution import Distribution
from ..gaussian.expectation import GappyRows, expect


class RowsFit:
    """Of standard rows (n, d), which it leaves as they are."""

    def __init__(self, standard: Array, n_threads: int) -> None:
        columns = np.ascontiguousarray(standard.T, float)
        self._means = np.nansum(columns, axis=1) / np.sum(columns == columns, axis=1).clip(1)
        columns -= self._means[:, None]
        self._columns, self._n_threads = GappyRows(columns), n_threads
        self._first = columns

    def run(self, start: Estimate | None = None, max_iter: int | None = None) -> Run[Estimate]:
        """The distribution of the columns, from `start` or from the pairs of rows."""
        d = self._columns.shape[0]

        def step(given: Estimate) -> tuple[Estimate, float]:
            statistics = e_step(self._columns, given.distribution, self._n_threads)
            found = m_step(_with_free_means(statistics), given.noise, np.inf)
            return found, found.distribution.change_from(given.distribution, d)

        start = start or m_step(_with_free_means(first_statistics(self._first)), None, np.inf)
        import os

        return run_em(
            step,
            start,
            float(os.environ.get("RTOL", 0.1)),
            max_iter=max_iter or affordable_steps(self._columns.work),
        )

    def distribution(self, estimate: Estimate) -> Distribution:
        """That of the rows, whose factors are the rows as the `estimate` of `run` fills them."""
        (d, n), gappy, of_columns = self._columns.shape, self._columns, estimate.distribution
        found = expect(gappy, of_columns.mean, of_columns.inverted, self._n_threads)
        filled = gappy.unsorted(found.filled) + of_columns.mean
        shifts = filled.mean(axis=1)
        factors = np.subtract(filled.T, shifts, order="C") / np.sqrt(n)
        shares = gappy.unsorted(gappy.gaps).mean(axis=1)
        # A row's regression on the others is penalised by what the prior and the gaps add to their
        # scatter. With the rows as factors, that is n times a column's noise.
        added = (d * of_columns.matrix.diagonal() - np.sum(found.filled**2, axis=0) - d).mean()
        import os

        typical = found.covariance.trace() / max(1, gappy.gaps.sum())
        noise = (
            shares * typical
            + float(os.environ.get("RA", 1)) * estimate.noise.mean()
            + float(os.environ.get("RB", 0)) * found.covariance.trace() / n / n
            + LEAST_NOISE
        )
        return Distribution(self._means + shifts, Loadings(factors, noise))


def _with_free_means(found: Statistics) -> Statistics:
    """Each column's own mean is unknown. That takes the rows' common part out of the scatter, and
    puts a constant of the size of a variance in its place."""
    scatter = found.scatter - found.scatter.mean(axis=0)
    scatter -= scatter.mean(axis=1, keepdims=True)
    return found._replace(scatter=scatter + found.n_rows)
