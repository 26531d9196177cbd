"""Takes a table of queries through a pipeline, block by block."""

from collections.abc import Callable, Iterator
from typing import NoReturn

import numpy as np

from .._inputs.table import Table
from .._kernels import Array, Floats, Ids, Reports
from .._kernels.reports import STATUS_CODES, blank_reports, count_status
from .._kernels.scanning.filter import RowFilter
from .._kernels.scanning.pipeline import Pipeline
from .._kernels.scanning.store import PAIRWISE_CORRELATIONS, PAIRWISE_DISTANCES, PAIRWISE_PRODUCTS
from .._runtime.blocks import block_size, slices
from .._runtime.progress import tick

# These give an infinity for a pair of rows that share no feature.
MAY_SHARE_NOTHING = PAIRWISE_PRODUCTS, PAIRWISE_DISTANCES, PAIRWISE_CORRELATIONS


def answer(
    pipeline: Pipeline,
    table: Table,
    n_threads: int,
    scores: Array | None = None,
    ids: Ids | None = None,
    use_vectors: Callable[[slice, Floats], None] | None = None,
    items: int = 0,
    pipeline_of: Callable[[slice], Pipeline] | None = None,
    row_filter: RowFilter | None = None,
) -> Reports:
    """Run all of `answered_blocks`. `use_vectors` gets each block's vectors."""
    reports = blank_reports(table.n_rows)
    blocks = answered_blocks(
        pipeline, table, n_threads, scores, ids, items, pipeline_of, row_filter
    )
    for rows, vectors, reports[rows] in blocks:
        if use_vectors is not None:
            use_vectors(rows, vectors)
    return reports


def answered_blocks(
    pipeline: Pipeline,
    table: Table,
    n_threads: int,
    scores: Array | None = None,
    ids: Ids | None = None,
    items: int = 0,
    pipeline_of: Callable[[slice], Pipeline] | None = None,
    row_filter: RowFilter | None = None,
) -> Iterator[tuple[slice, Floats, Reports]]:
    """Fill `scores` with all the scores, or with those of the best rows, which go to `ids`.

    The caller, or the search, may spend `items` on each query. `pipeline_of` gives each block a
    pipeline of its own, which is like the first.
    """
    m, d = table.values.shape
    work = d + pipeline.estimator.work_per_query
    work += pipeline.store.scan_work if items or scores is not None else 0
    items += d + pipeline.estimator.items_per_query
    for rows in slices(m, block_size(items, work, n_threads, pipeline.calls_python)):
        tick()
        vectors = table.block(rows)
        best, found_ids = (None if result is None else result[rows] for result in (scores, ids))
        own = pipeline if pipeline_of is None else pipeline_of(rows)
        found = own.run(
            vectors, n_threads, best, found_ids, row_filter and row_filter.of_queries(rows)
        )
        if count_status(found, "infinite"):
            table.reject_large(
                rows.start + int(np.argmax(found["status"] == STATUS_CODES["infinite"]))
            )
        is_damaged = count_status(found, "damaged") > 0
        if (
            scores is not None
            and ids is None
            and pipeline.estimator.source not in MAY_SHARE_NOTHING
        ):
            # One product with a row shows a NaN anywhere in it.
            is_damaged |= not np.isfinite(scores[rows][: 1 if pipeline.embeds else None]).all()
        if is_damaged:
            refuse_damage()
        yield rows, vectors, found


def refuse_damage() -> NoReturn:
    raise ValueError(
        "the index holds NaN or infinity, as when its memory-mapped file is damaged; "
        "build it again from the candidates"
    )
