"""Rows with their gaps filled, for `Index.fill`."""

import numpy as np

from .._inputs.table import Table
from .._kernels import Floats
from .._model.columns.moments import snapped
from .._model.holdout.error_bars import unbound, warn_of_scarce
from .._runtime.blocks import row_blocks
from .snapshot import Snapshot


def fill(
    snapshot: Snapshot, table: Table, with_std: bool, n_threads: int
) -> tuple[Floats, Floats | None]:
    metric = snapshot.metric
    model = snapshot.learned("fill").model_for(snapshot.store)
    filled = np.empty(table.values.shape)
    deviations = np.zeros(filled.shape) if with_std else None
    has_gaps = np.zeros(filled.shape[1], bool)
    for rows in row_blocks(*filled.shape):
        scaled = metric.scale(table, rows)
        given = table.block(rows)
        gaps = np.isnan(given)
        has_gaps |= gaps.any(axis=0)
        model.condition(scaled, n_threads, out=None if deviations is None else deviations[rows])
        fills = snapped(metric.restore_units(scaled))
        if np.any(fills[gaps] < 0):
            fills = np.maximum(fills, snapshot.floors)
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
