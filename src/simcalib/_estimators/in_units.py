""" "gaussian" and "local" in a table's own units: for gappy candidates, or any metric but the raw
cosine. The model fills each candidate once, and each query when it comes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._inputs.table import Table
from .._io.container import require
from .._kernels import Ids
from .._kernels.model.conditioner import Conditioner
from .._kernels.scanning.estimator import EstimatorKernel
from .._kernels.model.filling import FillKernel
from .._kernels.scanning.panels import Panels
from .._metrics.base import Metric
from .._stores.base import MemoryStore, Store
from .._stores.bits import pack
from .._stores.dense import DenseStore
from .._stores.moments import Parts, restore_moment
from .._stores.originals import observed_rows, scaled_rows
from .base import Built, Change, State
from .calibration import Calibration
from .candidates import Candidates
from .em import Fit
from .filler import N_NEIGHBORS
from .learned import FillingEncoder, Learned, saved_neighbors
from .options import Options, check_weights
from .sampling import draw_rows, read_rows, shuffled
from .table_fitting import EM_ROWS, count_steps, fit_table
from .table_model import Frame, Pool, TableFiller, new_numbers, no_gaps

# Without a `sample`, the pool has this many entries, within these numbers of rows. Bounding it
# keeps fitting linear in the rows.
POOL_ITEMS = 1 << 20
POOL_ROWS = 8192, 32768
# Added rows wait to teach the model until there are this many, or one for this many stored rows.
MOST_WAITING, ROWS_PER_WAITING = 256, 64


@dataclass(frozen=True, eq=False, repr=False)
class InUnits(Learned):
    frame: Frame
    fitted: Fit
    chosen: dict[str, float]
    factors: Calibration
    pool: Pool | None
    parts: Parts  # of the fit's moment
    waiting: Ids  # the slots of the rows that it has yet to learn from
    most_neighbors: int = N_NEIGHBORS

    @classmethod
    def build(cls, candidates: Candidates, options: Options, n_threads: int) -> Built:
        if "shrinkage" in options.weights:
            raise ValueError(
                "shrinkage is only for complete candidates under the raw cosine; leave it out"
            )
        table, dtype = candidates.table, candidates.dtype
        d = table.values.shape[1]
        metric = candidates.metric.dropping(candidates.survey.counts == 0)
        fixed = options.weights | ({} if "neighbor_weight" in cls.takes else {"neighbor_weight": 0})
        n_pooled = _pool_size(options, d) if fixed.get("neighbor_weight", 1) else 0
        is_observed = candidates.survey.counts > 0
        ids, rows = draw_rows(table, metric, is_observed, max(n_pooled, EM_ROWS), options.seed)
        if len(ids) == 0:
            raise ValueError(f"{table.name} has no observed entry; pass at least one")
        settled = replace(options, weights=fixed)
        frame, fit, chosen, factors, pool = fit_table(
            rows, ids, n_pooled, metric, dtype, settled, n_threads
        )
        del rows
        pool = pool and pool.for_search(candidates.store_kind)
        parts = fit.moment.parts(chosen["ridge"])
        estimator = cls(options, frame, fit, chosen, factors, pool, parts, np.arange(0))
        no_rows = DenseStore(Panels.zeros(0, d, dtype), 0)
        encoder = FillingEncoder(estimator, metric, no_rows, metric.normalizes)
        return metric, candidates.store_kind.of_filled(table, encoder, dtype, n_threads), estimator

    def with_rows(
        self, old: Store, metric: Metric, table: Table, n_threads: int
    ) -> tuple[MemoryStore, Self]:
        unknown = np.isnan(self.frame.lows)
        # Table's own `first` gives whole rows, even of a sparse table.
        if unknown.any() and (entry := Table.first(table, lambda rows: unknown & ~np.isnan(rows))):
            raise ValueError(
                f"{entry} is in a column that was empty when the index was built or last "
                "refitted, so the model knows nothing of it; leave it missing, or build the index "
                "again from all the rows"
            )
        if len(self.waiting) + table.n_rows < min(MOST_WAITING, old.n_live / ROWS_PER_WAITING):
            slots = np.arange(old.shape[0], old.shape[0] + table.n_rows)
            estimator = replace(self, waiting=np.concatenate([self.waiting, slots]))
        else:
            estimator = self._taught(old, metric, table, n_threads)
        encoder = FillingEncoder(estimator, metric, old, metric.normalizes)
        added = old.kind.of_filled(table, encoder, old.dtype, n_threads)
        return added.in_memory("add"), estimator

    def _taught(self, old: Store, metric: Metric, table: Table, n_threads: int) -> Self:
        """EM runs on the waiting rows and the table's, beside the fit of the others."""
        rng = np.random.default_rng([self.options.seed, old.n_live, len(self.waiting)])
        waiting = self.waiting[~old.is_empty(self.waiting)]  # nor removed
        most = max(_pool_size(self.options, old.shape[1]) if self.pool else 0, EM_ROWS)
        ids, rows = read_rows(table, metric, rng.permutation(table.n_rows), most)
        ids, rows = np.r_[waiting, ids + old.shape[0]], np.r_[observed_rows(old, waiting), rows]
        if len(ids) == 0:
            return replace(self, waiting=waiting)
        n_old, n_new = max(1, old.n_live - len(waiting)), len(waiting) + table.n_rows
        sample = self.frame.see(rows[:EM_ROWS])
        earlier = self.fitted, n_old * (1 if len(ids) < EM_ROWS else EM_ROWS / n_new)
        fit, ridge = self.fitted, self.chosen["ridge"]
        for _ in range(1 if n_new * 10 < n_old else 2 * count_steps(sample)):
            fit = fit.step(sample, ridge, rng, n_threads, earlier)
        frame, parts = self.frame.widened(rows), fit.moment.parts(ridge)
        estimator = replace(self, frame=frame, fitted=fit, parts=parts, waiting=np.arange(0))
        if self.pool is None:
            return estimator

        # The pool stays a uniform sample: the new rows get their share of it.
        size = min(_pool_size(self.options, old.shape[1]), n_old + n_new)
        kept = rng.permutation(np.flatnonzero(~old.is_removed(self.pool.ids)))
        share = rng.binomial(size, n_new / (n_old + n_new))
        joins = rng.permutation(len(ids))[: max(share, size - len(kept))]
        kept = np.sort(kept[: size - len(joins)])
        # As in fitting, they are filled without neighbours, and then with them.
        pool = None
        for _ in range(2):
            filled = rows[joins]
            estimator._filler(parts, pool, metric, n_threads).fill(filled)
            more = Pool.of(ids[joins], rows[joins], frame.see(filled), old.dtype)
            pool = self.pool.joined(kept, more)
        return replace(estimator, pool=pool and pool.for_search(old))

    def update(self, store: Store, change: Change | None, n_threads: int) -> Self:
        """Removals thin the pool out, so it is drawn again from all the rows."""
        if change is not None or self.pool is None:
            return self
        order = shuffled(store.shape[0], self.options.seed)
        order = order[~store.is_empty(order) & ~np.isin(order, self.waiting)]
        slots = order[: _pool_size(self.options, store.shape[1])]
        rows, gaps = scaled_rows(store, slots)
        pool = Pool.of(slots, np.where(gaps, np.nan, rows), self.frame.see(rows), store.dtype)
        return replace(self, pool=pool.for_search(store))

    def renumbered(self, slots: Ids) -> Self:
        waiting = new_numbers(self.waiting, slots)
        pool = self.pool and self.pool.renumbered(slots)
        return replace(self, pool=pool, waiting=waiting[waiting >= 0])

    def filler(self, store: Store, metric: Metric, n_threads: int) -> TableFiller:
        return self._filler(self.parts, self.pool, metric, n_threads, store)

    def _filler(
        self,
        parts: Parts,
        pool: Pool | None,
        metric: Metric,
        n_threads: int,
        store: Store | None = None,
    ) -> TableFiller:
        """It passes over the rows that were removed from `store`."""
        most = self.most_neighbors
        if pool is not None and store is not None and store.removed is not None:
            is_removed = store.is_removed(pool.ids)
            most = min(most, len(pool.ids) - int(np.count_nonzero(is_removed)) - 1)
            pool = pool._replace(rows=pool.rows.hiding(pack(is_removed))) if most > 0 else None
        weight, mean = self.chosen["neighbor_weight"], self.fitted.mean
        return TableFiller.of(
            parts,
            self.frame,
            mean,
            pool,
            weight,
            n_threads,
            source=metric.source,
            most_neighbors=most,
        )

    def kernel(self, store: Store, metric: Metric) -> EstimatorKernel:
        parts = self.parts.for_results_in(store.dtype)
        return self._filler(parts, self.pool, metric, 1, store).kernel

    def calibration(self, store: Store, metric: Metric, n_threads: int) -> Calibration:
        return self.factors

    def for_embedding(self, store: Store) -> tuple[Store, Self]:
        pool = None if self.options.sample is None else self.pool
        if pool is not None and store.removed is not None:
            pool = pool.renumbered(store.live()).for_search(store)
        return store.subset(np.arange(0)), replace(self, pool=pool)

    def state(self) -> State:
        state: State = {
            "weights": self.chosen,
            "most_neighbors": self.most_neighbors,
            "calibration": self.factors.table,
            "frame": np.array([*self.frame, self.fitted.mean]),
        }
        if len(self.waiting):
            state["waiting"] = self.waiting
        return state | self.fitted.moment.state() | (self.pool.state() if self.pool else {})

    @classmethod
    def restore(cls, state: State, store: Store, options: Options) -> Self:
        n, d = store.shape
        frame, waiting = state["frame"], state.get("waiting", np.arange(0))
        require(waiting.ndim == 1 and waiting.dtype == np.int64, "waiting")
        require(np.all((waiting >= 0) & (waiting < n)), "waiting")
        fit, chosen = Fit(frame[4], restore_moment(state, 1, d)), check_weights(state["weights"])
        require(
            frame.shape == (5, d) and np.isfinite(frame[[0, 1, 4]]).all() and frame[1].all(),
            "frame",
        )
        return cls(
            options,
            Frame(*frame[:4]),
            fit,
            chosen,
            Calibration.restore(state["calibration"]),
            Pool.restore(state, n, d).for_search(store) if "pool" in state else None,
            fit.moment.parts(chosen["ridge"]),
            waiting,
            saved_neighbors(state),
        )

    @property
    def weights(self) -> dict[str, float]:
        return {name: value for name, value in self.chosen.items() if name in self.takes}


class GaussianInUnits(InUnits):
    name = "gaussian"
    takes = ("ridge",)


class LocalInUnits(InUnits):
    name = "local"
    takes = ("ridge", "neighbor_weight", "sample")

    def refiner(self, store: Store, metric: Metric) -> Conditioner:
        weight, parts = self.chosen["neighbor_weight"], self.parts.for_results_in(store.dtype)
        near = (
            self.most_neighbors if weight else 0,
            weight,
            store.eps,
            None,
            no_gaps(store.shape[1]),
        )
        return FillKernel(parts, *near, self.frame.for_kernel(self.fitted.mean), metric.source)


def _pool_size(options: Options, d: int) -> int:
    return options.sample or int(np.clip(POOL_ITEMS // d, *POOL_ROWS))
