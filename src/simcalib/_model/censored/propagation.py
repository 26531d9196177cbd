"""Expectation propagation over the gaps of rows about a mean of 0.

A *site* stands in for an entry's limit: a Gaussian term exp(shift x - precision x^2 / 2). An
ordinary gap has a site of zeros. Given the sites and its observed entries, a row's gaps are
Gaussian.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels import Floats
from ..._kernels.lapack import mirror_lower
from ..._kernels.model.block_inverses import fill_by_blocks
from ..._runtime.blocks import row_blocks
from ..gaussian.covariance import Covariance, DenseCovariance


class Sites(NamedTuple):
    precisions: Floats
    shifts: Floats


class Marginals(NamedTuple):
    means: Floats
    variances: Floats
    total: Floats | None  # for a dense covariance: the sum of the rows' own


def marginals(covariance: Covariance, rows: Floats, sites: Sites, n_threads: int) -> Marginals:
    """Of each gap of the rows (n, d)."""
    gaps, (n, d) = np.isnan(rows), rows.shape
    if isinstance(covariance, DenseCovariance):
        means, variances = sites.shifts.copy(), sites.precisions.copy()
        block = rows, np.zeros(d), np.arange(n), gaps.sum(axis=1), means, n_threads, variances
        mirror_lower(total := fill_by_blocks(covariance.inverted.precision, True, *block)[1])
        return Marginals(means, variances, total)
    (factors, noise), means, variances = covariance.split(), *np.empty((2, *rows.shape))
    r = len(factors)
    products = (factors[:, None] * factors).reshape(r * r, len(noise))
    for own in row_blocks(*rows.shape):
        kept = 1 / (1 + noise * sites.precisions[own])
        weights = np.where(gaps[own], sites.precisions[own] * kept, 1 / noise)
        right = np.where(gaps[own], sites.shifts[own] * kept, rows[own] / noise) @ factors.T
        inverses = np.linalg.inv(np.eye(r) + (weights @ products.T).reshape(len(weights), r, r))
        scores = np.einsum("ijk,ik->ij", inverses, right)
        means[own] = kept * (scores @ factors + noise * sites.shifts[own])
        variances[own] = kept * (noise + kept * (inverses.reshape(len(weights), r * r) @ products))
    return Marginals(means, variances, None)
