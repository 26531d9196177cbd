"""A vector autoregression, which makes a table in time one Gaussian with a banded precision.

A row's *order* is how many earlier rows of its series it is regressed on. Each row's innovation
also has a weight, as under a Student-t, since calm and rough spells differ manyfold.
"""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Floats, Ids, Mask
from ..._kernels.lapack import cholesky, gram, invert_lower, matmul
from ..._kernels.model.envelope import solve_envelope
from ..._runtime.blocks import row_blocks
from ..em.loop import run_em
from ..gaussian.covariance import student_weights
from ..gaussian.distribution import DEGREES_OF_FREEDOM

N_LAGS = 3
# Of stochastic EM. Each step fits one draw of the gaps.
N_STEPS = 8
# The ridges that are tried, as counts of prior rows.
RIDGES = 4.0 ** np.arange(-1, 9)
# Added to the variance of each innovation, in standard units.
LEAST_VARIANCE = 1e-8
# The factor of the gaps' precision has at most so many entries, and a row so many columns.
MOST_ENTRIES, MOST_COLUMNS = 1 << 28, 512


class Autoregression(NamedTuple):
    """For each order, the matrix that takes a *window* to its innovation in standard units. That
    is the last N_LAGS + 1 rows end to end, and then a 1."""

    whiteners: Floats
    orders: Ids
    weights: Floats

    @classmethod
    def of(cls, filled: Floats, orders: Ids, weights: Floats, persistence: Floats) -> Self:
        """The ridge is towards each column's `persistence` times its last value."""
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
            whiteners[order, :, used] = _whitener(sums[order, used, used], count, persistence)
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
        weighted, slopes = (
            self.innovations(filled) * self.weights[:, None],
            np.zeros((N_LAGS + n, d)),
        )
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
    is_observed, filled = ~np.isnan(table), np.nan_to_num(table)
    pairs = is_observed[1:] & is_observed[:-1] & (orders[1:, None] > 0)
    products, squares = (
        np.sum(own, axis=0, where=pairs)
        for own in (filled[1:] * filled[:-1], filled[1:] ** 2 + filled[:-1] ** 2)
    )
    persistence = (2 * products / (squares + 2)).clip(-0.9, 0.9)
    counts = is_observed.sum(axis=1)

    def step(model: Autoregression) -> tuple[Autoregression, float]:
        """A draw never settles, so every step is taken."""
        drawn = model.condition(table, rng)[0]
        # The drawn entries add about 1 each to the weighted square, and tell nothing of the weight.
        squares = np.sum(model.innovations(drawn) ** 2, axis=1)
        squares = np.maximum(squares - (d - counts) / model.weights, squares * counts / d / 4)
        weights = student_weights(squares, counts, DEGREES_OF_FREEDOM)
        return Autoregression.of(drawn, orders, weights, persistence), np.inf

    filled = _first_fills(filled, is_observed, persistence)
    start = Autoregression.of(filled, orders, np.ones(n), persistence)
    return run_em(step, start, max_iter=N_STEPS).found


def _first_fills(zeroed: Floats, is_observed: Mask, persistence: Floats) -> Floats:
    """A straight line between a column's entries, as far as the column persists."""
    times = np.arange(len(zeroed))
    lines = [
        np.interp(times, times[seen], own[seen])
        for own, seen in zip(zeroed.T, is_observed.T, strict=True)
    ]
    return np.where(is_observed, zeroed, np.transpose(lines) * persistence.clip(0) / 0.9)


def _windows(filled: Floats, rows: slice) -> Floats:
    earlier = np.arange(rows.start, rows.stop)[:, None] + np.arange(-N_LAGS, 1)
    lagged = filled[earlier.clip(0)].reshape(len(earlier), -1)
    return np.column_stack([lagged, np.ones(len(earlier))])


def _whitener(sums: Floats, count: int, persistence: Floats) -> Floats:
    """From the sums of products of the lags, the row and a 1. The ridge is chosen by generalised
    cross-validation of the innovations' volume."""
    d = len(persistence)
    n_lagged = len(sums) - d - 1
    total = sums[-1, -1] + 1
    means = sums[-1, :-1] / total
    scatter = sums[:-1, :-1] - total * np.outer(means, means)
    prior = np.c_[np.zeros((d, n_lagged)), np.eye(d)]
    prior[:, n_lagged - d : n_lagged] -= np.diag(persistence)[:, : n_lagged and d]
    values, vectors = np.linalg.eigh(scatter[:n_lagged, :n_lagged])
    values, cross = values.clip(0), prior @ scatter[:, :n_lagged] @ vectors
    left = prior @ scatter @ prior.T

    def innovation(ridge: float) -> Floats:
        explained = cross * (values + 2 * ridge) / (values + ridge) ** 2 @ cross.T
        spare = max(1 - np.sum(values / (values + ridge)) / (count + 1), 1e-3)
        found = (left - explained) / spare**2
        # As if d / 4 more rows had the same variances, and no correlations; and one had variance 1.
        found += np.diag(found.diagonal().clip(0) / (count + 1) * d / 4 + 1 / (count + 1))
        return np.asarray(found / (count + 1 / (count + 1) + d / 4) + LEAST_VARIANCE * np.eye(d))

    ridge = min(RIDGES, key=lambda ridge: np.linalg.slogdet(innovation(ridge))[1])
    prior[:, :n_lagged] -= cross / (values + ridge) @ vectors.T
    return np.asarray(invert_lower(cholesky(innovation(ridge))) @ np.c_[prior, -prior @ means])
