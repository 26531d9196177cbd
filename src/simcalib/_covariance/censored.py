"""The estimator "em" where the gaps of some columns lie below a limit."""

import numpy as np

from .._kernels import Floats
from .._model.censored.fitting import (
    Margins,
    fit_censored,
    has_factors,
    shrunk_to_equal,
    usual_shrinkage,
)
from .._model.em.loop import FINE_TOL
from .problem import CovarianceOptions, Estimate

# The rows' sites settle together with the model, so it cannot get as close as plain EM.
TOL = 2 * FINE_TOL


def estimate_censored(rows: Floats, limits: Floats, options: CovarianceOptions) -> Estimate:
    """The columns vary, and their observed entries are standard."""
    (n, d), margins = rows.shape, Margins.of(rows, limits)
    rows, limits = ((own - margins.means) / margins.deviations for own in (rows, limits))
    share = options.shrinkage
    share = usual_shrinkage(n, d) * (not has_factors(n, d)) if share is None else share
    how = options.tol or TOL / np.sqrt(n), options.max_iter, options.n_threads, options.count_step
    found, iterations, converged = fit_censored(rows, limits, share, *how)
    factors, matrix = found.covariance.split()
    if matrix.ndim == 1:
        matrix = shrunk_to_equal(factors.T @ factors + np.diag(matrix), share)
    matrix = matrix * np.outer(margins.deviations, margins.deviations)
    mean = margins.means + margins.deviations * found.mean
    return Estimate(matrix, mean, share, iterations, converged)
