"""Completion in time: by an autoregression, except in the columns that it does not help."""

from typing import Any

import numpy as np

from .._inputs.table import Table
from .._inputs.timeline import Timeline, has_time_index
from .._kernels import Floats, Ids, Mask
from .._model.columns.moments import ENOUGH, Moments
from .._model.columns.transforms import Names, Transforms, are_skewed
from .._model.holdout.choice import wins
from .._model.holdout.error_bars import widening
from .._model.holdout.sampling import FIT_ROWS, Source
from .._model.time.autoregression import (
    MOST_COLUMNS,
    MOST_ENTRIES,
    N_LAGS,
    N_STEPS,
    count_entries,
    fit_autoregression,
)
from .._runtime.diagnostics import warn_caller
from .conditional import Conditional, most_fitted
from .method import CompletionInfo, Method, Settings, Steps
from .scaling import Scaling

# So many of the observed entries are hidden, in runs like the table's own outages.
HIDDEN_SHARE, LONGEST_SHARE = 0.05, 0.01
# Neighbouring rows are far more alike if their squared difference is this share of any two's.
ALIKE = 0.25


class InTime(Method):
    """It fills only the table that it was fitted on."""

    def __init__(
        self, table: Floats, timeline: Timeline, settings: Settings, **columns: Any
    ) -> None:
        """The keywords are those of a `Request`."""
        rng = np.random.default_rng([settings.seed, 6])
        grid = np.full((len(timeline.ages), table.shape[1]), np.nan)
        grid[timeline.slots] = table
        _check_size(grid[:, Moments.of(table).spreads > 0])
        warp = _transforms_of(table, columns["transforms"])
        hidden = _outages(np.isnan(grid), columns["fields"], rng)
        means, deviations = _fills(grid, hidden, warp, np.minimum(timeline.ages, N_LAGS), rng)
        n_runs = np.sum(np.diff(hidden, axis=0, prepend=False) & hidden, axis=0)
        means, deviations = means[:, timeline.slots], deviations[:, timeline.slots]
        hidden = hidden[timeline.slots]
        self.filled = np.maximum(means[1], columns["floors"])
        self.spreads = deviations[1] * _widening(means[0] - table, deviations[0], hidden, n_runs)

        trial = np.where(hidden, np.nan, table)
        plain = _without_time(trial, settings, columns)
        self.scarce, self.transforms, self.rank = plain.scarce, warp.names, "full"
        self.uses_time = ~_wins_without_time(plain, trial, table, means[0], hidden)
        is_plain = np.isnan(table) & ~self.uses_time & ~np.isnan(table).all(axis=1, keepdims=True)
        rows = is_plain.any(axis=1)
        plain = _without_time(table, settings, columns) if rows.any() else plain
        for ours, theirs in zip(
            (self.filled, self.spreads), plain.deviations(table[rows]), strict=True
        ):
            ours[is_plain] = theirs[is_plain[rows]]
        self.info = CompletionInfo.of("autoregression", Steps(np.empty(0), N_STEPS, True))
        self.info.time_step = timeline.step

    def fill(self, table: Floats) -> Floats:
        raise NotImplementedError("other rows have no place in its series")


def _without_time(table: Floats, settings: Settings, columns: dict[str, Any]) -> Conditional:
    source, found = Source(table.shape, table.__getitem__), Moments.of(table)
    order = source.order(found, settings.seed)
    rows = source.draw(order, found.counts > 0, most_fitted(table.shape[1]))[1]
    return Conditional(rows, settings, **columns)


def _check_size(grid: Floats) -> None:
    if grid.shape[1] > MOST_COLUMNS or count_entries(np.isnan(grid)) > MOST_ENTRIES:
        raise ValueError(
            f"`time` takes at most {MOST_COLUMNS} columns, counting each level of a category, and "
            f"{MOST_ENTRIES:,} pairs of gaps within {N_LAGS + 1} rows of each other; fill fewer "
            "columns or rows at a time"
        )


def _transforms_of(table: Floats, names: Names | None) -> Transforms:
    """By default, the root of each column that is skewed."""
    if names is None:
        names = tuple("sqrt" if own else None for own in are_skewed(table))
    return Transforms.of(table, names)


def _outages(gaps: Mask, fields: Any, rng: np.random.Generator) -> Mask:
    """Observed entries to hide. The runs have the lengths of the table's own."""
    n, d = gaps.shape
    fields = np.arange(d) if fields is None else fields
    edges = np.flatnonzero(np.diff(gaps.T, prepend=False, append=False))
    lengths = np.r_[np.diff(edges)[::2], 1].clip(max=max(1, int(LONGEST_SHARE * n)))
    hidden = np.zeros((n, fields[-1] + 1), bool)
    count = int(HIDDEN_SHARE * hidden.size / lengths.mean())
    for length, start, field in zip(
        rng.choice(lengths, count),
        rng.integers(n, size=count),
        rng.integers(fields[-1] + 1, size=count),
        strict=True,
    ):
        hidden[start : start + length, field] = True
    hidden = hidden[:, fields] & ~gaps
    return np.asarray(hidden & (3 * hidden.sum(axis=0) <= np.sum(~gaps, axis=0)))


def _fills(
    grid: Floats, hidden: Mask, warp: Transforms, orders: Any, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The means and the deviations: first without the hidden entries, and then with them."""
    scaling = Scaling(transformed := warp.apply(grid))
    standard = scaling.standardize(transformed)
    trial = np.where(hidden[:, scaling.varies], np.nan, standard)
    found = [(standard, standard)] * 2
    if standard.shape[1]:
        model = fit_autoregression(trial, orders, rng)
        found = [model.condition(own) for own in (trial, standard)]
    both = [
        warp.undo(scaling.restore(means), scaling.restore_deviations(variances**0.5))
        for means, variances in found
    ]
    means, deviations = np.swapaxes(both, 0, 1)
    return means, deviations


def _widening(errors: Floats, deviations: Floats, hidden: Mask, n_runs: Ids) -> Floats:
    """Each column's factor for its deviations, beside that of all. A run counts as one trial."""
    counts = hidden & (deviations > 0)
    ratios = np.divide(np.abs(errors), deviations, out=np.zeros(errors.shape), where=counts)
    usual = widening(ratios[counts], max(1, n_runs.sum()))
    each = zip(ratios.T, counts.T, n_runs.clip(1), strict=True)
    return np.array([widening(own[seen], count, usual) for own, seen, count in each])


def _wins_without_time(
    plain: Conditional, trial: Floats, truth: Floats, in_time: Floats, hidden: Mask
) -> Mask:
    rows = hidden.any(axis=1) & ~np.isnan(trial).all(axis=1)
    errors = (np.abs(fills - truth[rows]).T for fills in (plain.fill(trial[rows]), in_time[rows]))
    each = zip(*errors, hidden[rows].T, strict=True)
    return np.array([wins(a[seen], b[seen]) for a, b, seen in each])


def warn_of_time(table: Table) -> None:
    """If it has a date index, and its neighbouring rows are far more alike than others."""
    if not has_time_index(table):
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
