"""The scale-free model: a Gaussian of mean 0, fitted to complete rows at unit length."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._kernels import Floats, Mask
from .._kernels.model.direction import DirectionKernel
from .._kernels.scanning.store import MASKED_COSINES, StoreKernel
from .._metrics.cosine import COSINE
from .._stores.base import Store
from .._stores.moments import Parts
from .filler import Filler, Neighbors

# Neighbours count for more if their misfit is below this share of the minor variance.
CLOSE_MISFIT = 0.02


class Weights(NamedTuple):
    ridge: float  # as a share of the mean of C's diagonal, 1 / d
    neighbor_weight: float  # 0 for "gaussian"
    shrinkage: float


def direction_kernel(
    parts: Parts,
    weights: Weights,
    variance: float,
    n_neighbors: int,
    eps: float,
    pool: StoreKernel | None = None,
) -> DirectionKernel:
    near = n_neighbors if weights.neighbor_weight else 0, weights.neighbor_weight, eps, pool
    return DirectionKernel(parts, *near, weights.shrinkage, CLOSE_MISFIT * variance)


@dataclass(frozen=True, eq=False, repr=False)
class DirectionFiller(Filler):
    pool: Store
    n_neighbors: int

    @classmethod
    def of(
        cls,
        parts: Parts,
        weights: Weights,
        variance: float,
        pool: Store,
        n_neighbors: int,
        n_threads: int,
    ) -> "DirectionFiller":
        """Its kernel seeks the neighbours itself if they are in this process."""
        n_neighbors = max(0, n_neighbors) if weights.neighbor_weight else 0
        rows = pool.kernel if n_neighbors and not pool.kernel.calls_python else None
        kernel = direction_kernel(parts, weights, variance, n_neighbors, pool.eps, rows)
        return cls(kernel, n_threads, pool, n_neighbors)

    def neighbors(self, rows: Floats) -> Neighbors:
        if self.n_neighbors == 0:
            return None
        unit = rows.copy()
        COSINE.kernel.normalize(unit)
        _, ids = self.pool.kernel.top_k(unit, MASKED_COSINES, self.n_neighbors + 1, self.n_threads)
        return self.pool.gather(ids)

    def unknown(self, gaps: Mask) -> Mask:
        """A row with nothing observed has no scale."""
        return np.broadcast_to(gaps.all(axis=1, keepdims=True), gaps.shape)

    def run(self, rows: Floats, neighbors: Neighbors, **outputs: Floats) -> tuple[Floats, Floats]:
        gaps = np.isnan(rows)
        unit = rows.copy()
        factors = COSINE.kernel.normalize(unit)
        x = unit.copy()
        self.kernel.run(x, neighbors, self.n_threads, **outputs)
        factors *= np.nansum(x * unit, axis=1)
        units = np.divide(1, factors, out=np.zeros(len(x)), where=factors > 0)[:, None]
        np.multiply(x, units, out=rows, where=gaps)
        return np.broadcast_to(units, rows.shape), np.linalg.norm(x, axis=1)
