""" "gaussian" and "local" where only directions count: complete candidates, and the raw cosine.

For any other candidates, each hands over to its twin in in_units.py.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .._inputs.scalars import check_count
from .._inputs.table import Table
from .._io.container import require
from .._kernels import Floats, Ids, Reports
from .._kernels.scanning.estimator import CallsPython, EstimatorKernel
from .._metrics.base import Metric
from .._metrics.cosine import COSINE
from .._model.base import Trial
from .._model.columns.scale import floors_of
from .._model.gaussian.covariance import second_moment
from .._model.scale_free.model import ScaleFreeModel
from .._model.table.tuning import USUAL_VARIANCE_WEIGHT
from .._model.weights import saved_weights
from .._runtime.blocks import SAMPLE_ROWS
from .._stores.base import MemoryStore, Store
from .._stores.dense import DenseStore
from .._stores.originals import observed_rows
from .base import Built, Change, Estimator, State, draw_sample
from .candidates import Candidates
from .in_units import GaussianInUnits, InUnits, LocalInUnits
from .learned import Learned
from .options import Options

# A prior costs ten times the rest of a write. It is learned again once one row in so many is new.
ROWS_PER_STEP = 1024


@dataclass(frozen=True, eq=False, repr=False)
class ScaleFree(Learned):
    twin: ClassVar[type[InUnits]]

    model: ScaleFreeModel  # of the whole store, and without a pool
    floors: Floats  # as from `least_fills`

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
        sample = draw_sample(store, options.sample, np.random.default_rng(options.seed))
        given = {name: own for name, own in options.weights.items() if name != "variance_weight"}
        given |= {} if "neighbor_weight" in cls.takes else {"neighbor_weight": 0.0}
        how = given, options.shortlist, options.seed, n_threads
        model = ScaleFreeModel.fit(store, sample or store, *how)
        return cls(options, model, sampled_floors(store), sample=sample, n_fitted=store.n_live)

    def refit(self, store: Store, candidates: Candidates, n_threads: int) -> Built:
        """It stays scale-free. A model is fitted to the complete rows, and fills any others. If
        those are the fewer, it is fitted to all the rows, with the fills that they have."""
        slots = store.live()
        gaps = store.notes_of(slots).get("gaps")
        if gaps is None or not (is_gappy := gaps.any(axis=1)).any():
            return super().refit(store, candidates, n_threads)
        training = store.subset(slots if is_gappy.mean() > 0.5 else slots[~is_gappy])
        estimator = replace(self.fit(training, self.options, n_threads), n_fitted=len(slots))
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
        """The moment follows every write. The prior and the sample follow only some."""
        rng, is_due = np.random.default_rng(self.options.seed), _is_due(store, change)
        sample, moment, floors = self.sample, self.model.moment, self.floors
        if is_due or (change and len(change.removed)):
            sample = draw_sample(store, self.options.sample, rng)
        if change is None:
            moment = second_moment(store.kernel, rng, moment.weighting)
            floors = sampled_floors(store)
        else:
            added, removed = (DenseStore.of_some(store, slots).kernel for slots in change)
            moment = moment.changed(added, removed, lambda: store.settled.kernel, rng)
            floors = np.where(np.any(_sampled(store, change.added) < 0, axis=0), -np.inf, floors)
        kept = replace(self.model, moment=moment)
        model = self.model.with_moment(moment) if is_due else kept.with_weights()
        return replace(self, model=model, floors=floors, sample=sample)

    def model_for(self, store: Store) -> ScaleFreeModel:
        return replace(self.model, pool=self.sample or store)

    def kernel(self, store: Store, metric: Metric) -> EstimatorKernel:
        model, rows = replace(self.model_for(store), dtype=store.dtype), (self.sample or store)
        if model.n_neighbors == 0 or not rows.kernel.calls_python:
            return super().kernel(store, metric)
        kernel = model.compiled()

        def embed_near_gathered(queries: Floats, reports: Reports, n_threads: int) -> None:
            kernel.run(queries, model.neighbors(queries, n_threads), n_threads)

        return CallsPython(embed_near_gathered, kernel.work_per_query + rows.kernel.scan_work)

    def trial(self, store: Store, metric: Metric, n_threads: int) -> Trial[ScaleFreeModel]:
        return self.model.trial(self.sample or store.settled, self.options.seed, n_threads)

    def variance_factor(self, store: Store, metric: Metric, n_threads: int) -> float:
        return self.trial(store, metric, n_threads).widening(n_threads) ** 2

    def least_fills(self) -> Floats:
        return self.floors

    def for_embedding(self, store: Store) -> tuple[Store, Self]:
        if self.options.sample is None:
            return store.subset(np.arange(0)), self
        return super().for_embedding(store)

    @property
    def weights(self) -> dict[str, float]:
        """Its candidates were complete, so there were no gaps to choose a variance weight by."""
        return super().weights | {"variance_weight": USUAL_VARIANCE_WEIGHT} | self.options.weights

    def shortlist(self, store: Store) -> int:
        return self.model_for(store).shortlist_in_use

    def state(self) -> State:
        return super().state() | {"floors": self.floors}

    @classmethod
    def restore(cls, state: State, store: Store, options: Options) -> Estimator:
        if state["model"] != ScaleFreeModel.name:
            return cls.twin.restore(state, store, options)
        require(state["metric"] == COSINE.name and "placing" not in state, "metric")
        model = ScaleFreeModel.restore(state, saved_weights(state["weights"]), store.shape)
        require(state["floors"].shape == store.shape[1:], "floors")
        n_fitted = check_count(state["n_fitted"], "n_fitted")
        return cls(options, model, state["floors"], n_fitted=n_fitted)


def _is_due(store: Store, change: Change | None) -> bool:
    """Whether the count of rows that have come or gone has passed another step."""
    count, step = 2 * store.shape[0] - store.n_live, max(1, store.n_live // ROWS_PER_STEP)
    return change is None or count % step < len(change.added) + len(change.removed)


def sampled_floors(store: Store) -> Floats:
    """The least fill of each column, by a sample of the rows."""
    rows = _sampled(store, store.live())
    return floors_of(np.sum(rows == rows, axis=0), np.fmin.reduce(rows, initial=np.nan))


def _sampled(store: Store, slots: Ids) -> Floats:
    return observed_rows(store, slots[:: 1 + len(slots) // SAMPLE_ROWS])


class Gaussian(ScaleFree):
    name = "gaussian"
    takes = ("ridge", "shrinkage", "least_variance", "variance_weight", "degrees_of_freedom")
    twin = GaussianInUnits


class Local(ScaleFree):
    name = "local"
    takes = (*Gaussian.takes, "neighbor_weight", "neighbor_ridge", "sample", "shortlist")
    twin = LocalInUnits
