""" "gaussian" and "local" in a table's own units: for gappy candidates, or any metric but the raw
cosine. The model fills each candidate once, and each query when it comes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._inputs.table import Table
from .._io.container import require
from .._kernels import Floats, Ids, Mask
from .._kernels.conditioner import Conditioner
from .._kernels.estimator import EstimatorKernel
from .._kernels.filling import FillKernel
from .._kernels.panels import Panels
from .._metrics.base import Metric
from .._runtime.blocks import row_blocks
from .._stores.base import MemoryStore, Store
from .._stores.dense import DenseStore
from .._stores.moments import Parts, restore_moment
from .base import Built, State
from .calibration import Calibration
from .candidates import Candidates
from .em import Fit
from .filler import N_NEIGHBORS
from .learned import FillingEncoder, Learned, saved_neighbors
from .options import Options, check_weights
from .table_fitting import EM_ROWS, count_steps, fit_table
from .table_model import Frame, Pool, TableFiller, no_gaps
from .trials import MOST_HELD_OUT

# Without a `sample`, the pool has this many entries, within these numbers of rows. Bounding it
# keeps fitting linear in the rows.
POOL_ITEMS = 1 << 20
POOL_ROWS = 8192, 32768
# Of a column so rare that a random sample misses it, EM gets this many entries.
RARE_ROWS = 16


@dataclass(frozen=True)
class InUnits(Learned):
    frame: Frame
    fitted: Fit
    chosen: dict[str, float]
    factors: Calibration
    pool: Pool | None
    most_neighbors: int = N_NEIGHBORS

    @classmethod
    def build(cls, candidates: Candidates, options: Options, n_threads: int) -> Built:
        if "shrinkage" in options.weights:
            raise ValueError(
                "shrinkage is only for complete candidates under the raw cosine; leave it out"
            )
        table, dtype = candidates.table, candidates.dtype
        n, d = table.values.shape
        metric = candidates.metric.dropping(candidates.survey.counts == 0)
        fixed = options.weights | ({} if "neighbor_weight" in cls.takes else {"neighbor_weight": 0})
        n_pooled = _pool_size(options, d) if fixed.get("neighbor_weight", 1) else 0
        order = _drawn(n, options.seed)
        ids, rows = _read(table, metric, order, max(n_pooled, EM_ROWS))
        if (rare := np.isnan(rows[:EM_ROWS]).all(axis=0) & (candidates.survey.counts > 0)).any():
            ids, rows = _read(table, metric, _with_columns(table, order, rare), len(ids))
        if len(ids) == 0:
            raise ValueError(f"{table.name} has no observed entry; pass at least one")
        settled = replace(options, weights=fixed)
        learned = fit_table(rows, ids, n_pooled, metric, dtype, settled, n_threads)
        del rows
        estimator = cls(options, *learned)
        encoder = FillingEncoder(estimator, metric, DenseStore(Panels.zeros(0, d, dtype), 0))
        return metric, candidates.store_kind.of_filled(table, encoder, dtype, n_threads), estimator

    def with_rows(self, old: MemoryStore, metric: Metric, table: Table, n_threads: int) -> Built:
        """EM runs on the new rows, beside the fit of the old ones. Those keep their fills."""
        unknown = np.isnan(self.frame.lows)
        # Table's own `first` gives whole rows, even of a sparse table.
        if unknown.any() and (entry := Table.first(table, lambda rows: unknown & ~np.isnan(rows))):
            raise ValueError(
                f"{entry} is in a column that was empty when the index was built, so the model "
                "knows nothing of it; build the index again from all the rows"
            )
        n, d = old.shape
        order = _drawn(n + table.n_rows, self.options.seed)
        n_pooled = 0 if self.pool is None else _pool_size(self.options, d)
        ids, rows = _read(table, metric, order[order >= n] - n, max(n_pooled, EM_ROWS))
        estimator = self
        if len(ids):
            rng = np.random.default_rng(self.options.seed)
            sample = self.frame.see(rows[:EM_ROWS])
            sampled_share = 1 if len(ids) < EM_ROWS else EM_ROWS / table.n_rows
            earlier = self.fitted, n * sampled_share
            fit = self.fitted
            for _ in range(1 if table.n_rows * 10 < n else 2 * count_steps(sample)):
                fit = fit.step(sample, self.chosen["ridge"], rng, n_threads, earlier)
            estimator = replace(self, frame=self.frame.widened(rows), fitted=fit)
        if self.pool is not None:
            wanted = order[np.isin(order, np.r_[self.pool.ids, ids + n])][:n_pooled]
            joins = np.isin(ids + n, wanted)
            kept = np.flatnonzero(np.isin(self.pool.ids, wanted))
            # As in fitting, the new rows are filled without neighbours, and then with them.
            estimator = replace(estimator, pool=None)
            for _ in range(2):
                filled = rows[joins]
                estimator.filler(old, metric, n_threads).fill(filled)
                more = Pool.of(ids[joins] + n, rows[joins], self.frame.see(filled), old.dtype)
                estimator = replace(estimator, pool=self.pool.joined(kept, more))
        added = old.of_filled(table, FillingEncoder(estimator, metric, old), old.dtype, n_threads)
        return metric, old.append(added), estimator

    @cached_property
    def _parts(self) -> Parts:
        return self.fitted.moment.parts(self.chosen["ridge"])

    def filler(self, store: Store, metric: Metric, n_threads: int) -> TableFiller:
        return self._filler(self._parts, self.pool, metric, n_threads)

    def _filler(
        self, parts: Parts, pool: Pool | None, metric: Metric, n_threads: int
    ) -> TableFiller:
        return TableFiller.of(
            parts,
            self.frame,
            self.fitted.mean,
            pool,
            self.chosen["neighbor_weight"],
            n_threads,
            source=metric.source,
            most_neighbors=self.most_neighbors,
        )

    def kernel(self, store: Store, metric: Metric) -> EstimatorKernel:
        pool = self.pool and self.pool._replace(rows=store.for_search(self.pool.rows))
        return self._filler(self._parts.for_results_in(store.dtype), pool, metric, 1).kernel

    def calibration(self, store: Store, metric: Metric, n_threads: int) -> Calibration:
        return self.factors

    def for_embedding(self, store: Store) -> tuple[Store, Self]:
        pool = None if self.options.sample is None else self.pool
        return store.subset(np.arange(0)), replace(self, pool=pool)

    def state(self) -> State:
        state: State = {
            "weights": self.chosen,
            "most_neighbors": self.most_neighbors,
            "calibration": self.factors.table,
            "frame": np.array([*self.frame, self.fitted.mean]),
        }
        return state | self.fitted.moment.state() | (self.pool.state() if self.pool else {})

    @classmethod
    def restore(cls, state: State, store: Store, options: Options) -> Self:
        d = store.shape[1]
        frame = state["frame"]
        require(
            frame.shape == (5, d) and np.isfinite(frame[[0, 1, 4]]).all() and frame[1].all(),
            "frame",
        )
        return cls(
            options,
            Frame(*frame[:4]),
            Fit(frame[4], restore_moment(state, 1, d)),
            check_weights(state["weights"]),
            Calibration.restore(state["calibration"]),
            Pool.restore(state, d) if "pool" in state else None,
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
        weight, parts = self.chosen["neighbor_weight"], self._parts.for_results_in(store.dtype)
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


def _drawn(n: int, seed: int) -> Ids:
    """The rows in a random order, which later rows join without disturbing it."""
    return np.argsort(np.random.default_rng(seed).random(n))


def _with_columns(table: Table, order: Ids, columns: Mask) -> Ids:
    """The same order, but with some rows that have each of these columns among EM's."""
    found: list[Ids] = []
    wanted = RARE_ROWS * columns
    for rows in row_blocks(*table.values.shape):
        has = ~np.isnan(table.block(rows))
        found.append(
            rows.start + np.flatnonzero((has & (has.cumsum(axis=0) <= wanted)).any(axis=1))
        )
        wanted -= has.sum(axis=0)
    moved = np.concatenate(found)
    rest = order[~np.isin(order, moved)]
    return np.insert(rest, min(len(rest), MOST_HELD_OUT), moved)


def _read(table: Table, metric: Metric, order: Ids, most: int) -> tuple[Ids, Floats]:
    """The first rows in that order that are not empty, placed."""
    ids, blocks = [np.arange(0)], [np.empty((0, table.values.shape[1]))]
    while len(order) and (wanted := most - sum(map(len, ids))):
        some, order = np.split(order, [max(wanted, EM_ROWS)])
        block = metric.place(table, np.sort(some))[np.argsort(np.argsort(some))]
        kept = np.flatnonzero(~np.isnan(block).all(axis=1))[:wanted]
        ids.append(some[kept])
        blocks.append(block[kept])
    return np.concatenate(ids), np.vstack(blocks)
