"""The model in a table's own units: a Gaussian, which a row's neighbours correct."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._inputs.scalars import check_real
from ..._io.container import require
from ..._kernels import Array, Floats, Ids, Mask
from ..._kernels.model.filling import FillKernel
from ..._kernels.parallel import in_parallel
from ..._kernels.scanning.store import DISTANCES
from ..._runtime.blocks import row_blocks
from ..._runtime.threads import limited_blas
from ..base import Model, Neighbors, Trial, nearest, saved_neighbors
from ..columns.coding import NewLevels
from ..columns.moments import FEW, Moments, zero_gaps
from ..columns.scale import Scale, on_grid
from ..columns.transforms import Transforms
from ..em.loop import Run
from ..em.steps import Estimate, fit_beside, fit_gaussian
from ..gaussian.covariance import DenseCovariance, restore_covariance
from ..gaussian.distribution import DEGREES_OF_FREEDOM, Distribution
from ..holdout.sampling import FIT_ROWS
from ..holdout.split import HoldOut, count_trials, masks_like
from .pool import Pool
from .request import Fit, Request
from .tuning import is_short, tuned

WEIGHTS = "ridge", "neighbor_weight", "neighbor_ridge", "variance_weight"


@dataclass(frozen=True, eq=False, repr=False)
class TableModel(Model):
    """Its distribution is of the rows after `warp` and `scale`."""

    name = "table"
    # Of the Student-t that scales a row's variances by how far out it lies.
    row_degrees: ClassVar[float] = DEGREES_OF_FREEDOM

    scale: Scale
    warp: Transforms
    noise: Floats  # (d,): the prior's residual variances
    ridge: float = 0.0
    neighbor_weight: float = 0.0
    # The share of the residual variances that is added to the neighbours' covariance.
    neighbor_ridge: float = 0.0
    variance_weight: float = 0.0
    pool: Pool | None = None

    @classmethod
    def fit(cls, rows: Floats, request: Request) -> Fit[Self]:
        """Fit it to `rows` (n, d), which are in the order of sampling.py, and not empty."""
        scale, warp = scale_of(rows, request)
        unfitted = Distribution(np.zeros(0), DenseCovariance(np.eye(0)))
        model = cls(unfitted, scale, warp, np.zeros(0))
        standard = on_grid(model.standardize(rows))
        # Its parallel loops are OpenMP's, with which a second pool of threads would fight.
        with limited_blas(1):
            degrees = request.given.get("degrees_of_freedom", np.inf)
            run = model.refitted(standard, request, degrees, is_cold=True)
            model, saving = tuned(run.found, rows, standard, request)
        return Fit(model, run.iterations, run.converged, saving)

    def refitted(
        self, standard: Floats, request: Request, degrees: float, is_cold: bool
    ) -> Run[Self]:
        """With the distribution of these standard rows (n, d). Unless `is_cold`, EM starts from
        the present one."""
        fields = np.zeros(0, int) if request.fields is None else request.fields
        groups = (np.flatnonzero(fields == field) for field in np.unique(fields))
        codes = [(own, 1 / self.scale.factors[own]) for own in groups if len(own) > 1]
        start = None if is_cold else Estimate(self.distribution, self.noise)
        run = fit_gaussian(standard[:FIT_ROWS], codes, degrees, request.n_threads, start)
        model = self.changed(distribution=run.found.distribution, noise=run.found.noise)
        return Run(model, run.iterations, run.converged)

    def trial(self, standard: Floats, request: Request) -> Trial[Self]:
        """Hide entries of its `standard` rows (n, d), and fit it again without them.

        The trial's model takes standard rows, and has no pool. A short table is fitted from the
        start, as EM would be slow to forget what it has seen.
        """
        (n, d), gaps = standard.shape, np.isnan(standard)
        count = min(count_trials(d), -(-n // 2))
        masks = masks_like(gaps, count, request.rng(1), request.fields, is_light=True)
        holdout = HoldOut.with_copies(standard, masks, request.n_threads)
        how = request, self.distribution.degrees_of_freedom, is_short(np.sum(~gaps), d)
        blind = self.changed(pool=None).refitted(holdout.blind(standard), *how).found
        return Trial(blind.for_standard_rows(), holdout)

    def learning(self, rows: Floats, n_earlier: float, n_threads: int) -> Self:
        """After more standard rows (n, d), beside which it stands for `n_earlier` of them."""
        earlier = self.distribution.with_ridge(0.0)
        run = fit_beside(rows, earlier, n_earlier, n_threads, earlier)
        return self.changed(distribution=run.found)

    def with_levels(self, added: NewLevels) -> Self:
        """With constant columns for new levels, as if the fit had drawn none of their rows."""
        mean, covariance, degrees = self.distribution
        widened = Distribution(added.padded(mean), covariance.with_levels(added), degrees)
        return self.changed(
            distribution=widened,
            scale=self.scale.with_levels(added),
            warp=Transforms(*(own[added.origins] for own in self.warp)),
            noise=self.noise[added.origins],
            pool=self.pool and self.pool.with_levels(added),
        )

    @property
    def weights(self) -> dict[str, float]:
        degrees = {"degrees_of_freedom": self.distribution.degrees_of_freedom}
        return {name: getattr(self, name) for name in WEIGHTS} | degrees

    @property
    def transforms(self) -> Transforms:
        return self.warp

    def changed(self, **fields: Any) -> Self:
        """With these fields, and the ridge that its weights then ask for."""
        new = replace(self, **fields)
        return new._with_ridge(has_neighbors=new.pool is not None)

    def _with_ridge(self, has_neighbors: bool) -> Self:
        ridge: Floats | float = self.ridge
        if has_neighbors and self.neighbor_weight:
            ridge += self.neighbor_weight * self.neighbor_ridge * self.noise
        found = self.distribution.with_ridge(ridge)
        is_same = found.covariance is self.distribution.covariance
        return self if is_same else replace(self, distribution=found)

    def for_standard_rows(self) -> Self:
        """The same model, of rows that are already in its own units."""
        plain = {"scale": self.scale.for_standard_rows(), "warp": Transforms.none(len(self.noise))}
        return self.changed(**plain, variance_weight=0)

    @property
    def _n_neighbors(self) -> int:
        n_others = self.pool.n_live - 1 if self.pool and self.neighbor_weight else 0
        return max(0, min(self.most_neighbors, n_others))

    def compiled(self, eps: float | None = None) -> FillKernel:
        model, d = self, len(self.noise)
        count, rows, gaps = 0, None, np.zeros((0, (d + 7) // 8), np.uint8)
        if eps is not None:
            model, count = self._with_ridge(True), self.most_neighbors * (self.neighbor_weight > 0)
        elif self.pool and self._n_neighbors:
            count, (rows, gaps) = self._n_neighbors, self.pool
            eps = float(np.finfo(rows.dtype).eps)
        mean, covariance, _ = model.distribution
        near = count, self.neighbor_weight, eps or 0.0, rows, gaps
        limits = self.scale.for_kernel(np.sqrt(covariance.variances()), self.noise)
        zero_gaps(columns := np.array([*self.warp, *limits]).T.copy())
        numbers = self.row_degrees, self.variance_factor, self.variance_weight
        return FillKernel(covariance.parts(self.dtype), *near, columns, mean[None], *numbers)

    def neighbors(self, rows: Floats, n_threads: int, without: Ids | None = None) -> Neighbors:
        if self.pool is None or self._n_neighbors == 0:
            return None
        k, standard = self._n_neighbors + 1, self.standardize(rows)
        return nearest(self.pool.rows, standard, DISTANCES, k, n_threads, without), self.pool.rows

    def standardize(self, rows: Floats) -> Floats:
        """The rows (m, d) in its own units, as the kernel takes them. A column that was constant
        or empty says nothing of the others."""
        standard = self.scale.standardize(self.warp.apply(rows))
        if len(flat := np.flatnonzero(~(self.scale.lows < self.scale.highs))):
            lows = np.nan_to_num(self.scale.lows[flat])
            standard[:, flat] = np.where(np.isnan(rows[:, flat]), np.nan, lows)
        return standard

    def _ignored(self, rows: Floats) -> Mask:
        return np.isnan(self.standardize(rows))

    def unknown(self, gaps: Mask) -> Mask:
        return np.broadcast_to(np.isnan(self.scale.lows), gaps.shape)

    def scarce(self) -> Mask:
        return (self.scale.counts > 0) & (self.scale.counts < FEW)

    def _run(
        self, rows: Floats, neighbors: Neighbors, n_threads: int, **outputs: Floats
    ) -> tuple[Floats, Floats]:
        self.kernel.run(rows, neighbors, n_threads, **outputs)
        return np.ones((len(rows), 1)), np.ones(len(rows))

    def with_pool_of(self, standard: Floats, n_threads: int, earlier: Pool | None = None) -> Self:
        """With a pool of the `earlier` rows and then of these standard ones (n, d), which it fills
        with the help of its present pool. So the first call fills them without neighbours."""
        filler = self.for_standard_rows().changed(dtype=np.dtype(np.float32))
        filler.condition(filled := standard.copy(), n_threads)
        pool = Pool.of(standard, filled)
        return self.changed(pool=earlier.followed_by(pool) if earlier else pool)

    def state(self) -> dict[str, Any]:
        mean, covariance, _ = self.distribution
        factor = self.variance_factor if self.is_calibrated else None
        own = {"mean": mean, "residuals": self.noise, "variance_factor": factor}
        parts = covariance.state() | self.scale.state() | self.warp.state()
        return super().state() | own | parts | (self.pool.state() if self.pool else {})

    @classmethod
    def restore(cls, state: dict[str, Any], weights: dict[str, float], d: int) -> Self:
        """The model of d columns whose `state` that is. The caller has checked its `weights`."""
        mean, noise, factor = state["mean"], state["residuals"], state["variance_factor"]
        require(mean.shape == noise.shape == (d,) and np.isfinite([mean, noise]).all(), "mean")
        require(noise.min() >= 0, "residuals")
        return cls(
            Distribution(mean, restore_covariance(state, 1, d), weights["degrees_of_freedom"]),
            Scale.restore(state, d),
            Transforms.restore(state, d),
            noise,
            pool=Pool.restore(state, d) if "pool" in state else None,
            variance_factor=check_real(factor or 1, "variance_factor", 0, np.inf),
            is_calibrated=factor is not None,
            most_neighbors=saved_neighbors(state),
        ).changed(**{name: weights[name] for name in WEIGHTS})


def scale_of(rows: Array, request: Request) -> tuple[Scale, Transforms]:
    """The way from the units of `rows` (n, d) to a model's."""
    (n, d), warp = rows.shape, Transforms.of(rows, request.transforms)
    transformed, floors = warp.apply(rows), np.broadcast_to(request.floors, d)
    blocks = [(transformed[:, own], floors[own]) for own in row_blocks(d, 4 * n)]
    parts = in_parallel(lambda block: Scale.of(*block), blocks, request.n_threads)
    scale = Scale(*np.hstack(parts)).with_categories(request.fields, request.totals)
    if warp:  # an empty row is to get the means of the columns, not of their transforms
        means = scale.standardize(warp.apply(Moments.of(rows).means[None]))[0]
        is_changed = (warp.kinds > 0) & ~np.isnan(means)
        scale = scale._replace(averages=np.where(is_changed, means, scale.averages))
    return scale, warp
