"""EM steps that make use of nested gaps, such as those of series that start late.

The columns are in order of falling count, and a row's *width* reaches its last observed entry.
With S^-1 = W'W for a lower triangular W, row j of W is the regression of column j on the earlier
ones, and only rows wider than j tell of it. So what lies past a row's width is never filled: it
costs no factor, and does not slow EM, which solves a monotone pattern in one step.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from .._estimators.expectation import GappyRows, Gaussian, expect
from .._kernels import Floats
from .._kernels.lapack import add_gram, gram, invert_lower, matmul, whitening_rows

# Widths are rounded up to at most this many levels, as each level takes a factor of its own.
MOST_LEVELS = 24


class Model(NamedTuple):
    mean: Floats
    factor: Floats  # the lower L of S = L L'
    whitening: Floats  # W = L^-1
    covariance: Floats

    @classmethod
    def of(cls, mean: Floats, factor: Floats, whitening: Floats | None = None) -> Self:
        whitening = invert_lower(factor) if whitening is None else whitening
        return cls(mean, factor, whitening, gram(factor.T))

    def deviance_of(self, target: Floats) -> float:
        """For one imagined row. The target is r 11' + (1 - r) I, so its trace with P is cheap."""
        r, W = target[0, -1], self.whitening
        trace = r * np.sum(W.sum(axis=1) ** 2) + (1 - r) * np.einsum("ij,ij->", W, W)
        return float(2 * np.log(self.factor.diagonal()).sum() + trace)

    def marginals(self, widths: list[int]) -> Iterator[Gaussian]:
        """Of the first columns, for rising widths."""
        logs = 2 * np.cumsum(np.log(self.factor.diagonal()))
        precision = np.empty((0, 0))
        for width in widths:
            last, narrower = len(precision), precision
            precision = gram(self.whitening[last:width, :width])
            precision[:last, :last] += narrower
            block = self.covariance[:width, :width]
            yield Gaussian(self.mean[:width], block, precision, logs[width - 1])


class Moments(NamedTuple):
    """Expected ones of the first columns, over the rows that are at least that wide."""

    n_rows: int
    mean: Floats
    scatter: Floats  # about that mean; only its lower triangle


class NestedRows:
    """Rows that are not empty, by level. The widths rise to that of the table."""

    def __init__(self, rows: Floats, n_threads: int) -> None:
        d = rows.shape[1]
        step = -(-d // MOST_LEVELS)
        widths = d - np.argmax(~np.isnan(rows[:, ::-1]), axis=1) // step * step
        self._n_threads = n_threads
        self._widths = sorted({d, *np.flatnonzero(np.bincount(widths)).tolist()})
        self._levels = [GappyRows(rows[widths == width, :width]) for width in self._widths]

    def expectation(self, model: Model) -> tuple[list[Moments], float]:
        """The moments for each level, widest first, and the deviance."""
        levels, deviance = [], 0.0
        for level, marginal in zip(self._levels, model.marginals(self._widths), strict=True):
            found = expect(level, marginal, self._n_threads, with_unseen=True)
            add_gram(found.filled, found.unseen)
            levels.append((len(found.filled), np.einsum("ij->j", found.filled), found.unseen))
            deviance += found.deviance()
        moments = []
        n_rows, sums, scatter = 0, np.zeros(len(model.mean)), np.zeros_like(model.factor)
        for count, more_sums, more_scatter in reversed(levels):
            width = len(more_sums)
            n_rows, sums = n_rows + count, sums[:width] + more_sums
            scatter = np.add(scatter[:width, :width], more_scatter, out=more_scatter)
            shift = sums / max(1, n_rows)
            centred = np.outer(-sums, shift)
            centred += scatter
            moments.append(Moments(n_rows, model.mean[:width] + shift, centred))
        return moments, deviance


def maximisation(moments: list[Moments], target: Floats, n_prior: float) -> Model:
    """The likeliest model, had there also been n_prior complete rows of the covariance `target`."""
    whitening, whitened_mean = np.zeros_like(target), np.empty(len(target))
    firsts = [len(level.mean) for level in moments[1:]] + [0]
    for first, (n_rows, mean, scatter) in zip(firsts, moments, strict=True):
        width = len(mean)
        total = n_prior * target[:width, :width]
        total += scatter
        regressions = whitening_rows(total, first) * np.sqrt(n_rows + n_prior)
        whitening[first:width, :width] = regressions
        whitened_mean[first:width] = np.einsum("ij,j->i", regressions, mean)
    factor = invert_lower(whitening)
    return Model.of(matmul(factor, whitened_mean[:, None])[:, 0], factor, whitening)
