"""The EM loop, and its step for a Student-t. nested.py has the step for a Gaussian.

The rows are in standard units, where each column has a spread of about 1.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ..._kernels import Floats
from ..._kernels.lapack import eigh_in_place, gram
from ..._kernels.model.filling import DEGREES_OF_FREEDOM, FARTHEST
from ..._kernels.scanning.panels import Panels
from ..._runtime.progress import CountStep
from ..gaussian.covariance import Covariance, DenseCovariance, is_too_wide_for_dense, second_moment
from ..gaussian.distribution import Distribution
from ..gaussian.expectation import GappyRows

# EM has converged when a step moves the entries by such a share of 1 / sqrt(n), their sampling
# error: the first if the covariance is the result, and the second if it is only a trial.
FINE_TOL, ROUGH_TOL = 0.005, 0.1
# The first estimate has no weights, so it winsorises the entries to this.
FIRST_REACH = 6.0
# The ridge is part of each gap's conditional variance, so each step adds it to the covariance. A
# small one keeps that from collapsing, but a large one would swamp it.
MOST_KEPT_RIDGE = 0.1

# Gives the next distribution, and the deviance of the one that it was given.
Step = Callable[[Distribution], tuple[Distribution, float]]


class Accelerator(Protocol):
    def extrapolate(self, given: Distribution, found: Distribution) -> Distribution: ...
    def forget(self) -> None: ...


class Run(NamedTuple):
    distribution: Distribution
    iterations: int
    converged: bool


def run_em(
    step: Step,
    start: Distribution,
    tol: float,
    max_iter: int,
    count_step: CountStep = lambda: None,
    accelerator: Accelerator | None = None,
) -> Run:
    """It goes back from an extrapolation that lowers the likelihood."""
    given, plain, least = start, start, np.inf
    for iteration in range(1, max_iter + 1):
        count_step()
        found, deviance = step(given)
        if accelerator and given is not plain and not deviance <= least + 1e-12 * abs(least):
            given = plain
            accelerator.forget()
            continue
        plain, least = found, deviance
        if found.distance(given) <= tol:
            return Run(found, iteration, True)
        given = accelerator.extrapolate(given, found) if accelerator else found
    return Run(plain, max_iter, False)


def first_estimate(rows: Floats, rng: np.random.Generator) -> Distribution:
    """From each pair of columns' shared rows. That estimate is indefinite by its noise, so its
    eigenvalues are raised to the size of the most negative."""
    is_observed = ~np.isnan(rows)
    centred = np.nan_to_num(rows).clip(-FIRST_REACH, FIRST_REACH)
    mean = centred.sum(axis=0) / np.maximum(is_observed.sum(axis=0), 1)
    centred -= mean * is_observed
    covariance: Covariance
    if is_too_wide_for_dense(rows.shape[1]):
        covariance = second_moment(Panels.of(centred), rng)
    else:
        vectors = gram(centred) / np.maximum(gram(is_observed.astype(np.float32)), 1)
        is_varying = vectors.diagonal() > 0
        values = eigh_in_place(vectors)
        vectors *= np.sqrt(np.maximum(values, max(0, -values[0])))[:, None] * is_varying
        covariance = DenseCovariance(gram(vectors))
    return Distribution(mean, covariance, DEGREES_OF_FREEDOM)


def student_step(
    rows: Floats,
    rng: np.random.Generator,
    n_threads: int,
    prior: Distribution | None = None,
    n_prior: float = 0.0,
) -> Step:
    """A far row counts for less. `prior` stands in for n_prior more rows."""
    gappy = GappyRows(rows)
    n_observed = rows.shape[1] - gappy.counts

    def step(given: Distribution) -> tuple[Distribution, float]:
        nu = given.degrees_of_freedom
        filled, squares, logs, rest = given.covariance.expect(gappy, given.mean, n_threads)
        filled += given.mean
        filled.clip(-FARTHEST, FARTHEST, out=filled)
        weights = (nu + n_observed) / (nu + squares)
        # Dividing by the weights' sum, not the count, has the same fixed point and nears it sooner.
        total = weights.sum() + n_prior
        mean = (np.einsum("i,ij->j", weights, filled) + n_prior * (prior or given).mean) / total
        filled -= mean
        filled *= np.sqrt(weights / total)[:, None]
        if (excess := given.covariance.ridge - MOST_KEPT_RIDGE) > 0:
            diagonal = np.einsum("ii->i", rest) if rest.ndim == 2 else rest
            diagonal -= np.minimum(excess * np.isnan(rows).sum(axis=0), diagonal)
        rest /= total
        if prior is not None:
            share, (factors, prior_rest) = n_prior / total, prior.covariance.split()
            filled = np.vstack([filled, np.vstack([factors, prior.mean - mean]) * share**0.5])
            rest += share * prior_rest
        deviance = float(logs.sum() + np.sum((nu + n_observed) * np.log1p(squares / nu)))
        return Distribution(mean, given.covariance.maximize(filled, rest, rng), nu), deviance

    return step
