"""The model in a table's own units: a Student-t, which a row's neighbours correct."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._kernels import Array, Floats, Ids, Mask
from .._kernels.model.filling import DEGREES_OF_FREEDOM, FillKernel
from .._kernels.scanning.panels import Panels
from .._kernels.scanning.store import DISTANCES
from .._runtime.lazy import lazy
from .base import Model, Neighbors, saved_neighbors
from .covariance import restore_covariance
from .distribution import Distribution
from .pool import Pool
from .scale import Scale


@dataclass(frozen=True, eq=False, repr=False)
class TableModel(Model):
    scale: Scale
    neighbor_weight: float = 0.0
    pool: Pool | None = None

    @property
    def weights(self) -> dict[str, float]:
        ridge = self.distribution.covariance.ridge
        return {"ridge": ridge, "neighbor_weight": self.neighbor_weight}

    @property
    def _n_neighbors(self) -> int:
        n_others = self.pool.size - 1 if self.pool and self.neighbor_weight else 0
        return max(0, min(self.most_neighbors, n_others))

    def conditioner(self) -> FillKernel:
        if self.pool is None or self._n_neighbors == 0:
            return self._compiled(0, 0.0)
        eps = float(np.finfo(self.pool.rows.dtype).eps)
        return self._compiled(self._n_neighbors, eps, *self.pool)

    def refiner(self, eps: float) -> FillKernel:
        return self._compiled(self.most_neighbors if self.neighbor_weight else 0, eps)

    def _compiled(
        self, n_neighbors: int, eps: float, rows: Panels | None = None, gaps: Array | None = None
    ) -> FillKernel:
        mean, covariance, _ = self.distribution
        gaps = np.zeros((0, (len(mean) + 7) // 8), np.uint8) if gaps is None else gaps
        near = n_neighbors, self.neighbor_weight, eps, rows, gaps
        return FillKernel(covariance.parts(self.dtype), *near, self.scale.for_kernel(), mean[None])

    def neighbors(self, rows: Floats, n_threads: int, without: Ids | None = None) -> Neighbors:
        """`without` gives each row a position in the pool to pass over."""
        if self.pool is None or self._n_neighbors == 0:
            return None
        k = self._n_neighbors + 1
        most = min(k + (without is not None), self.pool.size)
        _, found = self.pool.rows.top_k(self._standardize(rows), DISTANCES, most, n_threads)
        if without is not None:
            # Moved to the end, it is cut off, or else it is the one that has no weight.
            order = np.argsort(found == without[:, None], axis=1, kind="stable")
            found = np.take_along_axis(found, order, axis=1)[:, :k]
            found[:, -1] = np.where(found[:, -1] == without, found[:, -2], found[:, -1])
        return found, self.pool.rows

    def _standardize(self, rows: Floats) -> Floats:
        """As the kernel does: a column that was constant or empty says nothing of the others."""
        standard, flat = self.scale.standardize(rows), np.flatnonzero(~self._varies)
        lows = np.nan_to_num(self.scale.lows[flat])
        standard[:, flat] = np.where(np.isnan(rows[:, flat]), np.nan, lows)
        return standard

    @lazy
    def _varies(self) -> Mask:
        return self.scale.lows < self.scale.highs

    def _ignored(self, rows: Floats) -> Mask:
        return np.isnan(self._standardize(rows) if self._has_fences else rows)

    @lazy
    def _has_fences(self) -> bool:
        return bool(np.isfinite(self.scale.low_fences).any())

    def unknown(self, gaps: Mask) -> Mask:
        return np.broadcast_to(np.isnan(self.scale.lows), gaps.shape)

    def log_likelihood(self, rows: Floats, n_threads: int) -> Floats:
        standard = self._standardize(rows)
        jacobians = ~np.isnan(standard) @ np.log(self.scale.factors)
        return np.asarray(self.distribution.log_likelihood(standard, n_threads) + jacobians)

    def _run(
        self, rows: Floats, neighbors: Neighbors, n_threads: int, **outputs: Floats
    ) -> tuple[Floats, Floats]:
        self._kernel.run(rows, neighbors, n_threads, **outputs)
        return self._varies / self.scale.factors, np.ones(len(rows))

    def with_pool_of(self, standard: Floats, n_threads: int, earlier: Pool | None = None) -> Self:
        """Of the `earlier` rows and then these, which it fills with the help of its present pool.
        So the first call fills them without neighbours, and a second with those that gave them."""
        filled = standard.copy()
        single = replace(self, scale=self.scale.for_standard_rows(), dtype=np.dtype(np.float32))
        single.condition(filled, n_threads)
        pool = Pool.of(standard, filled)
        return replace(self, pool=earlier.followed_by(pool) if earlier else pool)

    def state(self) -> dict[str, Any]:
        pool = self.pool.state() if self.pool else {}
        return super().state() | self.scale.state(self.distribution.mean) | pool

    @classmethod
    def restore(cls, state: dict[str, Any], weights: dict[str, float], d: int) -> Self:
        scale, mean = Scale.restore(state, d)
        covariance = restore_covariance(state, 1, d).with_ridge(weights["ridge"])
        return cls(
            Distribution(mean, covariance, DEGREES_OF_FREEDOM),
            scale,
            weights["neighbor_weight"],
            Pool.restore(state, d) if "pool" in state else None,
            most_neighbors=saved_neighbors(state),
        )
