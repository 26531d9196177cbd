"""Updates the model of a table with more rows, in a time that does not depend on the earlier."""

import numpy as np

from ..._kernels import Floats, Ids
from ..em.loop import FINE_TOL, run_em, student_step
from ..wide.model import WideModel
from .fitting import EM_ROWS, count_steps
from .model import TableModel

# In the model's units. A stored row may have been rounded below its floor.
FLOOR_SLACK = 1e-4


def with_more_rows(
    model: TableModel,
    rows: Floats,
    counts: tuple[int, int],
    rng: np.random.Generator,
    n_threads: int,
) -> TableModel:
    """`counts` are those of the earlier rows and of the new ones, of which `rows` are a sample. EM
    runs on them, with the model as prior rows."""
    n_old, n_new = counts
    transformed, floors = model.warp.apply(rows), model.scale.floors
    is_passed = np.fmin.reduce(rows) < floors - FLOOR_SLACK / model.scale.factors
    scale = model.scale.widened(transformed)._replace(floors=np.where(is_passed, -np.inf, floors))
    # What made a column's variances uncertain was how few its entries were.
    counts_now = scale.counts + np.mean(~np.isnan(rows), axis=0) * n_new
    share = scale.counts / np.maximum(counts_now, 1)
    scale = scale._replace(rarities=scale.rarities * share**2, counts=counts_now)
    sample = scale.standardize(transformed[:EM_ROWS])
    n_prior = n_old * (1 if len(rows) < EM_ROWS else EM_ROWS / n_new)
    if isinstance(model, WideModel):
        return model.learning(sample, n_prior).changed(scale=scale)
    start = model.distribution.with_ridge(model.ridge)
    step = student_step(sample, rng, n_threads, start, n_prior)
    n_steps = 1 if n_new * 10 < n_old else 2 * count_steps(sample)
    run = run_em(step, start, FINE_TOL / np.sqrt(n_old + n_new), n_steps)
    return model.changed(scale=scale, distribution=run.distribution)


def with_more_neighbors(model: TableModel, kept: Ids, rows: Floats, n_threads: int) -> TableModel:
    """Its pool keeps these positions, and then takes the rows."""
    assert model.pool is not None
    earlier, standard = model.pool.take(kept), model.standardize(rows)
    first = model.changed(pool=None).with_pool_of(standard, n_threads, earlier)
    return first.with_pool_of(standard, n_threads, earlier)
