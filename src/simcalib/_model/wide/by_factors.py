"""Fits factors to a wide table. A step takes the leading directions of the filled table, by
subspace iteration, and fills it again from those.

A row's fills feed its own loadings, so too many factors or steps overfit. Hidden entries stop both.
"""

import numpy as np

from ..._kernels import Array, Floats
from ..._runtime.blocks import slices
from ..._runtime.progress import tick
from ..gaussian.covariance import Loadings
from ..gaussian.factor_scores import FactorSolver
from ..holdout.choice import search_weight
from .model import MOST_FACTORS
from .trials import Fitted, Hidden

FIRST_RANK, MOST_STEPS = 4, 30
# Gains in the loss. The rank doubles for as long as that gains the first, and otherwise once steps
# have slowed down. A step is kept if it gains the second, and is the last if not the third.
CLEAR_GAIN, LEAST_GAIN, SETTLED = 0.1, 0.003, 0.015
# The ridge is a multiple of the mean noise.
FIRST_RIDGE, RIDGES, LEAST_NOISE = 1.0, (1 / 16, 4096), 1e-6
# Within the fit, CG starts from the last scores, and takes only so many steps.
CG_STEPS, BLOCK_ROWS = 4, 256


class FactorFit:
    """It fills the table in place."""

    def __init__(self, standard: Array, hidden: Hidden, rng: np.random.Generator) -> None:
        self._table, self._hidden, self._rng = standard, hidden, rng
        self._is_observed = ~np.isnan(standard)
        self._counts = np.maximum(self._is_observed.sum(axis=0), 1)
        np.nan_to_num(standard, copy=False)
        self._mean = standard.sum(axis=0, dtype=float) / self._counts
        standard -= self._is_observed * self._mean.astype(standard.dtype)
        self._basis = np.empty((len(standard), 0), standard.dtype)
        self._ridge, self._count = FIRST_RIDGE, 0

    def run(self, rank: int | None, ridge: float | None) -> tuple[Fitted, Fitted]:
        """Without the hidden entries, and with them. Either argument is chosen, if it is None."""
        most = min(min(self._table.shape) // 2, MOST_FACTORS) if rank is None else rank
        most = max(1, min(most, *self._table.shape))
        best = self._step(min(FIRST_RANK, most), ridge)
        grows = True
        while self._count < MOST_STEPS:
            count = len(best.covariance.factors)
            grows &= count < most
            found = self._step(min(2 * count, most) if grows else count, ridge)
            gain = best.loss - found.loss
            if gain > LEAST_GAIN or (grows and rank is not None):
                best = found
            elif grows:
                most = count
                self._fill(best, self._solver(best.covariance))
            if not grows and count == most and gain < SETTLED:
                break
            grows = rank is not None or (gain > CLEAR_GAIN if grows else gain < CLEAR_GAIN / 3)
        rows, columns = self._hidden.positions
        self._table[rows, columns] = self._hidden.truth - self._mean[columns]
        self._is_observed[rows, columns] = True
        self._counts = np.maximum(self._is_observed.sum(axis=0), 1)
        whole = self._loadings(len(best.covariance.factors)).with_ridge(best.covariance.ridge)
        return best, best._replace(mean=self._mean, covariance=whole, iterations=self._count + 1)

    def _loadings(self, rank: int) -> Loadings:
        table, (n, _) = self._table, self._table.shape
        shift = table.mean(axis=0, dtype=float)
        table -= shift.astype(table.dtype)
        self._mean = self._mean + shift
        basis = self._basis[:, :rank]
        more = self._rng.standard_normal((n, rank - basis.shape[1])).astype(table.dtype)
        basis = np.hstack([basis, more])
        for _ in range(2 if more.size else 1):
            basis = np.linalg.qr(table @ (basis.T @ table).T)[0]
        factors = basis.T @ table
        turn = np.linalg.eigh(factors @ factors.T)[1][:, ::-1]
        self._basis, factors = basis @ turn, turn.T @ factors
        left = _squares(table) - _squares(factors)
        noise = left.clip(0) / self._counts / max(1 - (rank + 1) / n, 0.25)
        # A column's own noise is uncertain, so it goes halfway to the mean of all.
        return Loadings(factors / n**0.5, (noise + noise.mean()) / 2 + LEAST_NOISE)

    def _solver(self, covariance: Loadings) -> FactorSolver:
        return FactorSolver.of(covariance.factors, covariance.diagonal(), self._table.dtype)

    def _step(self, rank: int, given_ridge: float | None) -> Fitted:
        tick()
        self._count += 1
        covariance, hidden = self._loadings(rank), self._hidden
        unit, rows = covariance.noise.mean(), self._table[hidden.rows]

        def loss_at(ridge: float) -> float:
            solver = self._solver(covariance.with_ridge(ridge * unit))
            found = solver.solve(rows, self._is_observed[hidden.rows], None, 3 * CG_STEPS)
            return hidden.loss(solver.means(found)[:, hidden.columns] + self._mean[hidden.columns])

        if given_ridge is None and hidden:
            self._ridge = search_weight(loss_at, self._ridge, (4,), RIDGES)
        ridge = self._ridge * unit if given_ridge is None else given_ridge
        found = Fitted(self._mean, covariance.with_ridge(ridge), 0.0, self._count)
        self._fill(found, self._solver(found.covariance))
        filled = self._table[np.ix_(hidden.rows, hidden.columns)] + self._mean[hidden.columns]
        return found._replace(loss=hidden.loss(filled))

    def _fill(self, fitted: Fitted, solver: FactorSolver) -> None:
        self._table -= (fitted.mean - self._mean).astype(self._table.dtype)
        self._mean, sizes = fitted.mean, 1 + solver.squared.sum(axis=1)
        for some in slices(len(self._table), BLOCK_ROWS):
            rows, is_observed = self._table[some], self._is_observed[some]
            start = rows / solver.roots @ solver.whitened.T / sizes
            found = solver.solve(rows, is_observed, start, CG_STEPS)
            rows += (solver.means(found) - rows) * ~is_observed


def _squares(rows: Array) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", rows, rows), float)
