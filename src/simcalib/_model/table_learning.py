"""Updates the model of a table with more rows, in a time that does not depend on the earlier."""

from dataclasses import replace

import numpy as np

from .._kernels import Floats, Ids
from .em import FINE_TOL, run_em, student_step
from .table import TableModel
from .table_fitting import EM_ROWS, count_steps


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
    scale = model.scale.widened(rows)
    sample = scale.standardize(rows[:EM_ROWS])
    n_prior = n_old * (1 if len(rows) < EM_ROWS else EM_ROWS / n_new)
    step = student_step(sample, rng, n_threads, model.distribution, n_prior)
    n_steps = 1 if n_new * 10 < n_old else 2 * count_steps(sample)
    run = run_em(step, model.distribution, FINE_TOL / np.sqrt(n_old + n_new), n_steps)
    return replace(model, scale=scale, distribution=run.distribution)


def with_more_neighbors(model: TableModel, kept: Ids, rows: Floats, n_threads: int) -> TableModel:
    """Its pool keeps these positions, and then takes the rows."""
    assert model.pool is not None
    earlier, standard = model.pool.take(kept), model.scale.standardize(rows)
    model = replace(model, pool=None).with_pool_of(standard, n_threads, earlier)
    return model.with_pool_of(standard, n_threads, earlier)
