"""Fits a method to a table, and fills tables in their own units, a block of rows at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from .._inputs.columns import name_columns
from .._inputs.fields import CATEGORY
from .._inputs.limits import Limits, check_entries
from .._inputs.table import Table
from .._kernels import Array, Floats, Ids, Mask
from .._model.columns.coding import Coding
from .._model.columns.moments import Moments, snapped
from .._model.columns.transforms import Names, check_transform
from .._model.holdout.error_bars import unbound, warn_of_scarce
from .._model.holdout.sampling import FIT_ROWS, Source
from .._runtime.blocks import row_blocks
from .._runtime.diagnostics import ConvergenceWarning, UndefinedWarning, warn_caller
from .._runtime.progress import progress_bar, ticking
from . import choice
from .beyond_limits import BeyondLimits
from .bounds import Bounds, with_floors, within
from .conditional import Conditional, most_fitted
from .in_time import InTime
from .method import CompletionInfo, Method, Settings
from .scaling import ScaledPolynomial, Scaling
from .settings import POLYNOMIAL
from .spectral import MAX_BLOCK_ROWS
from .time_request import TimeRequest

# A column that fewer rows have is often one that does not apply to the others.
LEAST_SHARE = 0.1


class Columns(NamedTuple):
    """What is known of the table's before fitting."""

    moments: Moments
    is_categorical: Mask
    floors: Floats
    transforms: Names | None

    def coded(self, coding: Coding, table: Table, settings: Settings) -> dict[str, Any]:
        """As keywords of a `Request`."""
        return {
            "floors": coding.spread_out(self.floors, -np.inf),
            "transforms": self.transforms and tuple(coding.spread_out(self.transforms, None)),
            "fields": coding.fields(),
            "rank": settings.rank,
            "dtype": table.float_dtype,
        }


class Completer:
    """An empty column is filled with NaN."""

    def __init__(
        self,
        table: Table,
        moments: Moments,
        bounds: Bounds,
        settings: Settings,
        transform: Any = "auto",
        limits: Limits | None = None,
        in_time: TimeRequest | None = None,
    ) -> None:
        counts, self._limits = moments.counts, limits
        is_categorical = np.array([field.kind == CATEGORY for field in table.fields()], bool)
        lows, floors = with_floors(bounds, table, moments, limits)
        lows = np.where(is_categorical, -np.inf, lows)
        highs = np.where(is_categorical, np.inf, bounds.highs)
        names = check_transform(transform, table)
        if any(names or ()) and (
            settings.method in POLYNOMIAL or np.array(names, bool)[is_categorical].any()
        ):
            raise ValueError(
                "transform is for numeric columns, under method 'auto', 'gaussian' or 'local'; "
                "leave it out"
            )
        self._bounds, self._progress = (lows, highs), settings.progress
        with ticking(False if settings.method in POLYNOMIAL else settings.progress, "fitting"):
            about = Columns(moments, is_categorical, floors, names)
            if in_time is not None:
                fit = _fit_in_time(table, about, in_time, settings)
            elif limits is not None:
                is_positive = np.all(lows >= 0, axis=0) & ~np.any(limits.lower <= 0, axis=0)
                fit = _fit_beyond(table, about, limits, is_positive, settings)
            else:
                fit = _fit(table, about, settings)
        self._coding, self._method = fit
        self._seed = settings.seed
        self.info = self._method.info
        names = self._coding.gathered(self._method.transforms or ())
        self.info.transforms = table.spread(names, None)
        self.info.rank = self._method.rank
        warn_if_unsettled(self.info)
        texts = [c.column for c in self._coding.categories if c.coverage < 0.5]
        if len(gappy := np.intersect1d(texts, np.flatnonzero(counts < table.n_rows))):
            warn_caller(
                f"most values in {name_columns(gappy.astype(int), table.columns)} are not among "
                "the commonest, which are all that a gap can get; leave out a column of names or "
                "free text",
                UndefinedWarning,
            )
        is_rare = (counts > 0) & (counts < LEAST_SHARE * table.n_rows)
        if len(rare := np.flatnonzero(is_rare & (limits is None or ~limits.exist.any(axis=0)))):
            warn_caller(
                f"X lacks over {1 - LEAST_SHARE:.0%} of {name_columns(rare, table.columns)}, and "
                'every gap there gets a value; if a gap means "does not apply", first replace it '
                'with a value such as 0 or "none"',
                UndefinedWarning,
            )

    def check_later(self, table: Table) -> None:
        """Refuses entries that the fitted table could not have had. Reading it checked its own."""
        table.reject_infinity()
        if self._limits is not None:
            check_entries(table, self._limits)

    def fill(self, table: Table, is_fitted_table: bool = False) -> Array:
        together = self._method.filled if is_fitted_table else None
        out = np.empty(table.values.shape, table.float_dtype)
        for rows, coded in self._gappy_blocks(table, out):
            filled = self._method.fill(coded) if together is None else together[rows]
            self._put(filled, rows, out)
        return out

    def fill_with_deviations(self, table: Table, warns: bool = True) -> tuple[Array, Array]:
        out = np.empty(table.values.shape, table.float_dtype)
        deviations, has_gaps = np.zeros_like(out), np.zeros(out.shape[1], bool)
        for rows, coded in self._gappy_blocks(table, out):
            if self._method.filled is None or self._method.spreads is None:
                filled, spreads = self._method.deviations(coded)
            else:
                filled, spreads = self._method.filled[rows], self._method.spreads[rows]
            has_gaps |= np.isnan(out[rows]).any(axis=0)
            spreads = self._coding.numbers(spreads).clip(0, np.finfo(out.dtype).max)
            deviations[rows] = np.where(np.isnan(out[rows]), spreads, 0)
            self._put(filled, rows, out)
        is_scarce = self._coding.numbers(self._method.scarce[None].astype(float))[0] == 1
        warn_of_scarce(is_scarce & has_gaps & warns, table.columns)
        if warns and is_scarce.any():
            unbound(deviations, np.isnan(table.block(slice(None))) & is_scarce)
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
        width = max(self._coding.width, out.shape[1], 32)
        cost = width**2 // 200 if self._method.rank in (None, "full") else width // 4
        with progress_bar(self._progress, self.info.method, table.n_rows) as count_rows:
            for rows in row_blocks(table.n_rows, max(cost, min(width, 2048))):
                out[rows] = given = table.block(rows)
                gappy = np.flatnonzero(np.isnan(given).any(axis=1))
                yield rows.start + gappy, self._coding.encode(given[gappy])
                count_rows(len(given))

    def _put(self, filled: Floats, rows: Ids, out: Array) -> None:
        given = out[rows]
        gaps = np.flatnonzero(np.isnan(given))
        filled = self._coding.decode(filled) if self._coding.categories else filled
        lows, highs = (own[rows] if len(own) > 1 else own for own in self._bounds)
        bounds = within(lows, highs, out.dtype)
        fills = snapped(filled.take(gaps)).clip(*(own.take(gaps % own.size) for own in bounds))
        if self._limits is not None:
            limits = self._limits.of_rows(rows).at(np.isnan(given))
            fills = fills.clip(*within(*limits.sides(fills), out.dtype))
        given.put(gaps, fills)
        out[rows] = given


def _fit(table: Table, about: Columns, settings: Settings) -> tuple[Coding, Method]:
    """Whatever "auto" chooses gets the random numbers that it would have got by name."""
    moments, is_categorical, _, transforms = about
    source = Source(table.values.shape, table.block)
    order = source.order(moments, settings.seed)
    if settings.method in POLYNOMIAL:
        rows = table.block(slice(None))
        coding = Coding.of(rows, is_categorical)
        return coding, ScaledPolynomial(coding.encode(rows), order, coding.is_indicator, settings)
    _, rows = source.draw(order, moments.counts > 0, most_fitted(len(is_categorical)))
    coding = Coding.of(rows, is_categorical)
    rows = coding.encode(rows)
    method = Conditional(rows, settings, **about.coded(coding, table, settings))
    is_open = settings.method == "auto" and not (settings.needs_spread or any(transforms or ()))
    is_curved = method.saving >= choice.CURVED_SAVING and table.n_rows <= MAX_BLOCK_ROWS
    if is_open and is_curved and settings.rank is None:
        standard = Scaling(rows, coding.is_indicator).standardize(rows)
        if choice.challenger_wins(standard, settings):
            return _fit(table, about, replace(settings, method=choice.CHALLENGER))
    return coding, method


def _fit_in_time(
    table: Table, about: Columns, request: TimeRequest, settings: Settings
) -> tuple[Coding, Method]:
    rows = table.block(slice(None))
    coding = Coding.of(rows, about.is_categorical)
    request, columns = request.take(coding.sources), about.coded(coding, table, settings)
    method = InTime(coding.encode(rows), request, settings, **columns)
    info, coded = method.info, dict(zip(coding.sources.tolist(), range(coding.width), strict=True))
    places = table.spread(list(map(coded.get, range(table.n_columns))), None)
    info.time_methods = tuple(None if at is None else method.methods[at] for at in places)
    info.cycles = tuple(() if at is None else method.cycles[at] for at in places)
    info.uses_time = tuple(own not in (None, "without time") for own in info.time_methods)
    return coding, method


def _fit_beyond(
    table: Table, about: Columns, limits: Limits, is_positive: Mask, settings: Settings
) -> tuple[Coding, Method]:
    """Equal rows and empty ones all count, as many may lie below every limit."""
    order = Source(table.values.shape, table.block).order(about.moments, settings.seed)
    rows = table.block(fitted := order[:FIT_ROWS])
    if np.any((Moments.of(rows).spreads == 0) & (about.moments.spreads > 0)):
        rows = table.block(fitted := order)
    coding = Coding.of(rows, about.is_categorical)
    names = about.coded(coding, table, settings)["transforms"]
    limits, is_positive = limits.of_columns(coding.sources), coding.spread_out(is_positive, False)
    method = BeyondLimits(coding.encode(rows), limits.of_rows(fitted), names, is_positive)
    if limits.are_by_cell:
        method.filled, method.spreads = both = np.empty((2, table.n_rows, coding.width))
        for own in row_blocks(table.n_rows, coding.width):
            both[:, own] = method.fill_beyond(coding.encode(table.block(own)), limits.of_rows(own))
    return coding, method


def warn_if_unsettled(info: CompletionInfo) -> None:
    if info.method in POLYNOMIAL and not info.converged:
        warn_caller(
            f"{info.method} had not settled after {info.iterations} steps; "
            "every gap is filled, but a larger max_iter may fill it better",
            ConvergenceWarning,
        )
