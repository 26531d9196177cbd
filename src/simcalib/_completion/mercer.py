"""What `complete` calls a kernel, in NumPy. _kernels/model/mercer.pxd has the compiled ones."""

from typing import NamedTuple, Self

import numpy as np

from .._kernels import Floats


class Mercer(NamedTuple):
    """With degree 0, exp(-gamma |x - y|^2). Otherwise (gamma <x, y> + 1)^degree."""

    gamma: float
    degree: int

    @classmethod
    def of(cls, d: int, degree: int, width: float) -> Self:
        """Two standardised rows are sqrt(2 d) apart, in the root mean square."""
        d = max(1, d)
        return cls(1 / d if degree else 1 / (4 * d * width**2), degree)

    def matrix(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The values, and the slopes: the gradient in x is slope (y - x), or slope y."""
        products = x @ y.T
        if self.degree:
            base = self.gamma * products + 1
            return base**self.degree, self.degree * self.gamma * base ** (self.degree - 1)
        distances = np.sum(x * x, axis=1)[:, None] + np.sum(y * y, axis=1) - 2 * products
        values = np.exp(-self.gamma * np.maximum(distances, 0))
        return values, 2 * self.gamma * values

    def diagonal(self, x: Floats) -> tuple[Floats, Floats]:
        """k(x, x), and the factor of x in its gradient."""
        base = self.gamma * np.sum(x * x, axis=1) + 1
        return base**self.degree, 2 * self.degree * self.gamma * base ** (self.degree - 1)

    def pull(self, weights: Floats, x: Floats, y: Floats) -> Floats:
        """The gradient in x of a sum of values, given its coefficients times the slopes."""
        return weights @ y - (0 if self.degree else weights.sum(axis=1)[:, None] * x)

    def rounding(self, x: Floats) -> float:
        """A shift that keeps the Mercer matrix positive definite in spite of rounding."""
        return 1e-14 * float(self.diagonal(x)[0].sum())
