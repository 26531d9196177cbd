"""The estimator "em": the likeliest Gaussian, given the rows and the shrinkage's imagined ones."""

from collections.abc import Callable

import numpy as np

from .._kernels import Floats
from .._kernels.lapack import cholesky
from .._runtime.progress import CountStep
from .._solvers.anderson import Anderson
from .nested import Model, NestedRows, maximisation
from .problem import Estimate, Problem, to_correlations

# EM stops when a step moves the entries by these shares of 1 / sqrt(n), their sampling error.
PRECISION, TRIAL_PRECISION = 0.005, 0.1
TRIAL_STEPS = 30
# Without shrinkage the result is the maximum likelihood, which users compare digit by digit.
EXACT_TOL = 1e-9
# Where the likelihood has no maximum, this share keeps every factor defined.
LEAST_SHARE = 1e-10
MEMORY = 8


def estimate_by_em(problem: Problem) -> Estimate:
    rows, target, options = problem.rows, problem.target, problem.options
    n, d = rows.shape
    latest = [Model.of(np.zeros(d), cholesky(target))]

    def learner(training: Floats) -> Callable[[float], Floats]:
        nested = NestedRows(training, options.n_threads)
        models = {np.inf: latest[0]}

        def fit(n_prior: float) -> Floats:
            start = models[min(models, key=lambda tried: abs(np.log(tried / n_prior)))]
            tol = TRIAL_PRECISION / np.sqrt(len(training))
            models[n_prior], *_ = _run(nested, start, problem, n_prior, tol, TRIAL_STEPS)
            options.count_step()
            latest.append(models[n_prior])
            return to_correlations(models[n_prior].covariance)

        return fit

    share = problem.shrinkage(learner)
    if share == 1:
        return Estimate(target, np.zeros(d), share, 0, True)
    tol = options.tol or (PRECISION / np.sqrt(n) if share else EXACT_TOL)
    n_prior = n * max(share, LEAST_SHARE) / (1 - share)
    nested = NestedRows(rows, options.n_threads)
    limits = tol, options.max_iter, options.count_step
    model, n_steps, converged = _run(nested, latest[-1], problem, n_prior, *limits)
    return Estimate(model.covariance, model.mean, share, n_steps, converged)


def _run(
    rows: NestedRows,
    model: Model,
    problem: Problem,
    n_prior: float,
    tol: float,
    max_iter: int,
    count_step: CountStep = lambda: None,
) -> tuple[Model, int, bool]:
    """Also the steps, and whether it converged. It extrapolates the mean and the Cholesky factor,
    which keeps the covariance valid, and goes back if that lowers the likelihood."""
    d = len(model.mean)
    lower = np.tri(d, dtype=bool)
    mixer = Anderson(d + d * (d + 1) // 2, MEMORY)
    plain, least = model, np.inf
    for step in range(1, max_iter + 1):
        count_step()
        moments, deviance = rows.expectation(model)
        deviance += n_prior * model.deviance_of(problem.target)
        if model is not plain and not deviance <= least + 1e-12 * abs(least):
            model = plain
            mixer.forget()
            continue
        plain, least = maximisation(moments, problem.target, n_prior), deviance
        moves = np.sum((plain.covariance - model.covariance) ** 2) / d
        if moves + np.sum((plain.mean - model.mean) ** 2) <= d * tol**2:
            return plain, step, True
        image = np.r_[plain.mean, plain.factor[lower]]
        point = mixer.next_point(image, image - np.r_[model.mean, model.factor[lower]])
        factor = np.zeros((d, d))
        factor[lower] = point[d:]
        is_sound = point is not image and np.all(factor.diagonal() > plain.factor.diagonal() / 4)
        model = Model.of(point[:d], factor) if is_sound else plain
    return plain, max_iter, False
