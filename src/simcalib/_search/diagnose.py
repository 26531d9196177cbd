"""What the estimator does to each query, for `Index.diagnose`."""

import numpy as np

from .._estimators.batches import answered_blocks
from .._estimators.masked import Masked
from .._inputs.table import Table
from .._kernels import Floats, Reports
from .._kernels.reports import STATUS_CODES, blank_reports
from .scores import live_scores
from .snapshot import Snapshot, with_axes_of


def distances_moved(snapshot: Snapshot, table: Table, n_threads: int) -> tuple[Reports, Floats]:
    """From each query's masked scores to its estimated ones."""
    metric, store = snapshot.metric, snapshot.store
    masked_source = Masked(snapshot.estimator.options).kernel(store, metric).source
    moved = np.zeros(table.n_rows)
    reports = blank_reports(table.n_rows)
    pipeline = snapshot.pipeline
    for rows, vectors, reports[rows] in answered_blocks(
        pipeline, table, n_threads, items=store.shape[0]
    ):
        before = live_scores(snapshot, metric.encode(table, rows)[0], masked_source, n_threads)
        axes = with_axes_of(reports[rows], pipeline)
        after = live_scores(snapshot, vectors, pipeline.estimator.source, n_threads, axes)
        np.subtract(after, before, out=after, where=np.isfinite(before))
        moved[rows] = np.linalg.norm(np.where(np.isfinite(before), after, 0), axis=1)
    moved[reports["status"] == STATUS_CODES["complete"]] = 0
    return reports, moved
