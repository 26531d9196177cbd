"""Expectation propagation over the gaps of rows about a mean of 0.

A *site* stands in for an entry's limit: a Gaussian term exp(shift x - precision x^2 / 2). An
ordinary gap has a site of zeros. Both functions give the Gaussian of each row's gaps, given the
sites and the observed entries.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels import Floats, Mask
from ..._kernels.lapack import matmul, mirror_lower
from ..._kernels.model.block_inverses import solve_blocks
from ..._kernels.scanning.panels import Panels
from ..._runtime.blocks import row_blocks
from ..gaussian.covariance import Covariance, DenseCovariance
from ..gaussian.expectation import Inverted
from ..gaussian.gap_covariance import GapCovariance


class Sites(NamedTuple):
    precisions: Floats
    shifts: Floats


class Marginals(NamedTuple):
    means: Floats
    variances: Floats
    total: Floats | None  # for a dense covariance, if asked for: the sum of the rows' own


def marginals(
    covariance: Covariance, rows: Floats, gaps: Mask, sites: Sites, with_total: bool, n_threads: int
) -> Marginals:
    """The rows have zeros in their gaps."""
    if isinstance(covariance, DenseCovariance):
        precision, variances = covariance.inverted.precision, sites.precisions.copy()
        means = sites.shifts - matmul(rows, precision)
        total = solve_blocks(Panels.of(precision), gaps, means, with_total, n_threads, variances)[1]
        if with_total:
            mirror_lower(total)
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


def joint(covariance: Covariance, gaps: Mask, precisions: Floats) -> GapCovariance:
    """Of one row."""
    if isinstance(covariance, DenseCovariance):
        block = covariance.inverted.precision[gaps][:, gaps] + np.diag(precisions[gaps])
        return GapCovariance.of_matrix(Inverted.of(block).precision)
    factors, noise = covariance.split()
    kept = 1 / (1 + noise * precisions)
    weights = np.where(gaps, precisions * kept, 1 / noise)
    root = np.linalg.cholesky(np.eye(len(factors)) + factors * weights @ factors.T)
    return GapCovariance(np.linalg.solve(root, (factors * kept)[:, gaps]), (noise * kept)[gaps])
