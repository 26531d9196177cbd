"""Fits a wide table by EM on its transpose, so that the covariance is n x n.

The columns are then the samples. A gap is predicted from the other rows' entries in its column.
Each column's own mean is unknown, which adds a constant to the covariance.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from ..._kernels import Array, Floats
from ..._kernels.lapack import gram
from ..._runtime.progress import tick
from ..em.loop import first_estimate
from ..gaussian.covariance import Loadings
from ..gaussian.expectation import GappyRows, Inverted, expect_dense
from ..holdout.choice import search_weight
from .trials import Fitted, Hidden

# The ridge is a share of the mean variance.
FIRST_RIDGE, RIDGES = 0.1, (1e-4, 1e3)
LEAST_GAIN = 0.004
LEAST_NOISE = 1e-6


def fit_by_rows(
    standard: Array, hidden: Hidden, n_steps: int, n_threads: int
) -> tuple[Fitted, Fitted]:
    """Without the hidden entries, and with them. The table lacks them, and is left as it is."""
    n, d = standard.shape
    columns = np.ascontiguousarray(standard.T, float)
    means = np.nansum(columns, axis=1) / np.maximum(np.sum(~np.isnan(columns), axis=1), 1)
    columns -= means[:, None]
    gappy, tried = GappyRows(columns), GappyRows(columns[hidden.columns])
    scatter = _centred(first_estimate(columns, np.random.default_rng(0)).covariance.split()[1])
    unit, zeros = max(scatter.trace() / n, LEAST_NOISE), np.zeros(n)

    def inverted(ridge: float) -> Inverted:
        return Inverted.of(scatter + unit * (1 + ridge * np.eye(n)))

    def loss_at(ridge: float) -> float:
        filled = tried.unsorted(
            expect_dense(tried, zeros, inverted(ridge), n_threads, False).filled
        )
        return hidden.loss(filled[:, hidden.rows].T + means[hidden.columns])

    def step(gappy: GappyRows, ridge: float, loss: float, count: int) -> tuple[Fitted, Floats]:
        """And the gaps' covariance."""
        tick()
        found = expect_dense(gappy, zeros, inverted(ridge), n_threads, True)
        filled = gappy.unsorted(found.filled)
        shifts = filled.mean(axis=1)
        factors = np.subtract(filled.T, shifts, order="C") / np.sqrt(n)
        shares = gappy.unsorted(gappy.gaps).mean(axis=1)
        typical = found.covariance.trace() / max(1, gappy.gaps.sum())
        noise = shares * typical + LEAST_NOISE
        # On the rows as factors, a row's regression has this ridge for the same penalty.
        equal = ridge * unit * (1 - shares.mean()) * d / n
        counts, totals = gappy.gaps.sum(axis=0), found.covariance.diagonal()
        spreads = np.where(counts > 0, totals / np.maximum(counts, 1) / (typical or 1), 1)
        covariance = Loadings(factors, noise, ridge=equal)
        return Fitted(means + shifts, covariance, loss, count, spreads), found.covariance

    ridge, best = FIRST_RIDGE, None
    for count in range(1, n_steps + 1):
        loss_of, factors = cache(loss_at), (10, 10**0.5) if best is None else (10**0.5,)
        ridge = search_weight(loss_of, ridge, factors, RIDGES)
        if best is not None and loss_of(ridge) > best.loss - LEAST_GAIN:
            break
        best, rest = step(gappy, ridge, loss_of(ridge), count)
        scatter = (gram(best.covariance.factors.T) * n + _centred(rest)) / d
    assert best is not None
    rows, own = hidden.positions
    columns[own, rows] = hidden.truth - means[own]
    whole = step(GappyRows(columns), ridge, best.loss, best.iterations + 1)[0]
    # The hidden entries are to measure the variances of the second, so both get the same ones.
    same = replace(whole.covariance, factors=best.covariance.factors)
    return best._replace(covariance=same), whole


def _centred(matrix: Floats) -> Floats:
    matrix = matrix - matrix.mean(axis=0)
    return np.asarray(matrix - matrix.mean(axis=1, keepdims=True))
