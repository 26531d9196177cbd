"""Rows with their gaps filled, for `Index.fill`."""

import numpy as np

from .._inputs.table import Table
from .._kernels import Floats
from .._runtime.blocks import row_blocks
from .snapshot import Snapshot


def fill(
    snapshot: Snapshot, table: Table, with_std: bool, n_threads: int
) -> tuple[Floats, Floats | None]:
    metric = snapshot.metric
    filler = snapshot.learned("fill").filler(snapshot.store, metric, n_threads)
    filled = np.empty(table.values.shape)
    deviations = np.empty(filled.shape) if with_std else None
    for rows in row_blocks(*filled.shape):
        scaled = metric.scale(table, rows)
        given = table.block(rows)
        gaps = np.isnan(given)
        spreads = filler.fill(scaled)
        filled[rows] = np.where(gaps, metric.restore_units(scaled), given)
        if deviations is not None:
            spreads *= snapshot.calibration(n_threads).of_fills(gaps.mean(axis=1))[:, None] ** 0.5
            spreads = metric.restore_units(spreads, are_differences=True)
            deviations[rows] = np.where(filler.unknown(gaps) & gaps, np.inf, spreads * gaps)
    return filled, deviations
