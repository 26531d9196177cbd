"""All that an index holds at one moment. It never changes: a writer builds the next one."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._estimators.base import Estimator
from .._estimators.batches import answer
from .._estimators.calibration import Calibration
from .._estimators.candidates import Candidates
from .._estimators.learned import Learned
from .._estimators.masked import Exact
from .._estimators.options import Options
from .._inputs.columns import Columns
from .._inputs.missing import read_missing
from .._inputs.table import Table, read_table
from .._kernels import Array, Ids, Reports
from .._kernels.pipeline import Pipeline
from .._kernels.reports import STATUS_CODES, blank_reports
from .._metrics.base import Metric
from .._runtime.blocks import row_blocks
from .._stores.base import MemoryStore, Store
from .labels import RowLabels


@dataclass(frozen=True)
class Snapshot:
    metric: Metric
    store: Store
    estimator: Estimator
    columns: Columns | None
    labels: RowLabels
    pipeline: Pipeline = field(init=False)
    _calibrations: list[Calibration] = field(init=False, default_factory=list)  # once it is made

    @classmethod
    def build(
        cls, candidates: Candidates, kind: type[Estimator], options: Options, n_threads: int
    ) -> Self:
        table = candidates.table
        parts = kind.build(candidates, options, n_threads)
        return cls(*parts, table.columns, RowLabels(table.row_labels))

    def __post_init__(self) -> None:
        object.__setattr__(self, "pipeline", self.estimator.pipeline(self.store, self.metric))

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.metric, self.store, self.estimator, self.columns, self.labels)

    def read_queries(self, queries: Any, missing: Any) -> Table:
        table = read_table(queries, "queries")
        columns = table.columns or self.columns  # in the user's order
        table.match(self.store.shape[1], self.columns, "the index")
        if missing is not None:
            table.missing = read_missing(missing, table.values.shape, columns)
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

    def calibration(self, n_threads: int) -> Calibration:
        if not self._calibrations:
            made = self.learned("return_std").calibration(self.store, self.metric, n_threads)
            self._calibrations.append(made)
        return self._calibrations[0]

    def intact_store(self, call: str) -> MemoryStore:
        """For a call that uses every row as it is. Mapped rows were not checked on loading."""
        store = self.store.in_memory(call)
        probe = read_table(np.arange(store.shape[1]) + 1, "probe")
        answer(self._among_stored_rows(), probe, 1, np.empty((1, store.shape[0]), store.dtype))
        return store

    def top_k(self, table: Table, k: int, n_threads: int) -> tuple[Array, Ids, Reports]:
        scores = np.empty((table.n_rows, k), self.store.dtype)
        ids = np.empty((table.n_rows, k), np.int64)
        return scores, ids, answer(self.pipeline, table, n_threads, scores, ids, items=k)

    def neighbors(self, k: int, n_threads: int) -> tuple[Array, Ids, Reports]:
        """Of each stored row. The reports leave out the empty ones, which fitting named."""
        n, d = self.store.shape
        pipeline = self._among_stored_rows()
        scores, ids = np.empty((n, k), self.store.dtype), np.empty((n, k), np.int64)
        reports = blank_reports(n)
        is_empty = np.zeros(n, bool)
        is_empty[self.store.empty_rows()] = True
        for rows in row_blocks(n, d + k):
            own = np.arange(rows.start, rows.stop)
            queries = self.store.take(own)
            queries[is_empty[rows]] = np.nan
            best, found = (
                np.empty((len(own), k + 1), scores.dtype),
                np.empty((len(own), k + 1), "i8"),
            )
            table = read_table(queries, "candidates")
            reports[rows] = answer(pipeline, table, n_threads, best, found, items=k + 1)
            # A row need not be among its own nearest. The last then goes in its place.
            is_extra = found == own[:, None]
            is_extra[:, -1] = ~is_extra[:, :-1].any(axis=1)
            scores[rows], ids[rows] = (each[~is_extra].reshape(-1, k) for each in (best, found))
        reports["status"][is_empty] = STATUS_CODES["complete"]
        return scores, ids, reports

    def _among_stored_rows(self) -> Pipeline:
        return Exact(self.estimator.options).pipeline(self.store, self.metric.for_stored_rows())

    def with_rows(self, rows: Any, n_threads: int) -> "Snapshot":
        old = self.store.in_memory("add")
        table = read_table(rows, "rows")
        table.match(old.shape[1], self.columns, "the index")
        if table.n_rows == 0:
            return self
        parts = self.estimator.with_rows(old, self.metric, table, n_threads)
        is_unnamed = table.is_vector and table.row_labels == [None]
        labels = self.labels.followed_by(old.shape[0], None if is_unnamed else table.row_labels)
        return Snapshot(*parts, self.columns, labels)


def default_estimator(candidates: Candidates) -> str:
    if not candidates.store_kind.is_dense:
        return "projection" if candidates.is_raw_cosine else "masked"
    return "projection" if candidates.is_scale_free else "local"


def check_k(k: int, n: int, is_among_others: bool = False) -> int:
    most = n - is_among_others
    if k > most:
        rows = "other rows" if is_among_others else "candidates"
        raise ValueError(f"k is {k}, but there are only {most} {rows}; pass k <= {most}")
    return k
