"""EM's expectation step, for rows x about the mean with observed entries o and gaps m.

With a covariance S = P^-1, the smaller block is inverted:

    block   the gaps' mean        their covariance             log det S_oo
    P_mm    -P_mm^-1 P_mo x_o     P_mm^-1                      log det S + log det P_mm
    S_oo    S_mo S_oo^-1 x_o      S - S_.o S_oo^-1 S_o.        log det S_oo

All else is a matrix product over many rows.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Floats, Ids, Mask
from ..._kernels.lapack import cholesky, gram, invert_lower, matmul, mirror_lower
from ..._kernels.model.block_inverses import solve_blocks
from ..._kernels.scanning.panels import Panels
from ..._runtime.blocks import BLOCK_ITEMS, BLOCK_WORK, FULL_BLOCK, WORK_OVERDRAFT
from ..._runtime.interrupts import raise_if_abandoned
from ..._runtime.progress import tick

# S_oo gives the gaps' covariance as a difference, whose error beside S's least eigenvalue is up to
# eps times the square of the condition number. Past this, only P_mm is used.
MOST_CONDITION = 1e6
# A block's sum is a d x d matrix, which fewer rows than this do not repay.
LEAST_BLOCK = 1024


class Inverted(NamedTuple):
    covariance: Floats
    precision: Floats
    log_determinant: float

    @classmethod
    def of(cls, covariance: Floats) -> Self:
        factor = cholesky(covariance)
        return cls(covariance, gram(invert_lower(factor)), 2 * np.log(factor.diagonal()).sum())

    def is_well_conditioned(self) -> bool:
        largest = np.abs(self.covariance).sum(axis=1).max()
        return bool(largest * self.precision.diagonal().max() < MOST_CONDITION)


class Expectation(NamedTuple):
    filled: Floats  # about the mean
    squares: Floats  # x_o' S_oo^-1 x_o
    log_determinants: Floats  # of S_oo
    covariance: Floats  # the sum of the conditional ones, or its diagonal; if it was asked for

    def deviance(self) -> float:
        """Twice the negative log-likelihood, less log(2 pi) for each observed entry."""
        return float(self.squares.sum() + self.log_determinants.sum())


class GappyRows:
    """Rows by their number of gaps, with those of one mask adjacent. `order` lists them so."""

    def __init__(self, rows: Floats) -> None:
        gaps = np.isnan(rows)
        self.shape = rows.shape
        counts = np.count_nonzero(gaps, axis=1)
        keys = np.einsum("ij,j->i", gaps, np.random.default_rng(0).random(rows.shape[1]))
        self.order: Ids = np.lexsort([keys, counts])
        self.counts, self.gaps = counts[self.order], gaps[self.order]
        self.values = rows[self.order]
        self.values[self.gaps] = 0

    @property
    def work(self) -> float:
        """About the multiply-adds of an E step and an M step."""
        n, d = self.shape
        return float(np.sum(np.minimum(self.counts, d - self.counts) ** 3.0) + (n + 4 * d) * d * d)

    def unsorted(self, values: Floats) -> Floats:
        """From one value or row for each row as they lie, to the order that they were given in."""
        result = np.empty_like(values)
        result[self.order] = values
        return result


def expect(
    rows: GappyRows, mean: Floats, model: Inverted, n_threads: int, with_covariance: bool = True
) -> Expectation:
    """Condition the rows (n, d) on their observed entries. The results are in the rows' `order`."""
    n, d = rows.shape
    found = Expectation(np.empty((n, d)), np.empty(n), np.empty(n), np.empty((0, 0)))
    split = int(np.searchsorted(rows.counts, d / 2, side="right"))
    saving = np.sum(rows.counts[split:] ** 3.0 - (d - rows.counts[split:]) ** 3.0)
    # The sum on the observed side costs two products of order d, and a second round of calls.
    if saving <= 2 * d**3 * with_covariance + BLOCK_ITEMS or not model.is_well_conditioned():
        split = n

    inverses = BlockInverses(model.precision, with_covariance, n_threads)
    for block, centred in _centred_blocks(rows, slice(0, split), mean, found.filled):
        products = matmul(centred, model.precision)
        solved = products.copy()
        logs = inverses.solve(rows.gaps[block], solved)
        centred -= solved
        found.squares[block] = np.einsum("ij,ij->i", centred, products).clip(0)
        found.log_determinants[block] = model.log_determinant + logs
    conditional = inverses.total()
    if split == n:
        return found._replace(covariance=conditional)

    S = np.ascontiguousarray(model.covariance)
    inverses = BlockInverses(S, with_covariance, n_threads)
    for block, centred in _centred_blocks(rows, slice(split, n), mean, found.filled):
        solved = centred.copy()
        found.log_determinants[block] = inverses.solve(~rows.gaps[block], solved)
        found.squares[block] = np.einsum("ij,ij->i", centred, solved).clip(0)
        centred += matmul(solved, S) * rows.gaps[block]
    if with_covariance:
        conditional += (n - split) * S - matmul(matmul(S, inverses.total()), S)
        mirror_lower(conditional)
    return found._replace(covariance=conditional)


def _centred_blocks(
    rows: GappyRows, part: slice, mean: Floats, out: Floats
) -> Iterator[tuple[slice, Floats]]:
    """Blocks of `out`, set to the rows less the mean, with zeros in the gaps."""
    d = len(mean)
    by_work = (
        2 * WORK_OVERDRAFT * BLOCK_WORK // (d * d + int(rows.counts[part].max(initial=0)) ** 3)
    )
    size = max(FULL_BLOCK, min(by_work, max(LEAST_BLOCK, BLOCK_ITEMS // (4 * d))))
    for first in range(part.start, part.stop, size):
        raise_if_abandoned()
        tick()
        block = slice(first, min(first + size, part.stop))
        np.subtract(rows.values[block], mean, out=out[block])
        out[block] *= ~rows.gaps[block]
        yield block, out[block]


class BlockInverses:
    """Solves with blocks of one matrix, and if asked adds up their inverses."""

    def __init__(self, matrix: Floats, with_sum: bool, n_threads: int) -> None:
        self._panels, self._with_sum, self._n_threads = Panels.of(matrix), with_sum, n_threads
        self._sum: Floats | None = None

    def solve(self, chosen: Mask, vectors: Floats) -> Floats:
        """As `solve_blocks`. Returns the blocks' log determinants."""
        logs, more = solve_blocks(self._panels, chosen, vectors, self._with_sum, self._n_threads)
        self._sum = more if self._sum is None else self._sum + more
        return logs

    def total(self) -> Floats:
        if self._sum is None:
            return np.zeros(self._panels.shape if self._with_sum else (0, 0))
        mirror_lower(self._sum)
        return self._sum
