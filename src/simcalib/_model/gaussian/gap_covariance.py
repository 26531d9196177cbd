"""The covariance F'F + R of one row's gaps. In a wide table, R is only a diagonal."""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Floats, Mask


class GapCovariance(NamedTuple):
    factors: Floats  # none, if R is a matrix
    rest: Floats

    @classmethod
    def of_matrix(cls, matrix: Floats) -> Self:
        return cls(matrix[:0], matrix)

    @property
    def _is_dense(self) -> bool:
        return self.rest.ndim == 2

    def diagonal(self) -> Floats:
        if self._is_dense:
            return self.rest.diagonal()
        return np.asarray(np.einsum("ij,ij->j", self.factors, self.factors) + self.rest)

    def trace(self) -> float:
        return float(self.diagonal().sum())

    def squared_norm(self) -> float:
        """Frobenius'."""
        if self._is_dense:
            return float(np.sum(self.rest**2))
        of_factors = np.sum((self.factors @ self.factors.T) ** 2)
        return float(of_factors + self.rest @ (2 * self.diagonal() - self.rest))

    def quadratic_form(self, vectors: Floats) -> Floats:
        if self._is_dense:
            return np.asarray(np.einsum("ij,ij->i", vectors @ self.rest, vectors).clip(0))
        return np.asarray(np.sum((vectors @ self.factors.T) ** 2, axis=1) + vectors**2 @ self.rest)

    def scaled(self, units: Floats) -> Self:
        rest = self.rest * units * (units[:, None] if self._is_dense else units)
        return type(self)(self.factors * units, rest)

    def among(self, gaps: Mask) -> Self:
        rest = self.rest[gaps][:, gaps] if self._is_dense else self.rest[gaps]
        return type(self)(self.factors[:, gaps], rest)

    def columns(self, gaps: Mask) -> Floats:
        if self._is_dense:
            return self.rest[:, gaps]
        found = self.factors.T @ self.factors[:, gaps]
        found[gaps] += np.diag(self.rest[gaps])
        return np.asarray(found)
