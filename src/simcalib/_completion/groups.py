"""Completion in groups: the model also sees each column's mean over the other rows of a group."""

from functools import partial

import numpy as np

from .._inputs.fields import Field
from .._inputs.schema import Schema
from .._inputs.table import Table
from .._kernels import Array, Floats, Ids
from .._model.columns.coding import Coding
from .._model.columns.groups import means_of_others
from .._model.columns.moments import Moments
from .bounds import Bounds
from .fitting import Problem
from .method import Settings


def beside_group_means(problem: Problem, groups: Ids, settings: Settings) -> tuple[Problem, Floats]:
    """With those means as more numbers after the table's columns, and a factor for the deviations
    of each of those columns. A category has a mean for each level.

    Within one group, the mean of the others falls exactly as an entry rises. A method that looks at
    neighbours would learn that, so any but "gaussian" gets means that include the row itself.

    Leaving out the gaps beyond a limit would bias the means. So those are filled first, without
    the groups and then with them.
    """
    rows = problem.table.block(slice(None))
    widen, wider = partial(_widened, problem, groups, settings.method == "gaussian"), problem
    if problem.limits is None:
        return widen(rows)
    for _ in range(2):
        filled = wider.fit(settings, warns=False).fill(wider.table, is_fitted_table=True)
        seen = np.where(problem.limits.exist, filled[:, : rows.shape[1]], rows)
        wider, factors = widen(seen)
    return wider, factors


def _widened(
    problem: Problem, groups: Ids, may_leave_out: bool, seen: Floats
) -> tuple[Problem, Floats]:
    """`seen` is the table's codes, as the means take them."""
    table, _, bounds, limits, transforms, _ = problem
    coding = Coding.of(seen, problem.is_categorical)
    # The shares of all the levels would sum to 1, so the commonest is left out.
    levels = (own._replace(shown=own.levels[1:]) for own in coding.categories)
    coding = Coding(coding.numeric, tuple(levels))
    values = np.empty((table.n_rows, table.n_columns + coding.width), table.float_dtype)
    values[:, : table.n_columns] = table.block(slice(None))
    factors = np.ones(table.n_columns)
    for j, column in enumerate(coding.encode(seen).T):
        found = means_of_others(column[:, None], groups, coding.width, may_leave_out)
        values[:, table.n_columns + j], factors[coding.sources[j]] = found

    def padded(cells: Array, blank: float) -> Array:
        return np.pad(cells, ((0, 0), (0, coding.width)), constant_values=blank)

    schema = Schema((*table.fields(), *map(Field, range(coding.width))))
    order = table.order or list(range(table.n_columns))  # so that it reports only those
    table = Table(table.name, values, False, table.columns, table.source, order, schema)
    wider = Problem(
        table,
        Moments.of(table),
        Bounds(*map(padded, bounds, (-np.inf, np.inf, False))),
        limits and limits.map(lambda own: padded(own, np.nan)),
        transforms and (*transforms, *coding.spread_out(transforms, None)),
        coding.width,
    )
    return wider, factors
