""" "gaussian" and "local" where only directions count: complete candidates, and the raw cosine.

For any other candidates, each hands over to its twin in in_units.py.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .._inputs.scalars import check_real
from .._inputs.table import Table
from .._io.container import require
from .._kernels import Floats, Reports
from .._kernels.model.conditioner import Conditioner
from .._kernels.scanning.estimator import CallsPython, EstimatorKernel
from .._metrics.base import Metric
from .._metrics.cosine import COSINE
from .._runtime.lazy import lazy
from .._stores.base import MemoryStore, Store
from .._stores.dense import DenseStore
from .._stores.moments import Moment, Parts, restore_moment
from .base import Built, Change, Estimator, State, draw_sample
from .calibration import Calibration, calibrate
from .candidates import Candidates
from .direction_model import DirectionFiller, Weights, direction_kernel
from .direction_tuning import Trials, choose_weights
from .filler import N_NEIGHBORS
from .in_units import GaussianInUnits, InUnits, LocalInUnits
from .learned import FillingEncoder, Learned, saved_neighbors
from .options import Options, check_weights
from .uncertainty import N_REFERENCES

# Below this, the minor variance is what rounding left of rows that are all alike.
LEAST_VARIANCE = 1e-14


@dataclass(frozen=True, eq=False, repr=False)
class Directions(Learned):
    twin: ClassVar[type[InUnits]]

    moment: Moment  # of the whole store
    chosen: Weights
    variance: float  # the moment's minor one; 0 to give all neighbours the same total weight
    most_neighbors: int = N_NEIGHBORS

    @classmethod
    def build(cls, candidates: Candidates, options: Options, n_threads: int) -> Built:
        if candidates.is_scale_free:
            return super().build(candidates, options, n_threads)
        return cls.twin.build(candidates, options, n_threads)

    @classmethod
    def fit(cls, store: Store, options: Options, n_threads: int) -> Self:
        rng = np.random.default_rng(options.seed)
        sample = draw_sample(store, options.sample, rng)
        moment = store.moment(rng)
        variance = _minor_variance(moment)
        fixed = {name: 0.0 for name in Weights._fields if name not in cls.takes} | options.weights
        chosen = choose_weights(moment, variance, sample or store, fixed, rng, n_threads)
        return cls(options, moment, chosen, variance, sample=sample)

    def refit(self, store: Store, candidates: Candidates, n_threads: int) -> Built:
        """It stays scale-free. The complete rows teach a model, which fills any others. If those
        are the fewer, all the rows teach it, with the fills that they have."""
        teachers = store.live()
        gaps = store.notes_of(teachers).get("gaps")
        if gaps is None or not (is_gappy := gaps.any(axis=1)).any():
            return super().refit(store, candidates, n_threads)
        taught = store.subset(teachers if is_gappy.mean() > 0.5 else teachers[~is_gappy])
        estimator = self.fit(taught, self.options, n_threads)
        encoder = FillingEncoder(estimator, COSINE, taught)
        store = store.kind.of_filled(candidates.table, encoder, store.dtype, n_threads)
        return COSINE, store, estimator.update(store, None, n_threads)

    def with_rows(
        self, old: Store, metric: Metric, table: Table, n_threads: int
    ) -> tuple[MemoryStore, Self]:
        added = old.kind.of(table, metric, old.dtype)
        if added.has_gaps:
            encoder = FillingEncoder(self, metric, old)
            added = old.kind.of_filled(table, encoder, old.dtype, n_threads)
        return added.in_memory("add"), self

    def update(self, store: Store, change: Change | None, n_threads: int) -> Self:
        rng = np.random.default_rng(self.options.seed)
        sample = draw_sample(store, self.options.sample, rng)
        if change is None:
            moment = store.moment(rng)
        else:
            added, removed = (DenseStore.of_some(store, slots).kernel for slots in change)
            moment = self.moment.changed(added, removed, lambda: store.settled.kernel, rng)
        variance = self.variance
        if variance and self.chosen.neighbor_weight:
            variance = _minor_variance(moment)
        return replace(self, moment=moment, variance=variance, sample=sample)

    @lazy
    def _parts(self) -> Parts:
        return self.moment.parts(self.chosen.ridge / self.moment.n_features)

    def filler(self, store: Store, metric: Metric, n_threads: int) -> DirectionFiller:
        return self._filler(self._parts, store, n_threads)

    def _filler(self, parts: Parts, store: Store, n_threads: int) -> DirectionFiller:
        pool = self.sample or store
        near = pool, min(self.most_neighbors, pool.n_live - 1), n_threads
        return DirectionFiller.of(parts, self.chosen, self.variance, *near)

    def kernel(self, store: Store, metric: Metric) -> EstimatorKernel:
        filler = self._filler(self._parts.for_results_in(store.dtype), store, 1)
        if filler.n_neighbors == 0 or not filler.pool.kernel.calls_python:
            return filler.kernel

        def embed_near_gathered(queries: Floats, reports: Reports, n_threads: int) -> None:
            filler.kernel.run(queries, filler.neighbors(queries), n_threads)

        work = filler.kernel.work_per_query + filler.pool.kernel.scan_work
        return CallsPython(embed_near_gathered, work)

    def calibration(self, store: Store, metric: Metric, n_threads: int) -> Calibration:
        """Made on demand, as the store is all that it needs."""
        pool = self.sample or store.settled
        if min(pool.shape) < 2:
            return Calibration()
        rng = np.random.default_rng(self.options.seed)
        is_local = self.chosen.neighbor_weight > 0
        trials = Trials(self.moment, self.variance, pool, is_local, rng, n_threads)
        references = pool.take(rng.integers(pool.shape[0], size=N_REFERENCES))
        filler = trials.filler(self.chosen)
        return calibrate(filler, metric, trials.truth, trials.hidden, trials.neighbors, references)

    def for_embedding(self, store: Store) -> tuple[Store, Self]:
        if self.options.sample is None:
            return store.subset(np.arange(0)), self
        return super().for_embedding(store)

    def state(self) -> State:
        choices = {"weights": self.chosen._asdict(), "most_neighbors": self.most_neighbors}
        return choices | {"minor_variance": self.variance} | self.moment.state()

    @classmethod
    def restore(cls, state: State, store: Store, options: Options) -> Estimator:
        if "frame" in state:
            return cls.twin.restore(state, store, options)
        require(state["metric"] == COSINE.name and "placing" not in state, "metric")
        chosen = Weights(**check_weights(state["weights"]))
        variance = check_real(state["minor_variance"], "minor_variance", 0, 2, closed=True)
        moment = restore_moment(state, *store.shape)
        return cls(options, moment, chosen, variance, saved_neighbors(state))

    @property
    def weights(self) -> dict[str, float]:
        return {name: value for name, value in self.chosen._asdict().items() if name in self.takes}


def _minor_variance(moment: Moment) -> float:
    """Rows that are all alike say nothing of it, so it is then that of rows in all directions."""
    variance = moment.minor_variance()
    return variance if variance > LEAST_VARIANCE else 1.0


class Gaussian(Directions):
    name = "gaussian"
    takes = ("ridge", "shrinkage")
    twin = GaussianInUnits


class Local(Directions):
    name = "local"
    takes = ("ridge", "neighbor_weight", "shrinkage", "sample")
    twin = LocalInUnits

    def refiner(self, store: Store, metric: Metric) -> Conditioner:
        parts = self._parts.for_results_in(store.dtype)
        return direction_kernel(parts, self.chosen, self.variance, self.most_neighbors, store.eps)
