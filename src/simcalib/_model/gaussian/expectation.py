"""EM's expectation step, for rows x about the mean with observed entries o and gaps m.

With a covariance S = P^-1, the smaller block is inverted:

    block   the gaps' mean        their covariance             log det S_oo
    P_mm    -P_mm^-1 P_mo x_o     P_mm^-1                      log det S + log det P_mm
    S_oo    S_mo S_oo^-1 x_o      S - S_.o S_oo^-1 S_o.        log det S_oo
"""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Floats, Ids
from ..._kernels.lapack import cholesky, gram, invert_lower, matmul, mirror_lower
from ..._kernels.model.block_inverses import fill_by_blocks
from ..._runtime.blocks import BLOCK_ITEMS, fitting_blocks
from ..._runtime.interrupts import raise_if_abandoned
from ..._runtime.progress import tick
from ..em.prior import EXACT


class Inverted(NamedTuple):
    covariance: Floats
    precision: Floats
    log_determinant: float

    @classmethod
    def of(cls, covariance: Floats) -> Self:
        factor = cholesky(covariance)
        return cls(covariance, gram(invert_lower(factor)), 2 * np.log(factor.diagonal()).sum())

    def is_well_conditioned(self) -> bool:
        """Whether S_oo may be used. It gives the gaps' covariance as a difference, whose error
        beside S's least eigenvalue is up to eps times the square of the condition number."""
        largest = np.abs(self.covariance).sum(axis=1).max()
        return bool(largest * self.precision.diagonal().max() < 1 / EXACT)


class Expectation(NamedTuple):
    filled: Floats  # (n, d), about the mean
    log_determinants: Floats  # (n,): of S_oo
    covariance: Floats  # (d, d): the sum of the conditional ones

    def squares(self, model: Inverted) -> Floats:
        """Each row's x_o' S_oo^-1 x_o, which is x' P x once it is filled."""
        products = matmul(self.filled, model.precision)
        return np.asarray(np.einsum("ij,ij->i", products, self.filled).clip(0))


class GappyRows:
    """Rows (n, d), with an `order` by their `counts` of gaps, in which equal masks are adjacent."""

    def __init__(self, rows: Floats) -> None:
        self.values, self.shape, gaps = np.ascontiguousarray(rows), rows.shape, np.isnan(rows)
        self.counts: Ids = np.count_nonzero(gaps, axis=1)
        keys = np.einsum("ij,j->i", gaps, np.sqrt(np.arange(rows.shape[1]) + np.pi))
        self.order: Ids = np.lexsort([keys, self.counts])

    @property
    def work(self) -> float:
        """About the multiply-adds of an E step and an M step."""
        n, d = self.shape
        return float(np.sum(np.minimum(self.counts, d - self.counts) ** 3.0) + (n + 4 * d) * d * d)


def expect(rows: GappyRows, mean: Floats, model: Inverted, n_threads: int) -> Expectation:
    """Condition the rows (n, d) on their observed entries."""
    (n, d), counts = rows.shape, rows.counts[rows.order]
    filled, log_determinants = np.empty((n, d)), np.empty(n)

    def sum_of_inverses(matrix: Floats, numbers: Ids, sizes: Ids) -> Floats:
        total = np.zeros((d, d))
        for some in fitting_blocks(len(numbers), d * d + float(sizes.max(initial=0)) ** 3):
            raise_if_abandoned()
            tick()
            block = rows.values, mean, numbers[some], sizes[some], filled, n_threads
            logs, more = fill_by_blocks(matrix, matrix is model.precision, *block)
            log_determinants[numbers[some]] = logs
            total += more
        mirror_lower(total)
        return total

    split = int(np.searchsorted(counts, d / 2, side="right"))
    # The sum on the observed side costs two products of order d, and a second round of calls.
    saving = np.sum(counts[split:] ** 3.0 - (d - counts[split:]) ** 3.0) - 2 * d**3 - BLOCK_ITEMS
    split = split if saving > 0 and model.is_well_conditioned() else n
    covariance = sum_of_inverses(model.precision, rows.order[:split], counts[:split])
    log_determinants[rows.order[:split]] += model.log_determinant
    if split < n:
        S = np.ascontiguousarray(model.covariance)
        inverses = sum_of_inverses(S, rows.order[split:], d - counts[split:])
        covariance += (n - split) * S - matmul(matmul(S, inverses), S)
        mirror_lower(covariance)
    return Expectation(filled, log_determinants, covariance)
