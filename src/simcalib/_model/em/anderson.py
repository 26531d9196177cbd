"""Anderson's acceleration of an iteration x <- g(x)."""

import numpy as np
from scipy.linalg.blas import sgemv
from scipy.linalg.lapack import dposv

from ..._kernels import Floats

# Beside unit vectors. It is above the rounding error of their float32 products.
RIDGE = 1e-6
# The steps that are combined.
MEMORY = 15


class Anderson:
    """Combines the last few g(x) so that their residuals g(x) - x cancel as far as they can.

    Only differences are kept, which float32 holds well enough: they correct a float64 g(x).
    """

    def __init__(self, size: int) -> None:
        memory = min(MEMORY, size)
        self._residuals, self._images = np.empty((2, memory, size), np.float32)
        self._products = np.zeros((memory, memory))
        self.forget()

    def forget(self) -> None:
        self._count = 0
        self._last: tuple[Floats, Floats] | None = None

    def next_point(self, image: Floats, residual: Floats) -> Floats:
        """`image` is g(x), and `residual` any fixed multiple of g(x) - x."""
        last, self._last = self._last, (image, residual)
        if last is None:
            return image
        change = residual - last[1]
        length = np.sqrt(np.sum(change * change))
        if not length > 0:
            return image
        newest = self._count % len(self._products)
        self._count += 1
        kept = slice(min(self._count, len(self._products)))
        self._residuals[newest] = change / length
        self._images[newest] = (image - last[0]) / length
        residuals, products = self._residuals[kept].T, self._products[kept, kept]
        products[newest] = products[:, newest] = sgemv(1, residuals, residuals[:, newest], trans=1)
        along = sgemv(1, residuals, residual, trans=1)
        _, shares, failed = dposv(products + RIDGE * np.eye(len(products)), along)
        return image if failed else np.asarray(image - sgemv(1, self._images[kept].T, shares))
