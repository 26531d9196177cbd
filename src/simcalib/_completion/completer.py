"""Fits a method to a table, and fills tables in their own units, a block of rows at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from .._inputs.categories import Categories
from .._inputs.columns import name_columns
from .._inputs.table import Table
from .._kernels import Array, Floats, Ids, Mask
from .._model.coding import MOST_LEVELS, Coding
from .._model.columns import Moments
from .._model.pool import pool_size
from .._model.sampling import Source
from .._model.table_fitting import EM_ROWS
from .._runtime.blocks import row_blocks
from .._runtime.diagnostics import ConvergenceWarning, UndefinedWarning, warn_caller
from .._runtime.progress import progress_bar
from . import choice
from .bounds import Bounds
from .conditional import Conditional
from .method import CompletionInfo, Method, Settings
from .scaling import ScaledPolynomial, Scaling
from .settings import POLYNOMIAL


class Completer:
    """An empty column is filled with NaN."""

    def __init__(
        self,
        table: Table,
        moments: Moments,
        categories: Categories,
        bounds: Bounds,
        settings: Settings,
    ) -> None:
        counts = moments.counts
        is_categorical = np.isin(np.arange(len(counts)), categories.positions)
        lows, highs = np.where(is_categorical, [[-np.inf], [np.inf]], bounds)
        self._bounds, self._progress = Bounds(lows, highs), settings.progress
        self._coding, self._method = _fit(table, moments, is_categorical, settings)
        self._seed = settings.seed
        self.info = self._method.info
        warn_if_unsettled(self.info)
        names = [c.column for c in self._coding.categories if c.coverage < 0.5]
        if len(gappy := np.intersect1d(names, np.flatnonzero(counts < table.n_rows))):
            warn_caller(
                f"most values in {name_columns(gappy.astype(int), table.columns)} are not among "
                f"the {MOST_LEVELS} commonest, which are all that a gap can get; leave out a "
                "column of names or free text",
                UndefinedWarning,
            )

    def fill(self, table: Table, is_fitted_table: bool = False) -> Array:
        together = self._method.filled if is_fitted_table else None
        out = np.empty(table.values.shape, table.float_dtype)
        for rows, coded in self._gappy_blocks(table, out):
            filled = self._method.fill(coded) if together is None else together[rows]
            self._put(filled, rows, out)
        return out

    def fill_with_deviations(self, table: Table) -> tuple[Array, Array]:
        out = np.empty(table.values.shape, table.float_dtype)
        deviations = np.zeros_like(out)
        for rows, coded in self._gappy_blocks(table, out):
            filled, spreads = self._method.deviations(coded)
            spreads = self._coding.numbers(spreads).clip(0, np.finfo(out.dtype).max)
            deviations[rows] = np.where(np.isnan(out[rows]), spreads, 0)
            self._put(filled, rows, out)
        return out, deviations

    def draw(self, table: Table) -> Array:
        """A row's seed comes from its entries, and from how many equal rows came before it."""
        out = np.empty(table.values.shape, table.float_dtype)
        seen: Counter[bytes] = Counter()

        def seed_of(row: Floats) -> int:
            digest = blake2b(row.tobytes(), digest_size=8).digest()
            seen[digest] += 1
            return (self._seed << 64 | seen[digest]) << 64 | int.from_bytes(digest)

        for rows, coded in self._gappy_blocks(table, out):
            seeds = [seed_of(row) for row in np.nan_to_num(coded, nan=np.inf) + 0]
            self._put(self._method.draw(coded, seeds), rows, out)
        return out

    def _gappy_blocks(self, table: Table, out: Array) -> Iterator[tuple[Ids, Floats]]:
        """Copies the table to `out`, and gives the rows that have gaps, coded."""
        blocks = list(row_blocks(table.n_rows, max(self._coding.width, out.shape[1], 32)))
        progress = self._progress if len(blocks) > 1 or self._progress else False
        with progress_bar(progress, self.info.method, table.n_rows) as count_rows:
            for rows in blocks:
                out[rows] = given = table.block(rows)
                gappy = np.flatnonzero(np.isnan(given).any(axis=1))
                yield rows.start + gappy, self._coding.encode(given[gappy])
                count_rows(len(given))

    def _put(self, filled: Floats, rows: Ids, out: Array) -> None:
        given, fills = out[rows], self._coding.decode(filled)
        out[rows] = np.where(np.isnan(given), fills.clip(*self._bounds.within(out.dtype)), given)


def _fit(
    table: Table, moments: Moments, is_categorical: Mask, settings: Settings
) -> tuple[Coding, Method]:
    """Whatever "auto" chooses gets the random numbers that it would have got by name."""
    if settings.method in POLYNOMIAL:
        rows = table.block(slice(None))
        coding = Coding(rows, is_categorical)
        return coding, ScaledPolynomial(coding.encode(rows), coding.is_indicator, settings)
    most = max(EM_ROWS, pool_size(max(1, len(is_categorical))))
    _, rows = Source(table.values.shape, table.block).draw(moments.counts > 0, most, settings.seed)
    coding = Coding(rows, is_categorical)
    rows = coding.encode(rows)
    shape = table.n_rows, coding.width
    if settings.method == "auto" and len(rows) and choice.is_worth_trying(shape, settings):
        standard = Scaling(rows, coding.is_indicator).standardize(rows)
        spare = replace(settings, rng=np.random.default_rng([settings.seed, 2]))
        if choice.challenger_wins(standard, spare):
            return _fit(table, moments, is_categorical, replace(settings, method=choice.CHALLENGER))
    return coding, Conditional(rows, settings, coding.units(moments.deviations))


def warn_if_unsettled(info: CompletionInfo) -> None:
    if info.method in POLYNOMIAL and not info.converged:
        warn_caller(
            f"{info.method} had not settled after {info.iterations} steps; "
            "every gap is filled, but a larger max_iter may fill it better",
            ConvergenceWarning,
        )
