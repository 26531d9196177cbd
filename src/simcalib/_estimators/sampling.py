"""Draws the rows that teach the model in a table's own units."""

import numpy as np

from .._inputs.table import Table
from .._kernels import Floats, Ids, Mask
from .._metrics.base import Metric
from .._runtime.blocks import row_blocks
from .table_fitting import EM_ROWS
from .trials import MOST_HELD_OUT

# Of a column so rare that a random sample misses it, EM gets this many entries.
RARE_ROWS = 16


def draw_rows(
    table: Table, metric: Metric, is_observed: Mask, most: int, seed: int
) -> tuple[Ids, Floats]:
    """As `read_rows`, in random order, with every column that `is_observed` among EM's."""
    order = shuffled(table.n_rows, seed)
    ids, rows = read_rows(table, metric, order, most)
    if (rare := np.isnan(rows[:EM_ROWS]).all(axis=0) & is_observed).any():
        return read_rows(table, metric, _with_columns(table, order, rare), len(ids))
    return ids, rows


def shuffled(n: int, seed: int) -> Ids:
    """The rows in a random order."""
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


def read_rows(table: Table, metric: Metric, order: Ids, most: int) -> tuple[Ids, Floats]:
    """The first rows in that order that are not empty, scaled."""
    ids, blocks = [np.arange(0)], [np.empty((0, table.values.shape[1]))]
    while len(order) and (wanted := most - sum(map(len, ids))):
        some, order = np.split(order, [max(wanted, EM_ROWS)])
        block = metric.scale(table, np.sort(some))[np.argsort(np.argsort(some))]
        kept = np.flatnonzero(~np.isnan(block).all(axis=1))[:wanted]
        ids.append(some[kept])
        blocks.append(block[kept])
    return np.concatenate(ids), np.vstack(blocks)
