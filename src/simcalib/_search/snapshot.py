"""All that an index holds at one moment. It never changes: a writer builds the next one."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._estimators.base import Estimator
from .._estimators.batches import answer
from .._inputs.columns import Columns
from .._inputs.missing import read_missing
from .._inputs.table import Table, read_table
from .._kernels import Array, Ids, Reports
from .._kernels.pipeline import Pipeline
from .._metrics.base import Metric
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
            raise ValueError(
                f'estimator "{self.estimator.name}" has no embedding or valid matrix, as no vector '
                'gives its cosines; build the index with estimator="projection"'
            )

    def intact_store(self, call: str) -> MemoryStore:
        """For a call that uses every row as it is. Mapped rows were not checked on loading."""
        store = self.store.in_memory(call)
        probe = read_table(np.ones(store.shape[1]), "probe")
        answer(self.pipeline, probe, 1, np.empty((1, store.shape[0]), store.dtype))
        return store

    def top_k(self, table: Table, k: int, n_threads: int) -> tuple[Array, Ids, Reports]:
        scores = np.empty((table.n_rows, k), self.store.dtype)
        ids = np.empty((table.n_rows, k), np.int64)
        return scores, ids, answer(self.pipeline, table, n_threads, scores, ids, items=k)

    def with_rows(self, rows: Any, n_threads: int) -> "Snapshot":
        old = self.store.in_memory("add")
        table = read_table(rows, "rows")
        table.match(old.shape[1], self.columns, "the index")
        if table.n_rows == 0:
            return self
        added = old.of_complete(table, self.metric, old.dtype)
        store = old.append(added)
        estimator = self.estimator.update(store, added, n_threads)
        is_unnamed = table.is_vector and table.row_labels == [None]
        labels = self.labels.followed_by(old.shape[0], None if is_unnamed else table.row_labels)
        return replace(self, store=store, estimator=estimator, labels=labels)
