"""From a table to an estimator's problem, and from its estimate back to the table's units."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._inputs.columns import MOST_NAMED, label_of, list_some, name_columns
from .._inputs.limits import Limits, read_limits
from .._inputs.table import Table
from .._kernels import Floats, Ids, Mask
from .._kernels.lapack import gram
from .._model.columns.moments import Moments
from .._model.columns.outliers import find_outliers
from .._model.kinds import is_wide
from .._runtime.blocks import row_blocks
from .._runtime.diagnostics import ConvergenceWarning, UndefinedWarning, warn_caller
from .._runtime.interrupts import interruptibly
from .._runtime.progress import progress_bar
from .._runtime.threads import limited_blas
from .._solvers.eigenbasis import check_order
from .censored import estimate_censored
from .em import estimate_by_em
from .pairs import Pairs, pearson_pairs, ranked, spearman_pairs
from .pairwise import estimate_pairwise
from .problem import CovarianceOptions, Estimate, Problem, to_correlations
from .shrinkage import equal_correlations
from .whole import estimate_whole
from .wide import expected_rows

# "raw" stops at the pairs' own entries.
ESTIMATORS = {"em": estimate_by_em, "pairwise": estimate_pairwise, "raw": None}


class Summary(NamedTuple):
    shrinkage: float
    means: Any
    overlaps: Any
    iterations: int
    converged: bool


class CovarianceInfo(Summary):
    """`outliers` is no field, so that it unpacks into five."""

    outliers: Any = None

    @classmethod
    def of(cls, summary: Summary, outliers: Any) -> Self:
        info = cls(*summary)
        info.outliers = outliers
        return info


class Request(NamedTuple):
    estimator: str
    options: CovarianceOptions
    progress: bool | None
    robust: bool
    ddof: int | None = None  # None for correlations
    by_ranks: bool = False
    with_overlaps: bool = False  # if false, the info may lack them
    limits: dict[str, Any] | None = None  # as `given_limits` has them

    @property
    def name(self) -> str:
        return "correlation" if self.ddof is None else "covariance"


class Found(NamedTuple):
    matrix: Floats
    info: Summary
    is_varying: Mask
    unknown: Ids  # pairs of such columns


def estimate(table: Table, request: Request) -> tuple[Floats, CovarianceInfo]:
    n, d = table.values.shape
    if n == 0 or d == 0:
        raise ValueError(f"{table.name} has shape ({n}, {d}); pass at least one row and one column")
    check_order(d, f"{table.name}, with {d:,} columns,", "pass one sample a row, or fewer columns")
    values = table.block(slice(None))
    columns = Moments.of(Table(table.name, values, False, columns=table.columns))
    work, outliers = 2 * d * d * (n + d), None
    bar = progress_bar(request.progress, request.name, None)
    with bar as count_step, limited_blas(request.options.n_threads):
        request = request._replace(options=request.options._replace(count_step=count_step))
        if request.robust:
            n_threads = request.options.n_threads
            outliers = interruptibly(work, find_outliers, values, n_threads, count_step)
            columns = Moments.of(values := np.where(outliers, np.nan, values))
        if not request.limits:
            found = interruptibly(work, _estimate, values, columns, request)
        else:
            limits = read_limits(request.limits, table, columns.lows, columns.highs)
            found = interruptibly(work, _estimate_censored, values, columns, limits, request)
    variances = found.matrix.diagonal()
    is_lost = found.is_varying & (np.isinf(variances) | (variances < np.finfo(float).tiny))
    if is_lost.any():
        names = name_columns(np.flatnonzero(is_lost), table.columns)
        raise ValueError(f"float64 cannot hold the variance of {names}; change the unit")
    _warn(found, columns.counts, table, request)
    return found.matrix, CovarianceInfo.of(found.info, outliers)


def _estimate(values: Floats, columns: Moments, request: Request) -> Found:
    options, ddof = request.options, request.ddof
    means = np.where(columns.counts > 0, columns.means, np.nan)
    solve = ESTIMATORS[request.estimator]
    if request.by_ranks:
        columns = Moments.of(values := ranked(values))
    is_used = ~np.isnan(values).all(axis=1)
    n = int(is_used.sum())
    if n >= max(options.min_overlap, 1 + (ddof or 0)) and np.isin(columns.counts, (0, n)).all():
        return _estimate_whole(values[is_used], columns, means, request)
    if solve is estimate_by_em and is_wide(n, int(np.sum(columns.spreads > 0))):
        return _estimate_wide(values[is_used], columns, means, request)
    # EM models each column's own ranks, so it need not rank every pair.
    ranks_pairs = request.by_ranks and solve is not estimate_by_em
    pairs = (spearman_pairs if ranks_pairs else pearson_pairs)(values, columns, options.n_threads)
    entries = _entries(pairs, options.min_overlap, ddof)
    is_varying = (columns.spreads > 0) & (columns.counts > (ddof or 0))
    unknown = np.argwhere(np.triu(np.isnan(entries) & np.outer(is_varying, is_varying), 1))
    info = Summary(0.0, means, pairs.overlaps, 0, True)
    if solve is None:
        return Found(_in_units(entries, columns, ddof), info, is_varying, unknown)

    # Equal counts are ordered by the correlations, so that the columns' order changes nothing.
    used = np.lexsort([np.nansum(pairs.correlations**2, axis=1).round(9), -columns.counts])
    used = used[is_varying[used]]
    matrix = np.eye(len(means)) if ddof is None else np.zeros_like(entries)
    found = Estimate(np.empty((0, 0)), np.empty(0), options.shrinkage or 0.0, 0, True)
    if len(used):
        block, part = np.ix_(used, used), columns.take(used)
        # Each variance is corrected by its own column's count.
        corrections = np.outer(*[np.sqrt(part.counts / (part.counts - (ddof or 0)))] * 2)
        used_pairs = Pairs._make(whole[block] for whole in pairs)
        rows = part.standardize(values.take(used, axis=1))
        found = solve(_problem(rows, used_pairs, entries[block] / corrections, options))
        covariance = found.covariance * corrections
        matrix[block] = to_correlations(covariance) if ddof is None else covariance
        if not request.by_ranks:
            means[used] += found.mean * part.deviations
    info = Summary(found.shrinkage, means, pairs.overlaps, found.iterations, found.converged)
    return Found(_in_units(matrix, columns, ddof), info, is_varying, unknown)


def _estimate_whole(rows: Floats, columns: Moments, means: Floats, request: Request) -> Found:
    """Of rows whose only gaps are empty columns."""
    is_raw, ddof, counts = ESTIMATORS[request.estimator] is None, request.ddof, columns.counts
    n, is_varying = int(counts.max()), columns.spreads > 0
    options = request.options._replace(shrinkage=0.0) if is_raw else request.options
    matrix, share = estimate_whole(np.where(is_varying, columns.standardize(rows), 0), options)
    if ddof is None:
        np.fill_diagonal(matrix, 1)
    else:
        matrix *= n / (n - ddof)
    if is_raw:
        is_undefined = ~is_varying if ddof is None else counts == 0
        matrix[is_undefined] = matrix[:, is_undefined] = np.nan
    overlaps = np.minimum.outer(counts, counts) if request.with_overlaps else None
    info = Summary(share, means, overlaps, 0, True)
    return Found(_in_units(matrix, columns, ddof), info, is_varying, np.empty((0, 2), np.int64))


def _estimate_wide(rows: Floats, columns: Moments, means: Floats, request: Request) -> Found:
    ddof, is_varying = request.ddof, (columns.spreads > 0) & (columns.counts > (request.ddof or 0))
    standard = np.where(is_varying, columns.standardize(rows), 0)
    filled, variances, iterations = expected_rows(standard, request.options)
    found = Moments.of(filled)
    spreads = np.sqrt(found.deviations**2 + variances) * is_varying
    filled = (filled - found.means) / np.where(is_varying, spreads, np.inf)
    matrix, share = estimate_whole(filled, request.options)
    if ddof is None:
        np.fill_diagonal(matrix, 1)
    spreads *= np.sqrt(columns.counts / np.maximum(columns.counts - (ddof or 0), 1))
    if not request.by_ranks:
        means += found.means * columns.deviations
    overlaps = gram((~np.isnan(rows)).astype(np.float32))
    least = max(request.options.min_overlap, 2, 1 + (ddof or 0))
    unknown = np.argwhere(np.triu((overlaps < least) & np.outer(is_varying, is_varying), 1))
    counts = overlaps.astype(np.int64) if request.with_overlaps else None
    info = Summary(share, means, counts, iterations, True)
    matrix = _in_units(matrix, columns._replace(spreads=columns.spreads * spreads), ddof)
    return Found(matrix, info, is_varying, unknown)


def _estimate_censored(rows: Floats, columns: Moments, limits: Limits, request: Request) -> Found:
    d, ddof, is_varying = rows.shape[1], request.ddof, columns.spreads > 0
    is_known = limits.exist | ~np.isnan(rows)
    used, means = np.flatnonzero(is_varying), np.where(columns.counts > 0, columns.means, np.nan)
    matrix, found = np.eye(d) * (ddof is None), Estimate(np.eye(0), np.empty(0), 0.0, 0, True)
    if len(used):
        part = columns.take(used)
        standard = limits.of_columns(used).map(part.standardize)
        found = estimate_censored(part.standardize(rows[:, used]), standard, request.options)
        counts = is_known.sum(axis=0)[used]
        corrections = np.sqrt(counts / np.maximum(counts - (ddof or 0), 1))
        covariance = found.covariance * np.outer(corrections, corrections)
        matrix[np.ix_(used, used)] = to_correlations(covariance) if ddof is None else covariance
        means[used] += found.mean * part.deviations
    overlaps = gram(1.0 - np.isnan(rows)).astype(np.int64)
    is_free = np.outer(*[is_varying & ~limits.exist.any(axis=0)] * 2)
    unknown = np.argwhere(np.triu(is_free & (overlaps < request.options.min_overlap), 1))
    info = Summary(found.shrinkage, means, overlaps, found.iterations, found.converged)
    return Found(_in_units(matrix, columns, ddof), info, is_varying, unknown)


def _entries(pairs: Pairs, min_overlap: int, ddof: int | None) -> Floats:
    """pandas', in standard units."""
    if ddof is None:
        return np.where(pairs.overlaps >= min_overlap, pairs.correlations, np.nan)
    is_known = pairs.overlaps >= max(min_overlap, ddof + 1)
    return pairs.scatter / np.where(is_known, pairs.overlaps - ddof, np.nan)


def _problem(rows: Floats, pairs: Pairs, entries: Floats, options: CovarianceOptions) -> Problem:
    if pairs.overlaps[0, 0] < len(rows):
        rows = rows[~np.isnan(rows).all(axis=1)]
    known = np.where(pairs.overlaps >= options.min_overlap, pairs.correlations, np.nan)
    target = equal_correlations(known, pairs.overlaps)
    return Problem(rows, pairs.overlaps, pairs.correlations, entries, target, options)


def _in_units(matrix: Floats, columns: Moments, ddof: int | None) -> Floats:
    """In place."""
    for rows in row_blocks(*matrix.shape) if ddof is not None else ():
        matrix[rows] *= np.outer(columns.spreads[rows], columns.spreads)
        if columns.exponents.any():
            with np.errstate(over="ignore"):
                exponents = np.add.outer(columns.exponents[rows], columns.exponents)
                matrix[rows] = np.ldexp(matrix[rows], exponents)
    return matrix


def _warn(found: Found, counts: Ids, table: Table, request: Request) -> None:
    is_raw = ESTIMATORS[request.estimator] is None
    notes = []
    for where, what in [
        (counts == 0, "no observed entry"),
        ((counts > 0) & ~found.is_varying, "one value only, or too few entries,"),
    ]:
        if where.any():
            notes.append(f"{what} in {name_columns(np.flatnonzero(where), table.columns)}")
    if notes and not is_raw:
        notes[-1] += f" (their {request.name}s are set to 0)"
    if len(unknown := found.unknown):
        named = [
            " with ".join(label_of(position, table.columns) for position in pair)
            for pair in unknown[:MOST_NAMED]
        ]
        notes.append(
            f"too few shared rows that vary for the columns {list_some(named, len(unknown))}"
            + ("" if is_raw else " (those entries are inferred from the other columns)")
        )
    if notes:
        warn_caller(f"{table.name} has {'; and '.join(notes)}", UndefinedWarning)
    if not found.info.converged:
        warn_caller(
            f"{request.name} stopped after {found.info.iterations} steps; the result is valid, but "
            "has not settled: raise max_iter, tol or shrinkage",
            ConvergenceWarning,
        )
