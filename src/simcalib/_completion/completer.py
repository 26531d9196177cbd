"""Fits a method to a table, and fills tables in their own units, a block of rows at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from .._inputs.columns import name_columns
from .._inputs.fields import CATEGORY, EMPTY, NUMBER
from .._inputs.limits import check_above, read_limits
from .._inputs.table import Table
from .._inputs.timeline import Timeline
from .._kernels import Array, Floats, Ids, Mask
from .._model.columns.coding import Coding
from .._model.columns.moments import Moments, snapped
from .._model.columns.scale import floors_of
from .._model.columns.transforms import Names, check_transform
from .._model.holdout.error_bars import unbound, warn_of_scarce
from .._model.holdout.sampling import FIT_ROWS, Source
from .._runtime.blocks import row_blocks
from .._runtime.diagnostics import ConvergenceWarning, UndefinedWarning, warn_caller
from .._runtime.progress import progress_bar, ticking
from . import choice
from .below_limits import BelowLimits
from .bounds import Bounds
from .conditional import Conditional, most_fitted
from .in_time import InTime
from .method import CompletionInfo, Method, Settings
from .scaling import ScaledPolynomial, Scaling
from .settings import POLYNOMIAL
from .spectral import MAX_BLOCK_ROWS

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
        detection_limit: Any = None,
        timeline: Timeline | None = None,
    ) -> None:
        counts, self.detection_limits = moments.counts, None
        is_categorical = np.array([field.kind == CATEGORY for field in table.fields()], bool)
        floors = np.where(bounds.has_lows | (bounds.highs < 0), -np.inf, floors_of(moments))
        if detection_limit is not None:
            self.detection_limits = read_detection_limits(detection_limit, table, moments, bounds)
            floors[self.detection_limits < np.inf] = -np.inf
            bounds = bounds._replace(highs=np.minimum(bounds.highs, self.detection_limits))
        limits = np.maximum(bounds.lows, floors), bounds.highs
        lows, highs = np.where(is_categorical, [[-np.inf], [np.inf]], limits)
        names = check_transform(transform, table)
        if any(names or ()) and (
            settings.method in POLYNOMIAL or np.array(names, bool)[is_categorical].any()
        ):
            raise ValueError(
                "transform is for numeric columns, under method 'auto', 'gaussian' or 'local'; "
                "leave it out"
            )
        self._bounds, self._progress = Bounds(lows, highs), settings.progress
        with ticking(False if settings.method in POLYNOMIAL else settings.progress, "fitting"):
            about = Columns(moments, is_categorical, floors, names)
            if timeline is not None:
                self._coding, self._method = _fit_in_time(table, about, timeline, settings)
            elif self.detection_limits is not None:
                self._coding, self._method = _fit_below(
                    table, about, self.detection_limits, settings
                )
            else:
                self._coding, self._method = _fit(table, about, settings)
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
        if len(
            rare := np.flatnonzero(
                is_rare & (self.detection_limits is None or self.detection_limits == np.inf)
            )
        ):
            warn_caller(
                f"X lacks over {1 - LEAST_SHARE:.0%} of {name_columns(rare, table.columns)}, and "
                'every gap there gets a value; if a gap means "does not apply", first replace it '
                'with a value such as 0 or "none"',
                UndefinedWarning,
            )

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
        if self.detection_limits is not None:
            check_above(table, self.detection_limits)
        width = max(self._coding.width, out.shape[1], 32)
        cost = width**2 // 200 if self._method.rank in (None, "full") else width // 4
        with progress_bar(self._progress, self.info.method, table.n_rows) as count_rows:
            for rows in row_blocks(table.n_rows, max(cost, min(width, 2048))):
                out[rows] = given = table.block(rows)
                gappy = np.flatnonzero(np.isnan(given).any(axis=1))
                yield rows.start + gappy, self._coding.encode(given[gappy])
                count_rows(len(given))

    def _put(self, filled: Floats, rows: Ids, out: Array) -> None:
        given, (lows, highs, _) = out[rows], self._bounds.within(out.dtype)
        gaps = np.flatnonzero(np.isnan(given))
        fills = self._coding.decode(filled) if self._coding.categories else filled
        columns = gaps % len(lows)
        given.put(gaps, snapped(fills.take(gaps)).clip(lows[columns], highs[columns]))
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
    table: Table, about: Columns, timeline: Timeline, settings: Settings
) -> tuple[Coding, Method]:
    rows = table.block(slice(None))
    coding = Coding.of(rows, about.is_categorical)
    method = InTime(coding.encode(rows), timeline, settings, **about.coded(coding, table, settings))
    uses_time = coding.sums(method.uses_time[None] * 1.0)[0] > 0
    method.info.uses_time = table.spread(uses_time.tolist(), False)
    return coding, method


def _fit_below(
    table: Table, about: Columns, limits: Floats, settings: Settings
) -> tuple[Coding, Method]:
    """Equal rows and empty ones all count, as many may lie below every limit."""
    order = Source(table.values.shape, table.block).order(about.moments, settings.seed)
    rows = table.block(order[:FIT_ROWS])
    if np.any((Moments.of(rows).spreads == 0) & (about.moments.spreads > 0)):
        rows = table.block(order)
    coding = Coding.of(rows, about.is_categorical)
    names = about.coded(coding, table, settings)["transforms"]
    limits = coding.spread_out(limits, np.inf)
    return coding, BelowLimits(coding.encode(rows), limits, names)


def read_detection_limits(given: Any, table: Table, moments: Moments, bounds: Bounds) -> Floats:
    is_coded = np.array([field.kind not in (NUMBER, EMPTY) for field in table.fields()], bool)
    numbers = (
        replace(table, values=np.where(is_coded, np.nan, table.values)) if is_coded.any() else table
    )
    limits = read_limits(given, numbers, moments.lows)
    for is_bad, cause in (
        (is_coded & (limits < np.inf), "holds categories or dates; pass a dict of the others"),
        (bounds.lows > limits, "has a lower bound above it; lower the bound"),
    ):
        if is_bad.any():
            where = name_columns(np.flatnonzero(is_bad), table.columns)
            raise ValueError(f"there is a detection_limit for {where}, which {cause}")
    return limits


def warn_if_unsettled(info: CompletionInfo) -> None:
    if info.method in POLYNOMIAL and not info.converged:
        warn_caller(
            f"{info.method} had not settled after {info.iterations} steps; "
            "every gap is filled, but a larger max_iter may fill it better",
            ConvergenceWarning,
        )
