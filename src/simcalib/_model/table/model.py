"""The model in a table's own units: a Student-t, which a row's neighbours correct."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._inputs.scalars import check_real
from ..._kernels import Array, Floats, Ids, Mask
from ..._kernels.model.filling import DEGREES_OF_FREEDOM, FillKernel
from ..._kernels.scanning.panels import Panels
from ..._kernels.scanning.store import DISTANCES
from ..._runtime.lazy import lazy
from ..base import Model, Neighbors, nearest, saved_neighbors
from ..columns.scale import ENOUGH_ENTRIES, Scale
from ..columns.transforms import Transforms
from ..gaussian.covariance import restore_covariance
from ..gaussian.distribution import Distribution
from ..holdout.error_bars import VarianceFactors
from .pool import Pool

WEIGHTS = "ridge", "neighbor_weight", "neighbor_ridge", "variance_weight"


@dataclass(frozen=True, eq=False, repr=False)
class TableModel(Model):
    scale: Scale
    warp: Transforms
    ridge: float
    neighbor_weight: float = 0.0
    # Beside the neighbours' covariance, as `ridge` is beside the table's.
    neighbor_ridge: float = 0.0
    variance_weight: float = 0.0
    # The model has seen a table's own rows, so they seem less far out than they are. The scale of a
    # row's variances is drawn towards 1 by as many prior entries, for each of its own.
    prior_share: float = 0.0
    pool: Pool | None = None

    @property
    def weights(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in WEIGHTS}

    @property
    def transforms(self) -> Transforms:
        return self.warp

    def changed(self, **fields: Any) -> Self:
        """With the ridge that its weights then ask for."""
        new = replace(self, **fields)
        ridge = new.ridge + (new.neighbor_weight * new.neighbor_ridge if new.pool else 0)
        return replace(new, distribution=new.distribution.with_ridge(ridge))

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
        ridge = self.ridge + self.neighbor_weight * self.neighbor_ridge
        model = replace(self, distribution=self.distribution.with_ridge(ridge))
        return model._compiled(self.most_neighbors if self.neighbor_weight else 0, eps)

    def _compiled(
        self, n_neighbors: int, eps: float, rows: Panels | None = None, gaps: Array | None = None
    ) -> FillKernel:
        mean, covariance, _ = self.distribution
        gaps = np.zeros((0, (len(mean) + 7) // 8), np.uint8) if gaps is None else gaps
        near = n_neighbors, self.neighbor_weight, eps, rows, gaps
        columns = np.column_stack([*self.warp, *self.scale])
        arrays = np.where(np.isnan(columns), 0, columns), mean[None], self.factors.table
        numbers = covariance.ridge, self.prior_share, self.variance_weight
        return FillKernel(covariance.parts(self.dtype), *near, *arrays, *numbers)

    def neighbors(self, rows: Floats, n_threads: int, without: Ids | None = None) -> Neighbors:
        if self.pool is None or self._n_neighbors == 0:
            return None
        k, standard = self._n_neighbors + 1, self.standardize(rows)
        return nearest(self.pool.rows, standard, DISTANCES, k, n_threads, without), self.pool.rows

    def standardize(self, rows: Floats) -> Floats:
        """As the kernel does: a column that was constant or empty says nothing of the others."""
        standard, flat = (
            self.scale.standardize(self.warp.apply(rows)),
            np.flatnonzero(~self._varies),
        )
        lows = np.nan_to_num(self.scale.lows[flat])
        standard[:, flat] = np.where(np.isnan(rows[:, flat]), np.nan, lows)
        return standard

    @lazy
    def _varies(self) -> Mask:
        return self.scale.lows < self.scale.highs

    def _ignored(self, rows: Floats) -> Mask:
        return np.isnan(self.standardize(rows) if self._has_fences else rows)

    @lazy
    def _has_fences(self) -> bool:
        return bool(np.isfinite(self.scale.low_fences).any())

    def unknown(self, gaps: Mask) -> Mask:
        return np.broadcast_to(np.isnan(self.scale.lows), gaps.shape)

    def scarce(self) -> Mask:
        return (self.scale.counts > 0) & (self.scale.counts < ENOUGH_ENTRIES)

    def log_likelihood(self, rows: Floats, n_threads: int) -> Floats:
        standard = self.standardize(rows)
        slopes = np.log(self.scale.factors) + self.warp.log_slopes(rows)
        jacobians = np.sum(slopes, axis=1, where=~np.isnan(standard))
        return np.asarray(self.distribution.log_likelihood(standard, n_threads) + jacobians)

    def _run(
        self, rows: Floats, neighbors: Neighbors, n_threads: int, **outputs: Floats
    ) -> tuple[Floats, Floats]:
        self._kernel.run(rows, neighbors, n_threads, **outputs)
        return np.ones((len(rows), 1)), np.ones(len(rows))

    def with_pool_of(self, standard: Floats, n_threads: int, earlier: Pool | None = None) -> Self:
        """Of the `earlier` rows and then these, which it fills with the help of its present pool.
        So the first call fills them without neighbours, and a second with those that gave them."""
        filled = standard.copy()
        plain = {"scale": self.scale.for_standard_rows(), "warp": Transforms.none(len(filled.T))}
        self.changed(**plain, variance_weight=0, dtype=np.dtype("f4")).condition(filled, n_threads)
        pool = Pool.of(standard, filled)
        return self.changed(pool=earlier.followed_by(pool) if earlier else pool)

    def state(self) -> dict[str, Any]:
        pool, mean = self.pool.state() if self.pool else {}, self.distribution.mean
        own = {"prior_share": self.prior_share, "calibration": self.factors.table}
        return super().state() | own | self.scale.state(mean) | self.warp.state() | pool

    @classmethod
    def restore(cls, state: dict[str, Any], weights: dict[str, float], d: int) -> Self:
        scale, mean = Scale.restore(state, d)
        return cls(
            Distribution(mean, restore_covariance(state, 1, d), DEGREES_OF_FREEDOM),
            scale,
            Transforms.restore(state, d),
            weights["ridge"],
            prior_share=check_real(state.get("prior_share", 0), "prior_share", 0, 1e9, closed=True),
            pool=Pool.restore(state, d) if "pool" in state else None,
            factors=VarianceFactors.restore(state["calibration"]),
            most_neighbors=saved_neighbors(state),
        ).changed(**weights)
