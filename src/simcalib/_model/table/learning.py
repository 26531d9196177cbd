"""Updates the model of a table with more rows, in a time that does not depend on the earlier."""

import numpy as np

from ..._kernels import Floats, Ids
from ..holdout.sampling import FIT_ROWS
from .model import TableModel


def with_more_rows(
    model: TableModel, rows: Floats, counts: tuple[int, int], n_threads: int
) -> TableModel:
    """The model after it has learned from `rows` (n, d), with itself as prior rows.

    `counts` are those of the earlier rows and of the new ones, of which `rows` are a sample.
    """
    n_old, n_new = counts
    transformed, floors = model.warp.apply(rows), model.scale.floors
    # A stored row may have been rounded below its floor, by far less than this.
    is_passed = (
        np.fmin.reduce(rows) < floors - np.finfo(np.float32).eps ** 0.5 / model.scale.factors
    )
    scale = model.scale.widened(transformed)._replace(floors=np.where(is_passed, -np.inf, floors))
    n_earlier = n_old * (1 if len(rows) < FIT_ROWS else FIT_ROWS / n_new)
    learned = model.learning(scale.standardize(transformed[:FIT_ROWS]), n_earlier, n_threads)
    return learned.changed(scale=scale)


def with_more_neighbors(model: TableModel, kept: Ids, rows: Floats, n_threads: int) -> TableModel:
    """The model whose pool keeps these positions, and then takes the rows (n, d)."""
    assert model.pool is not None
    earlier, standard = model.pool.take(kept), model.standardize(rows)
    first = model.changed(pool=None).with_pool_of(standard, n_threads, earlier)
    return first.with_pool_of(standard, n_threads, earlier)
