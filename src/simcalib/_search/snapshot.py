"""All that an index holds at one moment. It never changes: edits.py builds the next one."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from .._estimators.base import Change, Estimator
from .._estimators.batches import answer
from .._estimators.candidates import Candidates
from .._estimators.learned import Learned
from .._estimators.masked import Exact
from .._estimators.options import Options
from .._estimators.uncertainty import N_REFERENCES, ScoreFactors
from .._inputs.columns import Columns
from .._inputs.schema import Schema
from .._inputs.table import Table, read_table
from .._kernels import Array, Floats, Ids, Reports
from .._kernels.model.filler import Filler
from .._kernels.reports import STATUS_CODES, blank_reports
from .._kernels.scanning.filter import RowFilter
from .._kernels.scanning.pipeline import Pipeline
from .._metrics.base import Metric
from .._model.columns.coding import Coding
from .._model.columns.moments import Moments
from .._runtime.appending import Growing
from .._runtime.blocks import SAMPLE_ROWS, row_blocks
from .._runtime.extras import import_extra
from .._runtime.lazy import lazy
from .._runtime.threads import limited_blas
from .._stores.base import Store
from .._stores.originals import observed_rows
from .._stores.segments import without
from .id_map import IdMap
from .labels import RowLabels

LaidFilters = WeakKeyDictionary[Any, RowFilter]


class Backlog(NamedTuple):
    """The writes that an estimator has not yet seen."""

    n_slots: int  # when it last looked
    removed: Growing  # slots, since then
    n_threads: int


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    metric: Metric
    store: Store
    learner: Estimator  # the estimator, before the backlog
    columns: Columns | None
    labels: RowLabels
    id_map: IdMap
    backlog: Backlog | None = None
    schema: Schema | None = None  # unless its columns are numbers without names
    _factors: dict[str, Any] = field(init=False, default_factory=dict)  # once they are measured
    # Each prepared `Filter` that has been laid on it, for as long as that lives.
    filters: LaidFilters = field(init=False, default_factory=WeakKeyDictionary)

    @classmethod
    def build(
        cls,
        candidates: Candidates,
        kind: type[Estimator],
        options: Options,
        n_threads: int,
        id_map: IdMap | None = None,
        schema: Schema | None = None,
    ) -> Self:
        table = candidates.table
        id_map = id_map or IdMap.of(None, table.n_rows)
        labels = RowLabels(None if id_map.next_number is None else table.row_labels)
        with limited_blas(n_threads):
            parts = kind.build(candidates, options, n_threads)
        return cls(*parts, table.columns, labels, id_map, None, schema).ready()

    @lazy
    def estimator(self) -> Estimator:
        if self.backlog is None:
            return self.learner
        n_seen, removed, n_threads = self.backlog
        added = np.arange(n_seen, self.store.shape[0])
        change = Change(added[~self.store.is_removed(added)], removed.items[removed.items < n_seen])
        return self.learner.update(self.store, change, n_threads)

    @lazy
    def pipeline(self) -> Pipeline:
        return self.estimator.pipeline(self.store, self.metric)

    @lazy
    def filler(self) -> Filler | None:
        """For one row, unless Python is the better way to fill it."""
        if self.pipeline.calls_python:
            return None
        return self.estimator.filler(self.store, self.metric)

    @lazy
    def unfiltered(self) -> RowFilter:
        """What a search takes by default: nothing but the probes of any partitions."""
        if (partitions := self.store.partitions) is None:
            return RowFilter()
        probes = partitions.reading(partitions.probes)
        return RowFilter(probes=probes, probe_growth=partitions.growth)

    def ready(self) -> Self:
        """Itself, with nothing left for the first query to do."""
        _ = self.filler, self.unfiltered, self.coding.kernel, self.schema and self.schema.plan
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    def for_copying(self) -> Self:
        """The copy may be written to in other ways, so its id map starts a new epoch."""
        id_map = replace(self.id_map, epoch=object())
        return replace(self, learner=self.estimator, backlog=None, id_map=id_map)

    def compacted(self, call: str, n_threads: int | None = None) -> "Snapshot":
        """With the live rows in order, in one store. Given threads, the estimator looks at them all
        again, which clears what rounding has left of the removed ones."""
        live = self.store.live()
        store: Store = self.store.in_memory(call)
        self.check_intact()
        estimator = self.estimator if n_threads is None else self.learner
        if store is not self.store:
            estimator = estimator.renumbered(live)
        if n_threads is not None:
            estimator = estimator.update(store, None, n_threads)
        labels = self.labels.kept(self.store.ranks_of(live), self.id_map.names.at(live))
        store = without(store, np.arange(0 if len(live) else 1))
        id_map = self.id_map if store is self.store else self.id_map.of_slots(live)
        return replace(
            self, store=store, learner=estimator, labels=labels, id_map=id_map, backlog=None
        )

    @lazy
    def coding(self) -> Coding:
        return self.metric.coding(self.store.shape[1])

    def row_labels(self, slots: Ids | None = None) -> Any:
        """What heads the live rows in a labelled result: their labels, or else their ids."""
        live = self.store.live() if slots is None else slots
        ids = self.id_map.names.at(live)
        if self.labels:
            ranks, firsts, positions = np.unique(self.store.ranks_of(live), True, True)
            labels = self.labels.of(ranks, ids[firsts])
            return labels if slots is None else labels[positions]
        pandas = import_extra("pandas", "pandas")
        is_plain = ids.dtype != object and np.array_equal(ids, np.arange(len(ids)))
        return pandas.RangeIndex(len(ids)) if is_plain else pandas.Index(ids)

    def slots_of(self, ids: Any) -> tuple[Ids, tuple[int, ...]]:
        """Of the argument `ids`, or for None of all the rows; and its shape."""
        if ids is None:
            return self.store.live(), (self.store.n_live,)
        given = self.id_map.read(ids, "ids")
        return self.id_map.slots_of(given.ravel(), "ids", self.store), given.shape

    def read_lone(self, query: Any) -> Array | None:
        """One query as `Pipeline.run_plain` may take it. None if it must be read as a table."""
        if type(query) is np.ndarray:
            is_one_row = query.shape in (self.store.shape[1:], (1, self.store.shape[1]))
            return query if is_one_row and not self.metric.has_records else None
        if self.schema is None:
            return None
        record = query if type(query) is dict else self.schema.plan.record_of(query)
        if record is None or (codes := self.schema.plan.read(record)) is None:
            return None
        rows = self.coding.encode(codes)
        return rows if len(getattr(query, "shape", ())) == 2 else rows[0]

    def read_queries(self, queries: Any, missing: Any) -> Table:
        table = self.metric.read(queries, "queries", self.columns, self.store.shape[1], True)
        if missing is not None:
            table.hide(missing, self.columns)
        return table

    def require_embedding(self) -> None:
        if not self.pipeline.embeds:
            is_plain = self.metric.kernel.is_scale_free and not self.store.has_gaps
            others = '"projection"' if is_plain else '"local" or "gaussian"'
            raise ValueError(
                f'estimator "{self.estimator.name}" has no embedding or valid matrix, as no vector '
                f"gives its scores; build the index with estimator={others}"
            )

    def learned(self, call: str) -> Learned:
        if not isinstance(self.estimator, Learned):
            raise ValueError(
                f'{call} needs a model of the rows, and estimator "{self.estimator.name}" has '
                'none; build the index from dense candidates, with estimator="local" or "gaussian"'
            )
        return self.estimator

    def variance_factor(self, n_threads: int) -> float:
        """What the fills' variances are to be multiplied by. The first call may measure it."""
        if "fills" not in self._factors:
            measure = self.learned("return_std").variance_factor
            self._factors["fills"] = measure(self.store, self.metric, n_threads)
        return float(self._factors["fills"])

    def score_factors(self, n_threads: int) -> ScoreFactors:
        """The corrections of the errors of scores, which the first call measures."""
        if "scores" not in self._factors and self.store.n_live:
            trial = self.learned("return_std").trial(self.store, self.metric, n_threads)
            how = self.metric, self.references(), n_threads
            self._factors["scores"] = ScoreFactors.of(trial, *how)
        return ScoreFactors(*self._factors.get("scores", ()))

    def references(self) -> Floats:
        """A few stored rows, from all over the index, at unit length if the metric asks that."""
        live = self.store.live()
        rows = self.store.take(live[:: max(1, len(live) // N_REFERENCES)])
        self.metric.kernel.normalize(rows)
        return rows

    @lazy
    def typical_variances(self) -> Floats:
        """Each coordinate's, by a sample of the rows. They are in proportion, and whole, so that
        their sums are exact in any order."""
        live = self.store.live()
        rows = observed_rows(self.store, live[:: 1 + len(live) // SAMPLE_ROWS])
        variances = Moments.of(rows).deviations ** 2
        return np.maximum(np.rint(variances / (variances.sum() or 1) * 2.0**50), 1)

    def check_intact(self) -> None:
        """For a call that uses every row as it is. Mapped rows were not checked on loading."""
        n, d = self.store.shape
        probe = read_table(np.arange(d) + 1, "probe")
        answer(self.among_stored_rows(), probe, 1, np.empty((1, n), self.store.dtype))

    def among_stored_rows(self) -> Pipeline:
        exact = Exact(self.learner.options, self.has_axes)
        return exact.pipeline(self.store, self.metric.for_stored_rows())

    @property
    def has_axes(self) -> bool:
        return self.learner.has_axes(self.metric)

    def axes_of(self, slots: Ids, rows: Floats) -> tuple[Floats, Array] | tuple[None, None]:
        """The terms and the keys of these stored rows. A cosine's term is in the row's length."""
        if not self.has_axes:
            return None, None
        notes = self.store.notes_of(slots, "terms", "keys")
        terms, keys = np.zeros(len(slots)), notes.get("keys", np.zeros(len(slots), np.uint64))
        if self.metric.normalizes:
            squares = np.einsum("ij,ij->i", rows, rows)
            np.divide((1 - squares).clip(0), squares, out=terms, where=(keys > 0) & (squares > 0))
        return notes.get("terms", terms), keys

    def top_k(
        self, table: Table, k: int, n_threads: int, row_filter: RowFilter | None = None
    ) -> tuple[Array, Ids, Reports]:
        """The scores and the slots."""
        most = min(k, self.store.shape[0])
        scores = np.empty((table.n_rows, most), self.store.dtype)
        slots = np.empty((table.n_rows, most), np.int64)
        reports = answer(
            self.pipeline, table, n_threads, scores, slots, items=most, row_filter=row_filter
        )
        if most < k:
            widths, worst = ((0, 0), (0, k - most)), np.inf if self.metric.is_distance else -np.inf
            scores = np.pad(scores, widths, constant_values=worst)
            slots = np.pad(slots, widths, constant_values=-1)
            is_empty = reports["status"] == STATUS_CODES["empty"]
            scores[is_empty] = scores[is_empty, :1]
        return scores, slots, reports

    def with_tree(self, algorithm: str, k: int, n_queries: int) -> Self:
        """For so many searches for the k best, as the argument `algorithm` asks."""
        if algorithm == "brute":
            return self
        how = self.metric.is_distance, k, n_queries if algorithm == "auto" else None
        store = self.store.with_tree(*how)
        return self if store is self.store else replace(self, store=store).ready()

    def neighbors(
        self, live: Ids, k: int, n_threads: int, probed: RowFilter
    ) -> tuple[Array, Ids, Reports]:
        """Of these rows. The reports leave out the empty ones, which fitting named."""
        pipeline = self.among_stored_rows()
        n, d = len(live), self.store.shape[1]
        scores, slots = np.empty((n, k), self.store.dtype), np.empty((n, k), np.int64)
        reports, is_empty, turns = blank_reports(n), self.store.is_empty(live), np.arange(n)
        if self.store.order is not None and np.array_equal(live, self.store.live()):
            # In a tree's order, each row finds its leaves in the cache.
            turns = np.r_[self.store.order, np.flatnonzero(is_empty)]
        for block in row_blocks(n, d + k):
            own = live[rows := turns[block]]
            terms, keys = self.axes_of(own, queries := self.store.take(own))
            queries[is_empty[rows]] = np.nan
            starts = np.arange(len(own) + 1)
            others = probed.changed(starts=starts, excluded=own, terms=terms, keys=keys)
            results = np.empty_like(scores[block]), np.empty_like(slots[block])
            table = read_table(queries, "candidates")
            reports[rows] = answer(pipeline, table, n_threads, *results, items=k, row_filter=others)
            scores[rows], slots[rows] = results
        reports["status"][is_empty] = STATUS_CODES["complete"]
        return scores, slots, reports


def with_axes_of(
    reports: Reports, pipeline: Pipeline, row_filter: RowFilter | None = None
) -> RowFilter | None:
    """For a later scan of the vectors that the pipeline made."""
    if not pipeline.estimator.has_axes:
        return row_filter
    return (row_filter or RowFilter()).changed(terms=reports["term"], keys=reports["key"])


def default_estimator(candidates: Candidates) -> str:
    if candidates.store_kind.is_dense:
        return "local"
    return "projection" if candidates.is_raw_cosine else "masked"


def check_k(k: int, n: int, is_among_others: bool = False) -> int:
    most = max(0, n - is_among_others)
    if k > most:
        rows = "other rows" if is_among_others else "candidates"
        raise ValueError(f"k is {k}, but there are only {most} {rows}; pass k <= {most}")
    return k
