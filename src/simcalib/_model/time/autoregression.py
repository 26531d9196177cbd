"""A vector autoregression, which makes a table in time one Gaussian with a banded precision.

A row's *order* is how many earlier rows of its series it is regressed on. Each row's innovation
also has a weight, as under a Student-t, since calm and rough spells differ manyfold.
"""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Floats, Ids, Mask
from ..._kernels.lapack import gram, matmul
from ..._kernels.model.envelope import solve_envelope
from ..._runtime.blocks import row_blocks
from ..em.loop import run_em
from ..gaussian.covariance import student_weights
from ..gaussian.distribution import DEGREES_OF_FREEDOM
from .grid import Grid
from .whitening import loosened, whitener

# A lag is taken for each so many rows a column, up to the most.
MOST_LAGS, ROWS_PER_LAG = 3, 16
# Of stochastic EM. Each step fits one draw of the gaps.
N_STEPS = 5
# A weight comes from so many rows.
SPELL = 5
# The factor of the gaps' precision has at most so many entries, and a row so many columns.
MOST_ENTRIES, MOST_COLUMNS = 1 << 28, 512


class Autoregression(NamedTuple):
    """For each order, the matrix that takes a *window* to its innovation in standard units. That
    is a row after its lags, end to end, and then a 1."""

    whiteners: Floats
    orders: Ids
    weights: Floats
    sums: Floats  # for each order, of the products of the windows that it was fitted to

    @classmethod
    def of_columns(cls, table: Floats, grid: Grid) -> Self:
        """The start of EM: each column follows its own last value, as closely as its successive
        entries do. So a column with no two adjacent entries still has a past."""
        (n, d), n_lags = table.shape, count_lags(*table.shape)
        slopes, deviations = np.zeros(d), np.nanstd(table, axis=0).clip(1 / n)
        for j, column in enumerate(table.T):
            rows = np.flatnonzero(~np.isnan(column))
            if (follows := np.diff(rows) == np.diff(grid.ages[rows])).any():
                lost = np.mean(np.diff(column[rows])[follows] ** 2) / 2 / deviations[j] ** 2
                slopes[j] = np.clip(1 - lost, 0, 1 - n**-2) ** (1 / np.diff(rows)[follows].mean())
        whiteners = np.zeros((n_lags + 1, d, width := (n_lags + 1) * d + 1))
        whiteners[0, :, -d - 1 : -1] = np.diag(1 / deviations)
        units = deviations * np.sqrt(1 - slopes**2)
        whiteners[1:, :, -2 * d - 1 : -1] = np.c_[np.diag(-slopes / units), np.diag(1 / units)]
        sums = np.zeros((n_lags + 1, width, width))
        return cls(whiteners, np.minimum(grid.ages, n_lags), np.ones(n), sums)

    @property
    def n_lags(self) -> int:
        return len(self.whiteners) - 1

    def stepped(self, table: Floats, rng: np.random.Generator, memory: float = 0) -> Self:
        """One step of stochastic EM on the table (n, d). It keeps that share of the last sums."""
        drawn, sums = self.condition(table, rng)[0], np.zeros_like(self.sums)
        weights = self._weights_of(drawn, np.sum(~np.isnan(table), axis=1))
        for rows in row_blocks(len(table), sums.shape[1]):
            windows = self._windows(drawn, rows) * np.sqrt(weights[rows, None])
            for order in np.unique(self.orders[rows]):
                sums[order] += gram(windows[self.orders[rows] == order])
        sums = memory * self.sums + (1 - memory) * np.cumsum(sums[::-1], axis=0)[::-1]
        whiteners, d = np.zeros_like(self.whiteners), table.shape[1]
        for order, own in enumerate(sums):
            used, count = slice((self.n_lags - order) * d, None), np.sum(self.orders >= order)
            whiteners[order, :, used] = whitener(own[used, used], int(count), d)
        first, second = whiteners[0, :, -d - 1 :], whiteners[1, :, -2 * d - 1 :]
        first[:] = loosened(first, second, len(table), int(np.sum(self.orders == 0)))
        return self._replace(whiteners=whiteners, weights=weights, sums=sums)

    def forgetting(self, table: Floats, rng: np.random.Generator) -> Self:
        """For its table with more gaps, without what it had learned from the entries there."""
        return self._replace(weights=np.ones(len(table))).stepped(table, rng)

    def _weights_of(self, drawn: Floats, counts: Ids) -> Floats:
        """Each is from the rows around it, or a jump would be pinned to a random row of a gap."""
        d, squares = drawn.shape[1], np.sum(self.innovations(drawn) ** 2, axis=1)
        # The drawn entries add about 1 each to the weighted square, and tell nothing of the weight.
        squares = np.maximum(squares - (d - counts) / self.weights, squares * counts / d / 4)
        sums = np.array([np.convolve(own, np.ones(SPELL)) for own in (squares, counts)])
        means = sums[:, SPELL // 2 :][:, : len(drawn)] / SPELL
        return student_weights(means[0], means[1], DEGREES_OF_FREEDOM)

    def _windows(self, filled: Floats, rows: slice) -> Floats:
        d, numbers = filled.shape[1], np.arange(rows.start, rows.stop)
        windows = np.ones((len(numbers), self.whiteners.shape[2]))
        for k in range(self.n_lags + 1):
            windows[:, k * d : (k + 1) * d] = filled[(numbers + k - self.n_lags).clip(0)]
        return windows

    def _by_order(self, vectors: Floats, rows: slice, transposes: bool) -> Floats:
        found = matmul(vectors, self.whiteners[-1], transposes)
        for order in range(self.n_lags):
            if (own := self.orders[rows] == order).any():
                found[own] = matmul(vectors[own], self.whiteners[order], transposes)
        return found

    def innovations(self, filled: Floats) -> Floats:
        blocks = row_blocks(len(filled), self.whiteners.shape[2])
        return np.vstack([self._by_order(self._windows(filled, own), own, True) for own in blocks])

    def condition(
        self, table: Floats, rng: np.random.Generator | None = None
    ) -> tuple[Floats, Floats]:
        """The table with its gaps' means, and their variances; or given `rng`, with a draw."""
        (n, d), gaps = table.shape, np.isnan(table)
        filled, variances = np.where(gaps, 0, table), np.zeros(table.shape)
        if not gaps.any():
            return filled, variances
        weighted = self.innovations(filled) * self.weights[:, None]
        slopes = np.zeros((self.n_lags + n, d))
        for rows in row_blocks(n, self.whiteners.shape[2]):
            back = self._by_order(weighted[rows], rows, False)
            for lag in range(self.n_lags + 1):
                slopes[rows.start + lag : rows.stop + lag] += back[:, lag * d : (lag + 1) * d]
        blocks = np.array([gram(np.ascontiguousarray(own[:, :-1])) for own in self.whiteners])
        times, columns = np.divmod(np.flatnonzero(gaps), d)
        fills = -slopes[self.n_lags :][gaps]
        noise = None if rng is None else rng.standard_normal(len(fills))
        found = solve_envelope(
            blocks, self.orders, self.weights, times, columns, fills, noise, rng is None
        )
        filled[gaps], variances[gaps] = fills, found if rng is None else 0
        return filled, variances


def count_lags(n: int, d: int) -> int:
    return min(max(n // (ROWS_PER_LAG * max(1, d)), 1), MOST_LAGS)


def check_size(gaps: Mask) -> None:
    """Refuses a table, laid out on its grid, whose factor would be too large."""
    counts, band = gaps.sum(axis=1), np.ones(count_lags(*gaps.shape) + 1, np.int64)
    n_entries = counts @ np.convolve(counts, band)[: len(counts)]
    if gaps.shape[1] > MOST_COLUMNS or n_entries > MOST_ENTRIES:
        raise ValueError(
            f"`time` takes at most {MOST_COLUMNS} columns, counting each level of a category, and "
            f"{MOST_ENTRIES:,} pairs of gaps within {len(band)} rows of each other; fill fewer "
            "columns or rows at a time"
        )


def fit_autoregression(table: Floats, grid: Grid, rng: np.random.Generator) -> Autoregression:
    """The table is laid out on the grid. Its columns are standard, and each has an entry."""
    # The last half of the steps are averaged, as each has the noise of its draw.
    memories = iter(1 - 1 / np.arange(1 - N_STEPS // 2, N_STEPS).clip(1))

    def step(model: Autoregression) -> tuple[Autoregression, float]:
        """A draw never settles, so every step is taken."""
        return model.stepped(table, rng, next(memories)), np.inf

    return run_em(step, Autoregression.of_columns(table, grid), max_iter=N_STEPS).found
