"""The estimator "em": the likeliest Gaussian, given the rows and the shrinkage's prior rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._kernels import Floats
from .._kernels.lapack import cholesky
from .._model.em.loop import FINE_TOL, ROUGH_TOL, run_em
from .._model.em.nested import CholeskyAccelerator, NestedRows, gaussian_of
from .problem import Estimate, Problem, to_correlations
from .shrinkage import LEAST_PRIOR, most_share

TRIAL_STEPS = 30
# Without shrinkage the result is the maximum likelihood, which users compare digit by digit.
EXACT_TOL = 1e-9
# Where the likelihood has no maximum, this share keeps every factor defined.
LEAST_SHARE = 1e-10
# A larger share is checked against the likeliest covariance, given so many rows for each column.
HARMLESS_SHARE, LONG = 0.05, 20


def estimate_by_em(problem: Problem) -> Estimate:
    rows, target, options = problem.rows, problem.target, problem.options
    n, d = rows.shape
    latest = first = gaussian_of(np.zeros(d), cholesky(target))

    def learner(training: Floats) -> Callable[[float], Floats]:
        nested, fits = NestedRows(training, options.n_threads), {np.inf: first}
        tol = ROUGH_TOL / np.sqrt(len(training))

        def fit(n_prior: float) -> Floats:
            nonlocal latest
            start = fits[min(fits, key=lambda tried: abs(np.log(tried / n_prior)))]
            step = partial(nested.step, target, n_prior)
            run = run_em(step, start, tol, TRIAL_STEPS, options.count_step, CholeskyAccelerator(d))
            latest = fits[n_prior] = run.distribution
            return to_correlations(latest.covariance.split()[1])

        return fit

    share = problem.shrinkage(learner)
    if options.shrinkage is None and share > HARMLESS_SHARE and n >= LONG * d:
        step = partial(NestedRows(rows, options.n_threads).step, target, LEAST_PRIOR)
        how = ROUGH_TOL / np.sqrt(n), TRIAL_STEPS, options.count_step, CholeskyAccelerator(d)
        likeliest = run_em(step, latest, *how).distribution.covariance.split()[1]
        share = min(share, max(most_share(likeliest, target, problem.overlaps), 1 / (n + 1)))
    if share == 1:
        return Estimate(target, np.zeros(d), share, 0, True)
    tol = options.tol or (FINE_TOL / np.sqrt(n) if share else EXACT_TOL)
    n_prior = n * max(share, LEAST_SHARE) / (1 - share)
    step = partial(NestedRows(rows, options.n_threads).step, target, n_prior)
    found, iterations, converged = run_em(
        step, latest, tol, options.max_iter, options.count_step, CholeskyAccelerator(d)
    )
    return Estimate(found.covariance.split()[1], found.mean, share, iterations, converged)
