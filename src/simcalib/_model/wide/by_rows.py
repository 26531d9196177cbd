"""Fits a wide table by EM on its transpose, under the same prior as a long one.

The columns are then the samples, and the covariance is n x n. A gap is predicted from the other
rows' entries in its column.
"""

from math import ceil, log

import numpy as np

from ..._kernels import Array, Floats, Mask
from ..em.loop import FINE_TOL, Run, affordable_steps, run_em
from ..em.prior import LEAST_NOISE
from ..em.steps import Estimate, PriorStep, Statistics, first_statistics, m_step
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

    def run(self, start: Estimate | None = None, max_iter: int | None = None) -> Run[Estimate]:
        """The distribution of the columns, from `start` or from the pairs of rows."""
        if start is None:
            # EM is slow to undo a shrunk start for a row that lacks most of its entries.
            first = first_statistics(self._columns.values, self._n_threads, keeps_variances=False)
            start = m_step(_with_free_means(first), None, np.inf)
        step = PriorStep(self._columns, self._n_threads, _with_free_means)
        # A step leaves about the missing share of the way. Later ones only fit their own fills.
        missing = max(self._columns.counts.mean() / self._columns.shape[1], FINE_TOL)
        most = min(affordable_steps(self._columns.work), ceil(log(FINE_TOL, missing)))
        return run_em(step, start, max_iter=max_iter or most)

    def distribution(self, estimate: Estimate, unsupported: Mask) -> tuple[Distribution, Floats]:
        """That of the rows, whose factors are the rows as the `estimate` of `run` fills them,
        except at the `unsupported` gaps (n, d). Also returns how much harder than most each of
        them (n,) is to predict from the others."""
        n, gappy, of_columns = self._columns.shape[1], self._columns, estimate.distribution
        found = expect(gappy, of_columns.mean, of_columns.inverted, self._n_threads)
        filled = found.filled + of_columns.mean
        filled[unsupported.T] = 0
        shifts = filled.mean(axis=1)
        factors = np.subtract(filled.T, shifts, order="C") / np.sqrt(n)
        # A row's regression on the others is penalised by what the prior and the gaps add to their
        # scatter. With the rows as factors, that is n times a column's noise.
        typical = found.covariance.trace() / max(1, gappy.counts.sum())
        noise = gappy.counts / n * typical + estimate.noise.mean() + LEAST_NOISE
        n_gaps = np.isnan(gappy.values).sum(axis=0)
        spreads = (found.covariance.diagonal() + noise.mean()) / (n_gaps + 1)
        spreads /= spreads.mean()
        return Distribution(self._means + shifts, Loadings(factors, noise)), spreads


def _with_free_means(found: Statistics) -> Statistics:
    """Each column's own mean is unknown. That takes the rows' common part out of the scatter, and
    puts a constant of the size of a variance in its place."""
    scatter = found.scatter - found.scatter.mean(axis=0)
    scatter -= scatter.mean(axis=1, keepdims=True)
    return found._replace(scatter=scatter + found.n_rows)
