"""The options of `complete` for rows in time, and the warning that suggests them."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._inputs.scalars import check_choice
from .._inputs.table import Table
from .._inputs.timeline import Timeline
from .._model.columns.moments import ENOUGH, Moments
from .._model.holdout.sampling import FIT_ROWS
from .._model.time.cycles import CYCLES, CycleNames
from .._runtime.diagnostics import warn_caller

TIME_METHODS = "interpolation", "mean", "without time", "autoregression", "blend"
# Neighbouring rows are far more alike if their squared difference is this share of any two's.
ALIKE = 0.25


class TimeRequest(NamedTuple):
    """The lists have an item for each column, which is None where the data decide."""

    timeline: Timeline
    methods: list[str | None]
    cycles: list[CycleNames | None]

    @classmethod
    def of(cls, timeline: Timeline, table: Table, methods: Any, cycles: Any) -> Self:
        if isinstance(cycles, list | tuple) and all(map(np.isscalar, cycles)):
            cycles = [cycles] * table.given_columns()[1]
        methods = [_method_named(own) for own in table.by_column(methods, "time_methods")]
        cycles = [_cycles_named(own) for own in table.by_column(cycles, "cycles")]
        return cls(timeline, methods, cycles)

    def take(self, columns: Any) -> Self:
        """For those columns, which may repeat."""
        methods, cycles = ([own[j] for j in columns] for own in (self.methods, self.cycles))
        return self._replace(methods=methods, cycles=cycles)


def is_auto(given: Any) -> bool:
    return given is None or (isinstance(given, str) and given == "auto")


def _method_named(given: Any) -> str | None:
    return None if is_auto(given) else check_choice(given, "time_methods", TIME_METHODS)


def _cycles_named(given: Any) -> CycleNames | None:
    if is_auto(given):
        return None
    names = given if isinstance(given, list | tuple) else [given]
    return tuple(check_choice(name, "cycles", CYCLES) for name in names)


def warn_of_time(table: Table) -> None:
    """If it has a date index, and its neighbouring rows are far more alike than others."""
    dtype = getattr(table.row_labels, "dtype", np.dtype(object))
    if dtype.kind not in "mM" and not dtype.name.startswith("period"):
        return
    rows = table.block(np.argsort(table.row_labels, kind="stable")[:FIT_ROWS])
    squares = np.diff(Moments.of(rows).standardize(rows), axis=0) ** 2 / 2
    is_known = np.sum(~np.isnan(squares), axis=0) >= ENOUGH
    is_known &= np.isnan(rows).any(axis=0) & (np.nansum(squares, axis=0) > 0)
    if is_known.any() and np.median(np.nanmean(squares[:, is_known], axis=0)) < ALIKE:
        warn_caller(
            "X has a date index, and its neighbouring rows are far more alike than others; pass "
            "time=True to fill the gaps from those too, or time=False to leave the order out"
        )
