"""The scale-free model: a Gaussian of mean 0, fitted to complete rows at unit length."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ..._inputs.scalars import check_count, check_real
from ..._kernels import DType, Floats, Ids, Mask
from ..._kernels.model.conditioner import Conditioner
from ..._kernels.model.direction import DirectionKernel
from ..._kernels.scanning.metric import CosineKernel
from ..._kernels.scanning.panels import Panels
from ..._kernels.scanning.store import MASKED_COSINES, StoreKernel
from ..._runtime.lazy import lazy
from ..base import Model, Neighbors, nearest, saved_neighbors
from ..gaussian.covariance import Covariance, restore_covariance
from ..gaussian.distribution import Distribution

# Neighbours count for more if their cosine distance is below this share of the residual variance.
CLOSE_DISTANCE = 0.02
# Below this, the residual variance is what rounding left of rows that are all alike.
LEAST_VARIANCE = 1e-14

to_unit_length = CosineKernel().normalize


class UnitRows(Protocol):
    """Complete rows at unit length, wherever they lie."""

    kernel: StoreKernel
    shape: tuple[int, int]
    dtype: DType
    eps: float  # their rounding unit

    def take(self, numbers: Ids, /) -> Floats: ...
    def gather(self, numbers: Ids, /) -> tuple[Ids, Panels]: ...


class Weights(NamedTuple):
    ridge: float  # as a share of the mean of C's diagonal, 1 / d
    neighbor_weight: float  # 0 for no neighbours
    shrinkage: float
    least_variance: float = 0.0  # in the ridge's unit


@dataclass(frozen=True, eq=False, repr=False)
class ScaleFreeModel(Model):
    chosen: Weights
    residual_variance: float  # 0 to give all neighbours the same total weight
    pool: UnitRows | None = None  # with more rows than `most_neighbors`
    # If not 0, neighbours are sought only in so many strips: those best for the fill without any.
    shortlist: int = 0

    @classmethod
    def of(cls, moment: Covariance, chosen: Weights, variance: float, d: int) -> Self:
        return cls(Distribution(np.zeros(d), moment), chosen, variance).with_weights(chosen)

    def with_weights(self, chosen: Weights) -> Self:
        mean, moment, _ = self.distribution
        moment = moment.with_ridge(chosen.ridge / len(mean))
        moment = moment.independent_below(chosen.least_variance / len(mean))
        return replace(self, chosen=chosen, distribution=Distribution(mean, moment))

    def with_moment(self, moment: Covariance) -> Self:
        """For other rows, with the same weights."""
        variance = self.residual_variance
        if variance and self.chosen.neighbor_weight:
            variance = residual_variance_of(moment)
        distribution = self.distribution._replace(covariance=moment)
        changed = replace(self, distribution=distribution, residual_variance=variance)
        return changed.with_weights(self.chosen)

    @property
    def weights(self) -> dict[str, float]:
        weights = self.chosen._asdict()
        return {name: own for name, own in weights.items() if own or name != "least_variance"}

    @property
    def n_neighbors(self) -> int:
        return self.most_neighbors if self.pool and self.chosen.neighbor_weight else 0

    def conditioner(self) -> Conditioner:
        if self.pool is None or self.n_neighbors == 0:
            return self._compiled(0, 0.0)
        rows = None if self.pool.kernel.calls_python else self.pool.kernel
        kernel = self._compiled(self.n_neighbors, self.pool.eps, rows)
        return kernel.guided_by(self.guide, self.shortlist) if self.shortlist_in_use else kernel

    @property
    def shortlist_in_use(self) -> int:
        return self.shortlist if self.pool and self.n_neighbors and self.pool.kernel.has_head else 0

    @lazy
    def guide(self) -> DirectionKernel:
        return self._compiled(0, 0.0)

    def refiner(self, eps: float) -> DirectionKernel:
        return self._compiled(self.most_neighbors if self.chosen.neighbor_weight else 0, eps)

    def _compiled(
        self, n_neighbors: int, eps: float, rows: StoreKernel | None = None
    ) -> DirectionKernel:
        parts, (_, weight, shrinkage, _) = (
            self.distribution.covariance.parts(self.dtype),
            self.chosen,
        )
        close = CLOSE_DISTANCE * self.residual_variance
        return DirectionKernel(parts, n_neighbors, weight, eps, rows, shrinkage, close)

    def neighbors(self, rows: Floats, n_threads: int, without: Ids | None = None) -> Neighbors:
        if self.pool is None or self.n_neighbors == 0:
            return None
        to_unit_length(unit := rows.copy())
        k, guides = self.n_neighbors + 1, None
        if self.shortlist_in_use:
            self.guide.run(guides := unit.copy(), None, n_threads)
        guided = guides, self.shortlist_in_use
        found = nearest(self.pool.kernel, unit, MASKED_COSINES, k, n_threads, without, guided)
        return self.pool.gather(found)

    def unknown(self, gaps: Mask) -> Mask:
        """A row with nothing observed has no scale."""
        return np.broadcast_to(gaps.all(axis=1, keepdims=True), gaps.shape)

    def log_likelihood(self, rows: Floats, n_threads: int) -> Floats:
        """Each row's observed entries are taken at their expected length."""
        to_unit_length(unit := rows.copy())
        factors, rest = self.distribution.covariance.split()
        diagonal = np.sum(factors**2, axis=0) + (rest if rest.ndim == 1 else rest.diagonal())
        unit *= np.sqrt(~np.isnan(rows) @ diagonal)[:, None]
        return self.distribution.log_likelihood(unit, n_threads)

    def _run(
        self, rows: Floats, neighbors: Neighbors, n_threads: int, **outputs: Floats
    ) -> tuple[Floats, Floats]:
        gaps = np.isnan(rows)
        factors = to_unit_length(unit := rows.copy())
        x = unit.copy()
        self._kernel.run(x, neighbors, n_threads, **outputs)
        factors *= np.nansum(x * unit, axis=1)
        units = np.divide(1, factors, out=np.zeros(len(x)), where=factors > 0)[:, None]
        np.multiply(x, units, out=rows, where=gaps)
        return units, np.linalg.norm(x, axis=1)

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "minor_variance": self.residual_variance,
            "shortlist": self.shortlist,
        }

    @classmethod
    def restore(
        cls, state: dict[str, Any], weights: dict[str, float], shape: tuple[int, int]
    ) -> Self:
        variance = check_real(state["minor_variance"], "minor_variance", 0, 2, closed=True)
        model = cls.of(restore_covariance(state, *shape), Weights(**weights), variance, shape[1])
        shortlist = check_count(state.get("shortlist", 0), "shortlist", least=0)
        return replace(model, most_neighbors=saved_neighbors(state), shortlist=shortlist)


def residual_variance_of(moment: Covariance) -> float:
    """Rows that are all alike say nothing of it, so it is then that of rows in all directions."""
    variance = moment.residual_variance()
    return variance if variance > LEAST_VARIANCE else 1.0
