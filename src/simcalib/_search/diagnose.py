"""What the estimator does to each query, for `Index.diagnose`."""

import numpy as np

from .._estimators.batches import answer
from .._estimators.masked import Masked
from .._inputs.table import Table
from .._kernels import Floats, Reports
from .._kernels.reports import STATUS_CODES
from .scores import live_scores
from .snapshot import Snapshot


def distances_moved(snapshot: Snapshot, table: Table, n_threads: int) -> tuple[Reports, Floats]:
    """From each query's masked scores to its estimated ones."""
    metric, store = snapshot.metric, snapshot.store
    masked_source = Masked(snapshot.estimator.options).kernel(store, metric).source
    moved = np.zeros(table.n_rows)

    def measure(rows: slice, vectors: Floats) -> None:
        before = live_scores(snapshot, metric.encode(table, rows)[0], masked_source, n_threads)
        after = live_scores(snapshot, vectors, snapshot.pipeline.estimator.source, n_threads)
        np.subtract(after, before, out=after, where=np.isfinite(before))
        moved[rows] = np.linalg.norm(np.where(np.isfinite(before), after, 0), axis=1)

    reports = answer(snapshot.pipeline, table, n_threads, None, None, measure, store.shape[0])
    moved[reports["status"] == STATUS_CODES["complete"]] = 0
    return reports, moved
