"""A vector autoregression, which makes a table in time one Gaussian with a banded precision.

A row's *order* is how many earlier rows of its series it is regressed on. Each row's innovation
also has a weight, as under a Student-t, since calm and rough spells differ manyfold.
"""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Floats, Ids, Mask
from ..._kernels.lapack import gram, matmul, whitening_rows
from ..._kernels.model.envelope import solve_envelope
from ..._runtime.blocks import row_blocks
from ..em.loop import run_em
from ..em.prior import Prior
from ..gaussian.covariance import student_weights
from ..gaussian.distribution import DEGREES_OF_FREEDOM

N_LAGS = 3
# Of stochastic EM. Each step fits one draw of the gaps.
N_STEPS = 8
# The factor of the gaps' precision has at most so many entries, and a row so many columns.
MOST_ENTRIES, MOST_COLUMNS = 1 << 28, 512


class Autoregression(NamedTuple):
    """For each order, the matrix that takes a *window* to its innovation in standard units. That
    is the last N_LAGS + 1 rows end to end, and then a 1."""

    whiteners: Floats
    orders: Ids
    weights: Floats

    @classmethod
    def of(cls, filled: Floats, orders: Ids, weights: Floats) -> Self:
        """The M step, for the filled table (n, d), and each row's order and weight (n,)."""
        d = filled.shape[1]
        width = (N_LAGS + 1) * d + 1
        sums = np.zeros((N_LAGS + 1, width, width))
        for rows in row_blocks(len(filled), width):
            windows = _windows(filled, rows) * np.sqrt(weights[rows, None])
            for order in np.unique(orders[rows]):
                sums[order] += gram(windows[orders[rows] == order])
        sums = np.cumsum(sums[::-1], axis=0)[::-1]
        whiteners = np.zeros((N_LAGS + 1, d, width))
        for order in range(N_LAGS + 1):
            used = slice((N_LAGS - order) * d, width)
            count = int(np.sum(orders >= order))
            whiteners[order, :, used] = _whitener(sums[order, used, used], count, d)
        return cls(whiteners, orders, weights)

    def _by_order(self, vectors: Floats, rows: slice, transposes: bool) -> Floats:
        found = matmul(vectors, self.whiteners[N_LAGS], transposes)
        for order in range(N_LAGS):
            if (own := self.orders[rows] == order).any():
                found[own] = matmul(vectors[own], self.whiteners[order], transposes)
        return found

    def innovations(self, filled: Floats) -> Floats:
        blocks = row_blocks(len(filled), self.whiteners.shape[2])
        return np.vstack([self._by_order(_windows(filled, rows), rows, True) for rows in blocks])

    def condition(
        self, table: Floats, rng: np.random.Generator | None = None
    ) -> tuple[Floats, Floats]:
        """The table with its gaps' means, and their variances; or given `rng`, with a draw."""
        (n, d), gaps = table.shape, np.isnan(table)
        filled, variances = np.where(gaps, 0, table), np.zeros(table.shape)
        if not gaps.any():
            return filled, variances
        weighted = self.innovations(filled) * self.weights[:, None]
        slopes = np.zeros((N_LAGS + n, d))
        for rows in row_blocks(n, self.whiteners.shape[2]):
            back = self._by_order(weighted[rows], rows, False)
            for lag in range(N_LAGS + 1):
                slopes[rows.start + lag : rows.stop + lag] += back[:, lag * d : (lag + 1) * d]
        blocks = np.array([gram(np.ascontiguousarray(own[:, :-1])) for own in self.whiteners])
        times, columns = np.divmod(np.flatnonzero(gaps), d)
        fills = -slopes[N_LAGS:][gaps]
        noise = None if rng is None else rng.standard_normal(len(fills))
        found = solve_envelope(
            blocks, self.orders, self.weights, times, columns, fills, noise, rng is None
        )
        filled[gaps], variances[gaps] = fills, found if rng is None else 0
        return filled, variances


def count_entries(gaps: Mask) -> int:
    """At most, of the factor."""
    counts = gaps.sum(axis=1)
    return int(counts @ np.convolve(counts, np.ones(N_LAGS + 1, np.int64))[: len(counts)])


def fit_autoregression(table: Floats, orders: Ids, rng: np.random.Generator) -> Autoregression:
    """The columns are standard, and each has an entry."""
    n, d = table.shape
    is_observed = ~np.isnan(table)
    counts = is_observed.sum(axis=1)

    def step(model: Autoregression) -> tuple[Autoregression, float]:
        """A draw never settles, so every step is taken."""
        drawn = model.condition(table, rng)[0]
        # The drawn entries add about 1 each to the weighted square, and tell nothing of the weight.
        squares = np.sum(model.innovations(drawn) ** 2, axis=1)
        squares = np.maximum(squares - (d - counts) / model.weights, squares * counts / d / 4)
        weights = student_weights(squares, counts, DEGREES_OF_FREEDOM)
        return Autoregression.of(drawn, orders, weights), np.inf

    times, columns = np.arange(n), zip(table.T, is_observed.T, strict=True)
    lines = np.transpose([np.interp(times, times[seen], own[seen]) for own, seen in columns])
    return run_em(step, Autoregression.of(lines, orders, np.ones(n)), max_iter=N_STEPS).found


def _windows(filled: Floats, rows: slice) -> Floats:
    earlier = np.arange(rows.start, rows.stop)[:, None] + np.arange(-N_LAGS, 1)
    lagged = filled[earlier.clip(0)].reshape(len(earlier), -1)
    return np.column_stack([lagged, np.ones(len(earlier))])


def _whitener(sums: Floats, count: int, d: int) -> Floats:
    """The matrix (d, w) that takes a window to its innovation, under the prior. `sums` (w, w) has
    the products of `count` windows, and one more row of noise is added to them."""
    total = sums[-1, -1] + 1
    means = sums[-1, :-1] / total
    scatter = sums[:-1, :-1] - total * np.outer(means, means) + np.eye(len(means)) / (count + 1)
    covariance = Prior.fit(scatter, count + 1).covariance(scatter, count + 1)
    slopes = whitening_rows(covariance, len(means) - d)
    return np.asarray(np.c_[slopes, -slopes @ means])
