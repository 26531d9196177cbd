"""What every estimator of a covariance is given, and what it gives."""

from typing import NamedTuple

import numpy as np

from .._kernels import Floats, Ids
from .._runtime.progress import CountStep
from .shrinkage import Learner, choose_prior, first_guess

# Without shrinkage, the result is one that users compare digit by digit.
EXACT_TOL = 1e-9


class CovarianceOptions(NamedTuple):
    min_overlap: int
    shrinkage: float | None  # None to choose it
    tol: float | None
    max_iter: int
    n_threads: int
    count_step: CountStep = lambda: None


class Problem(NamedTuple):
    """Columns that vary, in standard units, by falling count. No row is empty."""

    rows: Floats
    overlaps: Ids
    correlations: Floats  # each pair's own, or NaN
    entries: Floats  # pandas' estimate of what was asked for, scaled to a unit diagonal
    target: Floats
    options: CovarianceOptions

    def shrinkage(self, learner: Learner, worth: float = 1.0) -> float:
        """The share that was given, or else the best. The arguments are as for `choose_prior`."""
        if self.options.shrinkage is not None:
            return self.options.shrinkage
        n = len(self.rows)
        guess = first_guess(self.correlations, self.overlaps, self.target, n)
        n_prior = choose_prior(
            self.rows, self.target, learner, guess, worth, self.options.n_threads
        )
        return n_prior / (n + n_prior)


class Estimate(NamedTuple):
    """In standard units."""

    covariance: Floats
    mean: Floats
    shrinkage: float
    iterations: int
    converged: bool


def shrunk(matrix: Floats, target: Floats, share: float) -> Floats:
    return (1 - share) * matrix + share * target


def to_correlations(covariance: Floats) -> Floats:
    correlations = covariance / np.outer(*[np.sqrt(covariance.diagonal())] * 2)
    np.fill_diagonal(correlations, 1)
    return np.asarray(correlations.clip(-1, 1))
