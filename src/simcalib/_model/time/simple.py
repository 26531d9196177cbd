"""The fills in time that need no model. The rows (n, d) are sorted by series, and then by time."""

import numpy as np

from ..._kernels import Floats, Ids


def series_means(table: Floats, series: Ids) -> Floats:
    """For each cell, the mean of its column in its series; or in all, if that has no entry."""
    firsts, is_observed = np.flatnonzero(np.diff(series, prepend=-1)), ~np.isnan(table)
    counts = np.add.reduceat(is_observed, firsts, dtype=np.int64)
    # Each entry is divided first, so that no sum overflows.
    means = np.add.reduceat(np.where(is_observed, table, 0) / counts[series].clip(1), firsts)
    overall = np.sum(means * (counts / counts.sum(axis=0).clip(1)), axis=0)
    return np.asarray(np.where(counts > 0, means, overall)[series])


def interpolated(table: Floats, series: Ids, times: Floats) -> Floats:
    """With a straight line through each outage. Before the first entry of a series and after its
    last, the line is level. A series without an entry gets the column's mean."""
    n, gaps = len(table), np.isnan(table)
    numbers, (rows, columns) = np.arange(n)[:, None], np.nonzero(gaps)
    before = np.maximum.accumulate(np.where(gaps, 0, numbers))[gaps]
    after = np.minimum.accumulate(np.where(gaps, n - 1, numbers)[::-1])[::-1][gaps]
    has_before, has_after = (
        (series[end] == series[rows]) & ~gaps[end, columns] for end in (before, after)
    )
    before, after = np.where(has_before, before, after), np.where(has_after, after, before)
    spans = np.where(has_before & has_after, times[after] - times[before], np.inf)
    shares = (times[rows] - times[before]) / spans
    lines = (1 - shares) * table[before, columns] + shares * table[after, columns]
    if (is_alone := ~has_before & ~has_after).any():
        lines[is_alone] = series_means(table, 0 * series)[0, columns[is_alone]]
    filled = table.copy()
    filled[gaps] = lines
    return filled
