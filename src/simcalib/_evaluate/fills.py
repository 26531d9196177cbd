"""`evaluate_fills`: how well each column of a table can be filled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._completion.draws import Drawing, seeds_from
from .._completion.job import Job
from .._inputs.fields import DATE, DAY, TIME_TYPES
from .._inputs.scalars import check_threads
from .._inputs.table import Table
from .._kernels import Floats, Ids, Mask
from .._model.columns.moments import FEW, Moments
from .._model.holdout.copies import record_numbers
from .._model.holdout.error_bars import REACH
from .._model.holdout.sampling import FIT_ROWS
from .._model.holdout.split import HIDDEN_SHARE, N_FOLDS, HoldOut
from .._model.time.outages import Outages
from .._runtime.progress import progress_bar
from .._runtime.threads import limited_blas, limited_threads
from .fill_report import MOST_PANELS, FillEvaluation, FillScore, Sample
from .gap_causes import causes_of, strata_of

# In each round, a column loses at least so many entries, if that is under a tenth of them.
LEAST_HIDDEN = 50


def evaluate_fills(
    X: ArrayLike,
    method: str = "auto",
    *,
    bounds: Any = None,
    categorical: Any = None,
    ignore: Any = None,
    transform: Any = "auto",
    rank: int | str | None = None,
    detection_limit: Any = None,
    upper_limit: Any = None,
    time: Any = None,
    by: Any = None,
    time_methods: Any = "auto",
    cycles: Any = "auto",
    kernel: str | None = None,
    degree: int | None = None,
    width: float | None = None,
    max_iter: int | None = None,
    n_threads: int | None = None,
    random_state: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> FillEvaluation:
    """Measure how well `complete` fills each column of your table, and what its gaps follow.

    It hides observed entries as the table lacks them, and fills those, in five rounds. A row loses
    the entries that another row lacks; with `time`, a series loses copies of its outages. Rows
    count as much as the real gaps lie in rows like them. A value beyond a limit is never observed,
    so the figures are not about those.

    Parameters
    ----------
    X, and all the others
        As for `complete`.

    Returns
    -------
    FillEvaluation
        Print it, or call its ``to_frame()`` or ``plot()``.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> age = rng.uniform(0, 80, 1000)
    >>> pay = np.where(age > 18, rng.normal(age, 5), np.nan)
    >>> evaluate_fills({"age": age, "pay": pay}).decided
    {'pay': 'age'}
    """
    n_threads = check_threads(n_threads)
    job = Job.of(
        X,
        (method, kernel, degree, width, max_iter, random_state, False, None, rank),
        bounds=bounds,
        categorical=categorical,
        ignore=ignore,
        limits=(detection_limit, upper_limit),
        by=by,
        transform=transform,
        timing=(time, time_methods, cycles),
    )
    table, moments, *_ = problem = job.problem
    problem.refuse_empty()
    job = job._replace(settings=replace(job.settings, measures_errors=True))
    rows, rng = table.block(slice(None)), np.random.default_rng([job.settings.seed, 1])
    with limited_threads(n_threads), progress_bar(progress, "evaluating", N_FOLDS) as count_round:
        rounds = []
        for hidden in _masks(rows, job, rng):
            rounds.append(_round(job, rows, hidden))
            count_round()
        samples = _samples(job, rows)
    is_categorical, labels = problem.is_categorical, [own.label for own in table.fields()]
    follows, is_decided = causes_of(rows[rng.permutation(len(rows))[:FIT_ROWS]], is_categorical)
    scores = []
    for j, (k, field) in enumerate(zip(follows.tolist(), table.fields(), strict=True)):
        strata = strata_of(rows[:, k], is_categorical[k]) if k >= 0 else np.zeros(len(rows), int)
        trial = Trial(*map(np.concatenate, zip(*(own[j] for own, _ in rounds), strict=True)))
        figures = _figures(rows[:, j], trial, strata, is_categorical[j])
        missing = float(1 - moments.counts[j] / len(rows))
        scores.append(FillScore(field.label, missing, *figures, labels[k] if k >= 0 else None))
    decided = {labels[j]: labels[follows[j]] for j in np.flatnonzero(is_decided)}
    methods = [name for _, name in rounds]
    return FillEvaluation(tuple(scores), decided, max(methods, key=methods.count), samples)


class Trial(NamedTuple):
    """The hidden entries of one column."""

    rows: Ids
    fills: Floats
    deviations: Floats
    plain: Floats  # the mean or the commonest level of the entries that were left


def _masks(rows: Floats, job: Job, rng: np.random.Generator) -> Iterator[Mask]:
    """The entries (n, d) that each round hides.

    A row that has gaps of its own is then gappier than the table's rows are. So the fuller rows
    take the masks, and the others only lose entries of the columns that would have too few.
    """
    gaps, n = np.isnan(rows), len(rows)
    counts, n_observed = gaps.sum(axis=1), np.sum(~gaps, axis=0)
    lenders = np.flatnonzero((counts > 0) & (counts < rows.shape[1]))
    is_fuller = counts <= np.median(counts)
    order = job.in_time.timeline.order if job.in_time else None
    outages = None if order is None else Outages.of(gaps[order], rows.size)
    # Copies of a record lose the same entries, or each would give the other's away.
    _, firsts, records = np.unique(record_numbers(rows), return_index=True, return_inverse=True)
    for _ in range(N_FOLDS):
        mask = np.zeros(rows.shape, bool)
        if outages:
            mask[order] = outages.copies(rng) > 0
        elif len(lenders):
            is_picked = is_fuller & (rng.random(n) < n / N_FOLDS / is_fuller.sum())
            mask[is_picked] = gaps[rng.choice(lenders, is_picked.sum())]
        wanted = np.minimum(LEAST_HIDDEN, HIDDEN_SHARE * n_observed) - np.sum(mask & ~gaps, axis=0)
        is_free = ~gaps & (~mask if outages else ~mask.any(axis=1, keepdims=True))
        mask |= is_free & (rng.random(rows.shape) < wanted / is_free.sum(axis=0).clip(1))
        if not (outages or job.groups is not None or rows.shape[1] == 1):
            holdout, mask = HoldOut.of(rows, mask, firsts[records]), np.zeros_like(mask)
            mask[holdout.rows] = holdout.hidden
        yield mask & ~gaps & (np.sum(~mask & ~gaps, axis=0) > 0)


def _round(job: Job, rows: Floats, hidden: Mask) -> tuple[list[Trial], str]:
    """A trial for each column, and the method that filled."""
    table, _, _, limits, *_ = problem = job.problem
    blind = np.where(hidden, np.nan, rows).astype(table.float_dtype, copy=False)
    table = Table(table.name, blind, False, table.columns, table.source, table.order, table.schema)
    limits = limits and limits.without(hidden)
    problem = problem._replace(table=table, moments=Moments.of(table), limits=limits)
    filled, std, info = job._replace(problem=problem).fill(wants_std=True, warns=False)
    trials, plain, is_categorical = [], problem.moments.means, problem.is_categorical
    for j, field in enumerate(table.fields()):
        own = np.flatnonzero(hidden[:, j])
        if is_categorical[j]:
            plain[j] = np.bincount(blind[~np.isnan(blind[:, j]), j].astype(int)).argmax()
        deviations = np.full(len(own), np.nan) if std is None or field.levels else std[own, j]
        trials.append(Trial(own, field.rounded(filled[own, j]), deviations, plain[[j] * len(own)]))
    return trials, info.method


def _figures(
    column: Floats, trial: Trial, strata: Ids, is_categorical: bool
) -> tuple[float, float, float]:
    """The error, the bias and the coverage. Each of the `strata` (n,) of the rows counts by its
    real gaps, but less if only a few of its entries were hidden."""
    if not len(trial.rows):
        return np.nan, np.nan, np.nan
    truths, own = column[trial.rows], strata[trial.rows]
    shares = np.bincount(strata, np.isnan(column) + 1 / len(column))
    mean = partial(np.average, weights=shares[own] / (np.bincount(own)[own] + FEW))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if is_categorical:
            return float(mean(trial.fills != truths) / mean(trial.plain != truths)), np.nan, np.nan
        moments = Moments.of(column[:, None])
        both = moments.in_range(np.array([trial.fills, trial.plain])) - moments.in_range(truths)
        errors, plain = both / moments.spreads
        covers = np.abs(trial.fills - truths) <= REACH * trial.deviations
        coverage = np.nan if np.isnan(trial.deviations).any() else mean(covers)
        error = np.sqrt(mean(errors**2) / mean(plain**2))
        return float(error), float(mean(errors)), float(coverage)


def _samples(job: Job, rows: Floats) -> tuple[Sample, ...]:
    """The observed and the drawn values of the columns with the most gaps. Donors know no time."""
    gaps, fields = np.isnan(rows), job.problem.table.fields()
    counts = gaps.sum(axis=0) % len(rows)
    shown = np.argsort(-counts, kind="stable")[: min(MOST_PANELS, np.count_nonzero(counts))]
    drawing = Drawing(job)
    with limited_blas(1):
        drawn, samples = drawing.fit(seeds_from(job.settings.seed, 1)[0])[0].filled(), []
    for j in shown.tolist():
        label, kind, values = fields[j].label, fields[j].kind, drawn[:, j].astype(float)
        if kind in TIME_TYPES:
            label, values = f"{label}, in days{' since 1970' * (kind == DATE)}", values / DAY
        samples.append(Sample(label, fields[j].levels, values[~gaps[:, j]], values[gaps[:, j]]))
    return tuple(samples)
