"""Rows without gaps. Every estimator then has one closed form, which takes one d x d matrix."""

import numpy as np

from .._kernels import Floats
from .._kernels.lapack import gram
from .._model.columns.moments import Moments
from .._runtime.blocks import row_blocks
from .problem import CovarianceOptions, Problem, shrunk
from .shrinkage import equal_correlations, valid_equal_correlation

# The shrinkage is chosen on at most this many columns.
TRIAL_COLUMNS = 1024


def estimate_whole(rows: Floats, options: CovarianceOptions) -> tuple[Floats, float]:
    """The shrunk correlations and the shrinkage. The rows are standard, or shorter by what their
    fills leave out. A column of zeros stays out of both."""
    n, d = rows.shape
    varies = np.asarray(rows.any(axis=0))
    matrix, count = gram(rows / np.sqrt(n)), int(varies.sum())
    share = options.shrinkage
    if share is None:
        share = _choose_shrinkage(rows, matrix, options) if count else 0.0
    mean = (matrix.sum() - matrix.trace()) / max(1, count * (count - 1))
    target = valid_equal_correlation(mean, count)
    for block in row_blocks(d, d):
        targets = np.where(np.outer(varies[block], varies), target, 0.0)
        matrix[block] = shrunk(matrix[block], targets, share)
        matrix[block] = matrix[block].clip(-1, 1)
    np.fill_diagonal(matrix, varies)
    return matrix, share


def _choose_shrinkage(rows: Floats, correlations: Floats, options: CovarianceOptions) -> float:
    """The columns are sampled by their correlations, so that their order changes nothing."""
    strengths = np.einsum("ij,ij->i", correlations, correlations)
    some = np.argsort(strengths)[np.count_nonzero(strengths == 0) :]
    some = some[:: -(-len(some) // TRIAL_COLUMNS)]
    correlations = correlations[np.ix_(some, some)]
    overlaps = np.broadcast_to(len(rows), correlations.shape)
    target = equal_correlations(correlations, overlaps)

    def learner(training: Floats, n_prior: float) -> Floats:
        found = gram(Moments.of(training).standardize(training)) / len(training)
        return shrunk(found, target, n_prior / (len(training) + n_prior))

    problem = Problem(rows[:, some], overlaps, correlations, correlations, target, options)
    return problem.shrinkage(learner)
