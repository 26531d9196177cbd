"""The centre and the spread of each column of a table, from its observed entries."""

import warnings
from typing import NamedTuple

import numpy as np

from .._kernels import Array, Floats
from .table import SparseTable, Table

# The robust figures come from a sample of about this many rows, or fewer if they are wide.
SAMPLE_ROWS = 4096
SAMPLE_ITEMS = 1 << 22
# The farthest entry of a column, and one in this many, count as the next farthest.
WILD_EVERY = 200
# A column dwarfs the others from this many times their joint spread, or their median one.
TIMES_THE_REST = 10
TIMES_THE_MEDIAN = 100


class Survey(NamedTuple):
    """All are 0 for an empty column, and the deviation and spread for a constant one."""

    counts: Floats
    means: Floats
    medians: Floats
    deviations: Floats  # standard
    spreads: Floats  # the same, but a few wild entries do not move them
    has_gaps: bool


def survey(table: Table) -> Survey:
    """Refuses infinity. A deviation is infinite if its square overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        found = _survey_sparse(table) if isinstance(table, SparseTable) else _survey_dense(table)
    if not np.isfinite(found.deviations).all():
        table.reject_infinity()
    return found


def tame(rows: Floats) -> tuple[Floats, Floats, Floats]:
    """For each column, its median and its reach, past which an entry is wild. Then each entry's
    squared distance from the median as a share of that reach: at most 1, and 0 for a gap."""
    counts = np.count_nonzero(~np.isnan(rows), axis=0)
    medians = _ranked(np.sort(rows, axis=0), (counts - 1) // 2)
    with np.errstate(over="ignore"):
        distances = np.sort(np.abs(rows - medians), axis=0)
        reach = _ranked(distances, counts - 2 - counts // WILD_EVERY)
        reach = np.where(reach > 0, reach, _ranked(distances, counts - 1))
        shares = np.minimum(np.nan_to_num(distances) / np.where(reach > 0, reach, 1), 1)
    return medians, reach, shares**2


def _ranked(ordered: Floats, ranks: Array) -> Floats:
    return np.nan_to_num(ordered[np.maximum(ranks, 0), np.arange(len(ranks))])


def _survey_dense(table: Table) -> Survey:
    n, d = table.values.shape
    size = min(n, SAMPLE_ROWS, max(WILD_EVERY, SAMPLE_ITEMS // d))
    sample = table.block(np.sort(np.random.default_rng(0).choice(n, size, replace=False)))
    medians, reach, squares = tame(sample)
    n_sampled = np.count_nonzero(~np.isnan(sample), axis=0)
    spreads = reach * np.sqrt(squares.sum(axis=0) / np.maximum(n_sampled, 1))
    units = np.where(spreads > 0, spreads, 1)
    counts, sums = table.total(_sum_powers, medians, units, 1)
    means = medians + units * (sums / np.maximum(counts, 1))
    squares = table.total(_sum_powers, means, units, 2)[1]
    deviations = units * np.sqrt(squares / np.maximum(counts, 1))
    deviations[deviations < 4 * np.finfo(float).eps * np.abs(means)] = 0
    medians = np.where(n_sampled > 0, medians, means)
    spreads = np.where(spreads > 0, spreads, np.nan_to_num(deviations))
    return Survey(counts, means, medians, deviations, spreads, bool(counts.min() < n))


def _sum_powers(block: Floats, origins: Floats, units: Floats, power: int) -> Floats:
    """The counts, over the sums."""
    gaps = np.isnan(block)
    with np.errstate(over="ignore", invalid="ignore"):
        block -= origins
        block /= units
        np.putmask(block, gaps, 0)
        sums = block.sum(axis=0) if power == 1 else np.einsum("ij,ij->j", block, block)
    return np.array([len(block) - gaps.sum(axis=0), sums])


def _survey_sparse(table: Table) -> Survey:
    """Its medians are 0, so that no centring by them fills it in."""
    matrix = table.float64_csr()
    n, d = matrix.shape
    values, columns = np.where(np.isnan(matrix.data), 0, matrix.data), matrix.indices
    means = np.bincount(columns, values, d) / n
    squares = np.bincount(columns, (values - means[columns]) ** 2, d)
    deviations = np.sqrt((squares + (n - np.bincount(columns, minlength=d)) * means**2) / n)
    deviations[deviations < 4 * np.finfo(float).eps * np.abs(means)] = 0
    counts = n - np.bincount(columns, np.isnan(matrix.data), d)
    spreads = np.nan_to_num(deviations)
    return Survey(counts, means, np.zeros(d), deviations, spreads, bool(counts.min() < n))


def warn_of_spreads(found: Survey, table: Table) -> None:
    """Call this from a public function."""
    widest = int(np.argmax(found.spreads))
    rest = np.delete(found.spreads, widest)
    rest = rest[rest > 0] / found.spreads[widest]
    if len(rest) and (
        TIMES_THE_REST * np.linalg.norm(rest) < 1 or TIMES_THE_MEDIAN * np.median(rest) < 1
    ):
        column = widest if table.columns is None else table.columns[widest]
        warnings.warn(
            f"column {column!r} of {table.name} spreads {1 / np.median(rest):.3g} times as wide as "
            "the median of the others, so it will decide the neighbours; pass standardize=True "
            "unless that is meant",
            stacklevel=3,
        )
