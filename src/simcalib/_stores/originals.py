"""A store's rows as they were given, to within its rounding: with their gaps, in their units."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._inputs.table import Table, read_table
from .._kernels import Array, Floats, Ids, Mask
from .._metrics.base import Metric
from .._runtime.bits import unpack
from .._runtime.blocks import row_blocks
from .base import Store


def scaled_rows(store: Store, slots: Ids) -> tuple[Floats, Mask]:
    """Before they were normalised, and where their gaps are, whether filled or not."""
    rows, notes = store.take(slots), store.notes_of(slots, "gaps", "norms")
    gaps = np.isnan(rows) | store.is_empty(slots)[:, None]
    if "gaps" in notes:
        gaps |= unpack(notes["gaps"], store.shape[1])
    if "norms" in notes:
        factors, origins = np.hsplit(notes["norms"], 2)
        rows = rows / np.where(factors > 0, factors, np.inf) + origins
    return rows, gaps


def observed_rows(store: Store, slots: Ids) -> Floats:
    """Scaled, with NaN for the gaps."""
    rows, gaps = scaled_rows(store, slots)
    np.putmask(rows, gaps, np.nan)
    return rows


def given_rows(store: Store, metric: Metric, slots: Ids, keeps_fills: bool = False) -> Floats:
    """In the user's units. An entry within rounding of a short decimal is taken to be that."""
    scaled, gaps = scaled_rows(store, slots)
    rows = metric.restore_units(scaled)
    sizes = np.abs(scaled)
    if metric.normalizes:
        sizes += np.fmax.reduce(sizes, axis=1, keepdims=True, initial=0)
    errors = np.abs(metric.restore_units(sizes, True)) * (2 * np.finfo(store.dtype).eps)
    errors += np.abs(rows) * np.finfo(float).eps + np.finfo(float).tiny
    with np.errstate(over="ignore", invalid="ignore"):
        places = np.floor(-np.log10(4 * errors))
        powers = 10.0 ** np.abs(places)
        short = np.where(
            places > 0, np.rint(rows * powers) / powers, np.rint(rows / powers) * powers
        )
        rows = np.where((np.abs(short - rows) <= errors) & ~gaps, short + 0, rows)
    is_unknown = store.is_empty(slots)[:, None] | (
        metric.restore_units(gaps.astype(np.float64), True) == 0
    )
    return np.where(gaps & (is_unknown | (not keeps_fills)), np.nan, rows)


def original_table(store: Store, metric: Metric, slots: Ids) -> Table:
    if store.is_dense:
        stand_in = np.broadcast_to(0.0, (len(slots), store.shape[1]))
        source: dict[str, Any] = {"store": store, "metric": metric, "slots": slots}
        return StoredTable("the index", stand_in, False, least_eps=store.eps, **source)
    matrix = store.vectors(slots, metric)[:, : store.shape[1]].astype(np.float64)
    if metric.columns is not None:
        matrix.data /= metric.columns[1, matrix.indices]
    return replace(read_table(matrix, "the index"), least_eps=store.eps)


@dataclass(kw_only=True, eq=False, repr=False)
class StoredTable(Table):
    """Normalising rounds a column's equal entries apart, and scaling a column that is constant, or
    mostly so, would blow that up. So those within rounding of its median are made equal again."""

    store: Store
    metric: Metric
    slots: Ids
    medians: Floats = field(init=False)
    median_errors: Floats = field(init=False)

    def __post_init__(self) -> None:
        n, d = self.values.shape
        self.medians, self.median_errors = np.full((2, d), np.nan)
        for rows in row_blocks(n, d):
            if len(pending := np.flatnonzero(np.isnan(self.medians))) == 0:
                break
            scaled, errors = (each[:, pending] for each in self._with_errors(rows))
            columns, counts = np.arange(len(pending)), np.sum(~np.isnan(scaled), axis=0)
            middle = np.argsort(scaled, axis=0)[np.maximum(counts - 1, 0) // 2, columns], columns
            self.medians[pending], self.median_errors[pending] = scaled[middle], errors[middle]

    def block(self, rows: slice | Ids) -> Floats:
        scaled, errors = self._with_errors(rows)
        is_median = np.abs(scaled - self.medians) <= errors + self.median_errors
        return self.metric.restore_units(np.where(is_median, self.medians, scaled))

    def keys(self, rows: slice, keys_of: Callable[[Floats], Array]) -> Array:
        """Those of the rows as they were given, which rounding has not touched."""
        slots = self.slots[rows]
        return self.store.notes_of(slots, "keys").get("keys", np.zeros(len(slots), np.uint64))

    def _with_errors(self, rows: slice | Ids) -> tuple[Floats, Floats]:
        slots = self.slots[rows]
        scaled, norms = observed_rows(self.store, slots), self.store.notes_of(slots).get("norms")
        if norms is None:
            return scaled, np.broadcast_to(0.0, scaled.shape)
        rounding = float(np.finfo(self.store.dtype).eps) + 4 * np.finfo(float).eps
        return scaled, rounding * (np.abs(scaled) + np.abs(norms[:, 1:]))
