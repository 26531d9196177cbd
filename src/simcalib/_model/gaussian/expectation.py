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
    """Rows (n, d), with an `order` by their `counts` of gaps, in which equal masks are adjacent.
    Each of the `groups` has the numbers of many rows with one mask."""

    def __init__(self, rows: Floats) -> None:
        self.values, self.shape, gaps = np.ascontiguousarray(rows), rows.shape, np.isnan(rows)
        self.counts: Ids = np.count_nonzero(gaps, axis=1)
        keys = np.einsum("ij,j->i", gaps, np.sqrt(np.arange(rows.shape[1]) + np.pi))
        self.order: Ids = (order := np.lexsort([keys, self.counts]))
        edges = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
        # What matrix products save must outweigh an inverse and the Python of a group.
        m = self.counts[order[edges[:-1]]].astype(float)
        is_large = np.diff(edges) * m * rows.shape[1] > m**3 / 4 + BLOCK_ITEMS
        runs = (order[edges[i] : edges[i + 1]] for i in np.flatnonzero(is_large))
        self.groups: list[Ids] = [own for own in runs if np.all(gaps[own] == gaps[own[0]])]

    @property
    def work(self) -> float:
        """About the multiply-adds of an E step and an M step."""
        n, d = self.shape
        return float(np.sum(np.minimum(self.counts, d - self.counts) ** 3.0) + (n + 4 * d) * d * d)


def expect(rows: GappyRows, mean: Floats, model: Inverted, n_threads: int) -> Expectation:
    """Condition the rows (n, d) on their observed entries."""
    # LAPACK may refuse a block that is nearly singular, which the kernel takes.
    groups = rows.groups if rows.groups and model.is_well_conditioned() else []
    order = rows.order[~np.isin(rows.order, np.concatenate(groups))] if groups else rows.order
    (n, d), counts = rows.shape, rows.counts[order]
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
    split = split if saving > 0 and model.is_well_conditioned() else len(counts)
    covariance = sum_of_inverses(model.precision, order[:split], counts[:split])
    log_determinants[order[:split]] += model.log_determinant
    if split < len(counts):
        S = np.ascontiguousarray(model.covariance)
        inverses = sum_of_inverses(S, order[split:], d - counts[split:])
        covariance += (len(counts) - split) * S - matmul(matmul(S, inverses), S)
        mirror_lower(covariance)
    for own in groups:
        raise_if_abandoned()
        tick()
        filled[own], log_determinants[own] = _fill_group(rows.values[own], mean, model, covariance)
    return Expectation(filled, log_determinants, covariance)


def _fill_group(
    rows: Floats, mean: Floats, model: Inverted, covariance: Floats
) -> tuple[Floats, float]:
    """Rows (n, d) of one mask, filled in place, and their log det S_oo. It adds to `covariance`."""
    gaps = np.flatnonzero(np.isnan(rows[0]))
    rows -= mean
    rows[:, gaps] = 0
    factor = cholesky(model.precision[np.ix_(gaps, gaps)])
    whitener = invert_lower(factor)
    products = matmul(rows, model.precision[gaps], transpose_b=True)
    rows[:, gaps] = -matmul(matmul(products, whitener, transpose_b=True), whitener)
    covariance[np.ix_(gaps, gaps)] += len(rows) * gram(whitener)
    return rows, model.log_determinant + 2 * np.log(factor.diagonal()).sum()
