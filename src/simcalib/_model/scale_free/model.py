"""The scale-free model: a distribution of mean 0, fitted to complete rows at unit length."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ..._inputs.scalars import check_count, check_real
from ..._io.container import require
from ..._kernels import DType, Floats, Ids, Mask
from ..._kernels.model.conditioner import Conditioner
from ..._kernels.model.direction import DirectionKernel
from ..._kernels.model.prior import residual_variances
from ..._kernels.scanning.panels import Panels
from ..._kernels.scanning.store import MASKED_COSINES, StoreKernel
from ..._runtime.lazy import lazy
from ..base import Model, Neighbors, Trial, nearest, saved_neighbors
from ..em.prior import Prior
from ..gaussian.covariance import (
    LEAST_RIDGE,
    Covariance,
    DenseCovariance,
    restore_covariance,
    second_moment,
)
from ..gaussian.distribution import Distribution
from ..table.tuning import is_short
from .fitting import tuned
from .trial import Forgetting, to_unit_length

# Neighbours count for more if their cosine distance is below this share of the residual variance.
CLOSE_DISTANCE = 0.02


class UnitRows(Protocol):
    """Complete rows at unit length, wherever they lie."""

    kernel: StoreKernel
    shape: tuple[int, int]
    dtype: DType
    eps: float  # their rounding unit

    @property
    def n_live(self) -> int: ...
    def take(self, numbers: Ids, /) -> Floats: ...
    def gather(self, numbers: Ids, /) -> tuple[Ids, Panels]: ...


class Weights(NamedTuple):
    ridge: float = 0.0  # as a share of the mean of C's diagonal, 1 / d
    neighbor_weight: float = 0.0  # 0 for no neighbours
    shrinkage: float = 1.0
    least_variance: float = 0.0  # in the ridge's unit


@dataclass(frozen=True, eq=False, repr=False)
class ScaleFreeModel(Model):
    """Its distribution is the rows' second moment, with the prior's rows and the ridge."""

    name = "scale-free"

    moment: Covariance
    prior: Prior | None  # a sketch has none, nor have rows too few to tell their noise
    chosen: Weights
    residual_variance: float  # 0 to give all neighbours the same total weight
    pool: UnitRows | None = None
    # If not 0, neighbours are sought only in so many strips: those best for the fill without any.
    shortlist: int = 0

    @classmethod
    def fit(
        cls,
        rows: UnitRows,
        pool: UnitRows,
        given: dict[str, float],
        shortlist: int | None,
        seed: int,
        n_threads: int,
    ) -> "ScaleFreeModel":
        """Fit it to `rows`, and choose the weights that are not `given`, and the shortlist if that
        is None. `pool` has those of the rows that are to be neighbours."""
        moment = second_moment(rows.kernel, seed)
        if given.get("degrees_of_freedom", np.inf) < np.inf and not len(moment.coupled()):
            raise ValueError(
                f"degrees_of_freedom needs a full covariance, and {rows.shape[1]:,} columns are "
                "too many for that; leave it out"
            )
        unfitted = Distribution(np.zeros(rows.shape[1]), moment)
        has_prior = isinstance(moment, DenseCovariance) and not is_short(
            rows.kernel.n_items, rows.shape[1]
        )
        prior = Prior(np.zeros(0), 0) if has_prior else None
        model = cls(unfitted, moment, prior, Weights(), 1.0).with_moment(moment)
        return tuned(model, rows, pool, given, shortlist, seed, n_threads)

    def trial(self, rows: UnitRows, seed: int, n_threads: int) -> Trial["ScaleFreeModel"]:
        """On some of the `rows` that it has seen, which the trial's model forgets."""
        return Forgetting.of(self, rows, seed, n_threads).trial

    def with_weights(self, **weights: float) -> Self:
        """With these fields of `Weights`, and the distribution that they ask for."""
        chosen, mean, moment = self.chosen._replace(**weights), self.distribution.mean, self.moment
        ridge: Floats | float = max(chosen.ridge, LEAST_RIDGE) / len(mean)
        least_variance = chosen.least_variance / len(mean)
        if self.prior and isinstance(moment, DenseCovariance):
            noise, strength = self.prior
            least_variance *= moment.n_rows / (moment.n_rows + strength)
            moment = replace(moment, n_rows=moment.n_rows + strength)
            ridge += strength / moment.n_rows * noise
        distribution = Distribution(
            mean, moment.with_ridge(ridge).independent_below(least_variance)
        )
        if weights and weights.keys() <= {"neighbor_weight", "shrinkage"}:
            distribution = self.distribution  # whose factors may be made already
        return replace(self, chosen=chosen, distribution=distribution)

    def with_moment(self, moment: Covariance) -> Self:
        """For other rows, with the same weights."""
        prior, variance = self.prior, self.residual_variance and residual_variance_of(moment)
        if prior and isinstance(moment, DenseCovariance):
            n, d = max(moment.n_rows, 1), len(moment.gram)
            scatter = moment.gram + LEAST_RIDGE * n * np.eye(d)
            # From no noise upwards: from the variances, crowded rows would take many passes.
            prior = Prior.fit(
                scatter, n, residual_variances(scatter, n, np.zeros(d), d, 0), least=0
            )
        return replace(self, moment=moment, prior=prior, residual_variance=variance).with_weights()

    @property
    def weights(self) -> dict[str, float]:
        weighting = self.moment.weighting
        weights = self.chosen._asdict()
        weights["degrees_of_freedom"] = weighting.degrees_of_freedom if weighting else np.inf
        return {name: own for name, own in weights.items() if own or name != "least_variance"}

    @property
    def n_neighbors(self) -> int:
        n_others = self.pool.n_live - 1 if self.pool and self.chosen.neighbor_weight else 0
        return max(0, min(self.most_neighbors, n_others))

    def compiled(self, eps: float | None = None) -> Conditioner:
        if eps is not None:
            return self._compiled(self.most_neighbors if self.chosen.neighbor_weight else 0, eps)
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

    def _compiled(
        self, n_neighbors: int, eps: float, rows: StoreKernel | None = None
    ) -> DirectionKernel:
        parts = self.distribution.covariance.parts(self.dtype)
        _, weight, shrinkage, _ = self.chosen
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

    def _run(
        self, rows: Floats, neighbors: Neighbors, n_threads: int, **outputs: Floats
    ) -> tuple[Floats, Floats]:
        gaps = np.isnan(rows)
        factors = to_unit_length(unit := rows.copy())
        x = unit.copy()
        self.kernel.run(x, neighbors, n_threads, **outputs)
        factors *= np.nansum(x * unit, axis=1)
        units = np.divide(1, factors, out=np.zeros(len(x)), where=factors > 0)[:, None]
        np.multiply(x, units, out=rows, where=gaps)
        return units, np.linalg.norm(x, axis=1)

    def state(self) -> dict[str, Any]:
        own = {"minor_variance": self.residual_variance, "shortlist": self.shortlist}
        prior: dict[str, Any] = {"prior_strength": self.prior and self.prior.strength}
        prior |= {"residuals": self.prior.noise} if self.prior else {}
        return super().state() | self.moment.state() | own | prior

    @classmethod
    def restore(
        cls, state: dict[str, Any], weights: dict[str, float], shape: tuple[int, int]
    ) -> Self:
        """The model of rows of that shape whose `state` that is, with its checked `weights`."""
        moment, prior = restore_covariance(state, *shape), None
        if (strength := state["prior_strength"]) is not None:
            noise = state["residuals"]
            require(noise.shape == shape[1:] and np.all((noise > 0) & (noise < np.inf)), "prior")
            prior = Prior(noise, check_real(strength, "prior_strength", 0, np.inf))
        return cls(
            Distribution(np.zeros(shape[1]), moment),
            moment,
            prior,
            Weights(**{name: weights[name] for name in weights.keys() & set(Weights._fields)}),
            check_real(state["minor_variance"], "minor_variance", 0, np.inf, closed=True),
            shortlist=check_count(state["shortlist"], "shortlist", least=0),
            most_neighbors=saved_neighbors(state),
        ).with_weights()


def residual_variance_of(moment: Covariance) -> float:
    """Rows that are all alike say nothing of it, so it is then that of rows in all directions."""
    variance = moment.residual_variance()
    return variance if variance > LEAST_RIDGE else 1.0
