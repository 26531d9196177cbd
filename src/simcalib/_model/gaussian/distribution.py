"""A Gaussian or Student-t distribution of rows."""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Floats
from ..._kernels.lapack import cholesky, gram, invert_lower, matmul
from ..em.prior import LEAST_NOISE
from .covariance import Covariance, DenseCovariance
from .expectation import GappyRows, Inverted, expect

# Of the Student-t that scales a row's variances, and of the one whose weights an index may take.
DEGREES_OF_FREEDOM = 8.0


class Distribution(NamedTuple):
    """All but `with_ridge` need a dense covariance."""

    mean: Floats  # (d,)
    covariance: Covariance  # of a Student-t, its scatter
    degrees_of_freedom: float = np.inf

    def with_ridge(self, ridge: Floats | float) -> Self:
        return self._replace(covariance=self.covariance.with_ridge(ridge))

    @property
    def matrix(self) -> Floats:
        """The covariance (d, d), without its ridge."""
        return self.covariance.split()[1]

    @property
    def inverted(self) -> Inverted:
        assert isinstance(self.covariance, DenseCovariance)
        return self.covariance.inverted

    def distance(self, other: Self) -> float:
        """The root mean squares of the differences in the mean and in the covariance, together."""
        squares = np.mean((self.matrix - other.matrix) ** 2)
        return float(np.sqrt(squares + np.mean((self.mean - other.mean) ** 2)))

    def change_from(self, other: Self, n_rows: float) -> float:
        """Its distance from `other`, in sampling errors of an estimate from so many rows.

        That goes by the Kullback-Leibler divergence, which is d (d + 3) / (4 n) for such an
        estimate. It has no units, so it also sees a relation that is becoming exact.
        """
        own, theirs, shift = self.inverted, other.inverted, self.mean - other.mean
        trace = np.einsum("ij,ij->", theirs.precision, own.covariance - theirs.covariance)
        twice = trace + shift @ theirs.precision @ shift
        twice += theirs.log_determinant - own.log_determinant
        return float(np.sqrt(max(twice, 0) * 2 * n_rows / (len(shift) * (len(shift) + 3))))

    def beyond(self, other: Self) -> Self:
        """Four times as far from `other` as it is. With L L' the other's covariance and L M L' its
        own, the result has L M^4 L', which is positive definite."""
        factor = cholesky(other.matrix)
        ratio = gram(matmul(invert_lower(factor), cholesky(self.matrix)).T)
        matrix = gram(matmul(matmul(factor, ratio), ratio).T)
        matrix.flat[:: len(matrix) + 1] *= 1 + LEAST_NOISE / 8
        mean = other.mean + 4 * (self.mean - other.mean)
        return self._replace(mean=mean, covariance=DenseCovariance(matrix))

    def mahalanobis(self, rows: Floats, n_threads: int) -> tuple[Floats, Floats]:
        """For the observed entries of each of the rows (n, d): their squared distance from the
        mean, and the log determinant of their covariance."""
        found = expect(GappyRows(rows), self.mean, self.inverted, n_threads)
        return found.squares(self.inverted), found.log_determinants
