"""A Gaussian or Student-t distribution of rows."""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Floats
from .covariance import Covariance
from .expectation import GappyRows


class Distribution(NamedTuple):
    mean: Floats
    covariance: Covariance  # of a Student-t, its scatter
    degrees_of_freedom: float = np.inf

    def with_ridge(self, ridge: float) -> Self:
        return self._replace(covariance=self.covariance.with_ridge(ridge))

    def distance(self, other: Self) -> float:
        """The root mean squares of the differences in the mean and in the covariance, together."""
        d = len(self.mean)
        squares = self.covariance.squared_distance(other.covariance) / d
        return float(np.sqrt((squares + np.sum((self.mean - other.mean) ** 2)) / d))

    def mahalanobis(self, rows: Floats, n_threads: int) -> tuple[Floats, Floats]:
        """For each row's observed entries, their squared distance and log det S_oo."""
        gappy = GappyRows(rows)
        found = self.covariance.expect(gappy, self.mean, n_threads, with_covariance=False)
        return gappy.unsorted(found.squares), gappy.unsorted(found.log_determinants)

    def log_likelihood(self, rows: Floats, n_threads: int) -> Floats:
        """Of each row's observed entries."""
        from scipy.special import gammaln  # which would slow the import of the package

        squares, log_determinants = self.mahalanobis(rows, n_threads)
        counts, nu = np.count_nonzero(~np.isnan(rows), axis=1), self.degrees_of_freedom
        if nu == np.inf:
            return np.asarray(-(squares + log_determinants + counts * np.log(2 * np.pi)) / 2)
        constants = gammaln((nu + counts) / 2) - gammaln(nu / 2) - counts * np.log(nu * np.pi) / 2
        tails = (nu + counts) * np.log1p(squares / nu)
        return np.asarray(constants - (log_determinants + tails) / 2)
