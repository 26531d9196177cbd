"""Rows with their gaps filled, for `Index.fill`."""

from typing import Any

import numpy as np

from .._inputs.results import deviations_table, filled_table
from .._inputs.table import Table
from .._kernels import Floats
from .._metrics.mixed import RecordTable
from .._model.columns.moments import snapped
from .._model.holdout.error_bars import unbound, warn_of_scarce
from .._runtime.blocks import row_blocks
from .snapshot import Snapshot


def filled_queries(
    snapshot: Snapshot, queries: Any, missing: Any, with_std: bool, n_threads: int
) -> Any:
    """The queries as they were given, with their gaps filled; and if asked, the deviations."""
    coding, schema = snapshot.coding, snapshot.schema
    if missing is None and not with_std and (filler := snapshot.filler):
        if type(queries) is dict:
            lone: Any = schema and schema.plan.filled(queries, filler, n_threads)
        else:
            lone = None if snapshot.metric.has_records else filler.run(queries, n_threads)
        if lone is not None:
            return lone
    table = snapshot.read_queries(queries, missing)
    filled, std = fill(snapshot, table, with_std, n_threads)
    if isinstance(table, RecordTable):
        table, filled = table.records, coding.decode(filled)
    library = table.source.library
    result = filled_table(table, filled, library)
    if std is None:
        return result
    return result, deviations_table(table, coding.numbers(std), library)


def fill(
    snapshot: Snapshot, table: Table, with_std: bool, n_threads: int
) -> tuple[Floats, Floats | None]:
    metric = snapshot.metric
    learned = snapshot.learned("fill")
    model, floors = learned.model_for(snapshot.store), learned.least_fills()
    filled = np.empty(table.values.shape)
    deviations = np.zeros(filled.shape) if with_std else None
    has_gaps = np.zeros(filled.shape[1], bool)
    for rows in row_blocks(*filled.shape):
        scaled = metric.scale(table, rows)
        given = table.block(rows)
        gaps = np.isnan(given)
        has_gaps |= gaps.any(axis=0)
        model.condition(scaled, n_threads, out=None if deviations is None else deviations[rows])
        fills = np.maximum(snapped(metric.restore_units(scaled)), floors)
        filled[rows] = np.where(gaps, fills, given)
        if deviations is not None:
            spreads = deviations[rows] * snapshot.variance_factor(n_threads) ** 0.5
            spreads = metric.restore_units(spreads, are_differences=True)
            deviations[rows] = np.where(model.unknown(gaps) & gaps, np.inf, spreads * gaps)
            unbound(deviations[rows], gaps & model.scarce())
    if deviations is not None:
        warn_of_scarce(
            snapshot.coding.numbers((model.scarce() & has_gaps)[None])[0] == 1, table.columns
        )
    return filled, deviations
