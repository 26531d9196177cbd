""" "gaussian" and "local" where only directions count: complete candidates, and the raw cosine.

For any other candidates, each hands over to its twin in in_units.py.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .._inputs.table import Table
from .._io.container import require
from .._kernels import Floats, Reports
from .._kernels.scanning.estimator import CallsPython, EstimatorKernel
from .._metrics.base import Metric
from .._metrics.cosine import COSINE
from .._model.columns.moments import SAMPLE_ROWS, Moments
from .._model.columns.scale import floors_of
from .._model.gaussian.covariance import second_moment
from .._model.holdout.error_bars import VarianceFactors
from .._model.scale_free.fitting import fit_scale_free, validation_of
from .._model.scale_free.model import ScaleFreeModel, Weights
from .._stores.base import MemoryStore, Store
from .._stores.dense import DenseStore
from .._stores.originals import observed_rows
from .base import Built, Change, Estimator, State, draw_sample
from .candidates import Candidates
from .in_units import GaussianInUnits, InUnits, LocalInUnits
from .learned import Learned
from .options import Options, check_weights
from .uncertainty import N_REFERENCES, factors_for_scores
from .variance_weight import USUAL_WEIGHT


@dataclass(frozen=True, eq=False, repr=False)
class ScaleFree(Learned):
    twin: ClassVar[type[InUnits]]

    model: ScaleFreeModel  # of the whole store, and without a pool

    @classmethod
    def check_scale_free(cls, wanted: bool, candidates: Candidates) -> None:
        if wanted:
            super().check_scale_free(wanted, candidates)
        if wanted and not candidates.is_scale_free:
            raise ValueError(
                f"{candidates.table.first(np.isnan)} is missing, and scale_free=True needs "
                "complete candidates; build the index from those, and `add` the others"
            )

    @classmethod
    def build(cls, candidates: Candidates, options: Options, n_threads: int) -> Built:
        if options.shortlist and not candidates.is_scale_free:
            raise ValueError(
                "shortlist is only for complete candidates under the raw cosine; leave it out, as "
                "other indexes seek neighbours in a `sample`"
            )
        if not candidates.is_scale_free:
            return cls.twin.build(candidates, options, n_threads)
        if "neighbor_ridge" in options.weights:
            raise ValueError(
                "neighbor_ridge is only for a model in the table's units; leave it out, or pass "
                "scale_free=False"
            )
        return super().build(candidates, options, n_threads)

    @classmethod
    def fit(cls, store: Store, options: Options, n_threads: int) -> Self:
        rng = np.random.default_rng(options.seed)
        sample = draw_sample(store, options.sample, rng)
        fixed = {name: 0.0 for name in Weights._fields if name not in cls.takes}
        fixed |= {name: value for name, value in options.weights.items() if name in Weights._fields}
        moment = second_moment(store.kernel, rng)
        model = fit_scale_free(moment, sample or store, fixed, options.shortlist, rng, n_threads)
        return cls(options, model, sample=sample)

    def refit(self, store: Store, candidates: Candidates, n_threads: int) -> Built:
        """It stays scale-free. A model is fitted to the complete rows, and fills any others. If
        those are the fewer, it is fitted to all the rows, with the fills that they have."""
        slots = store.live()
        gaps = store.notes_of(slots).get("gaps")
        if gaps is None or not (is_gappy := gaps.any(axis=1)).any():
            return super().refit(store, candidates, n_threads)
        training = store.subset(slots if is_gappy.mean() > 0.5 else slots[~is_gappy])
        estimator = self.fit(training, self.options, n_threads)
        encoder = estimator.encoder(estimator.model_for(training), COSINE)
        store = store.kind.of_filled(candidates.table, encoder, store.dtype, n_threads)
        return COSINE, store, estimator.update(store, None, n_threads)

    def with_rows(
        self, old: Store, metric: Metric, table: Table, n_threads: int
    ) -> tuple[MemoryStore, Self]:
        added = old.kind.of(table, metric, old.dtype)
        if added.has_gaps:
            encoder = self.encoder(self.model_for(old), metric)
            added = old.kind.of_filled(table, encoder, old.dtype, n_threads)
        return added.in_memory("add"), self

    def update(self, store: Store, change: Change | None, n_threads: int) -> Self:
        rng = np.random.default_rng(self.options.seed)
        sample = draw_sample(store, self.options.sample, rng)
        moment = self.model.distribution.covariance
        if change is None:
            moment = second_moment(store.kernel, rng)
        else:
            added, removed = (DenseStore.of_some(store, slots).kernel for slots in change)
            moment = moment.changed(added, removed, lambda: store.settled.kernel, rng)
        return replace(self, model=self.model.with_moment(moment), sample=sample)

    def model_for(self, store: Store) -> ScaleFreeModel:
        pool = self.sample or store
        most = max(0, min(self.model.most_neighbors, pool.n_live - 1))
        return replace(self.model, pool=pool, most_neighbors=most)

    def kernel(self, store: Store, metric: Metric) -> EstimatorKernel:
        model, rows = replace(self.model_for(store), dtype=store.dtype), (self.sample or store)
        if model.n_neighbors == 0 or not rows.kernel.calls_python:
            return super().kernel(store, metric)
        kernel = model.conditioner()

        def embed_near_gathered(queries: Floats, reports: Reports, n_threads: int) -> None:
            kernel.run(queries, model.neighbors(queries, n_threads), n_threads)

        return CallsPython(embed_near_gathered, kernel.work_per_query + rows.kernel.scan_work)

    def variance_factors(self, store: Store, metric: Metric, n_threads: int) -> VarianceFactors:
        """Made on demand, as the store is all that it needs."""
        pool, rng = self.sample or store.settled, np.random.default_rng(self.options.seed)
        if not (validation := validation_of(self.model, pool, rng, n_threads)):
            return VarianceFactors()
        references = pool.take(rng.integers(pool.shape[0], size=N_REFERENCES))
        return factors_for_scores(
            validation, validation.fill_factors(n_threads), metric, references
        )

    def floors(self, store: Store) -> Floats:
        """By a sample of the rows."""
        live = store.live()
        return floors_of(Moments.of(observed_rows(store, live[:: 1 + len(live) // SAMPLE_ROWS])))

    def for_embedding(self, store: Store) -> tuple[Store, Self]:
        if self.options.sample is None:
            return store.subset(np.arange(0)), self
        return super().for_embedding(store)

    @property
    def weights(self) -> dict[str, float]:
        """Its candidates were complete, so there were no gaps to choose a variance weight by."""
        usual = {"variance_weight": USUAL_WEIGHT} if self.options.chooses_variance_weight else {}
        return super().weights | usual | self.options.weights

    def shortlist(self, store: Store) -> int:
        return self.model_for(store).shortlist_in_use

    def state(self) -> State:
        return self.model.state()

    @classmethod
    def restore(cls, state: State, store: Store, options: Options) -> Estimator:
        if "frame" in state:
            return cls.twin.restore(state, store, options)
        require(state["metric"] == COSINE.name and "placing" not in state, "metric")
        weights = check_weights(state["weights"])
        return cls(options, ScaleFreeModel.restore(state, weights, store.shape))


class Gaussian(ScaleFree):
    name = "gaussian"
    takes = ("ridge", "shrinkage", "least_variance", "variance_weight")
    twin = GaussianInUnits


class Local(ScaleFree):
    name = "local"
    takes = (*Gaussian.takes, "neighbor_weight", "neighbor_ridge", "sample", "shortlist")
    twin = LocalInUnits
