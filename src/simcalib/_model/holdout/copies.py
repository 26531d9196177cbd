"""Which rows are copies of one record, so that a held-out row is not judged by its own twin."""

import numpy as np
from numpy.typing import NDArray

from ..._kernels import Floats, Ids, Mask
from ..._kernels.lapack import gram, matmul
from ..._runtime.blocks import row_blocks

Hashes = NDArray[np.uint64]

# A row is no surprise if independent columns would give it this many times in the table.
LEAST_EXPECTED = 0.1
# Near copies have under this share of either's squared distance to its n-th nearest row.
NEAR_SHARE, NTH_NEAREST = 0.05, 5
# They are sought among all pairs, so only in a table this short, where they would mislead most.
MOST_COMPARED, MOST_PER_COLUMN = 2000, 50


def record_numbers(rows: Floats) -> Ids:
    """From 0 up. Equal rows share a number, unless they are equal by coincidence, as is usual
    among binary columns and counts. NaN equals NaN."""
    return _records(rows)[0]


def folds(rows: Floats, most_folds: int, least_fold: int, most_rows: int) -> tuple[Floats, Ids]:
    """Some of the standard rows, and the fold of each. They are dealt by their values, so their
    order does not matter, and copies and near copies stay together."""
    keys = np.round(np.nansum(np.sin(3 * rows) + 1, axis=1), 9)
    ranks = np.unique(keys, return_inverse=True)[1]
    repeats = _records(rows)[1]
    if len(rows) <= min(MOST_COMPARED, MOST_PER_COLUMN * rows.shape[1]):
        is_record = ~np.isin(ranks, ranks[repeats > 0])
        ranks[is_record] = _least_of_near_copies(rows[is_record], ranks[is_record])
    distinct, ranks = np.unique(ranks * len(rows) + repeats, return_inverse=True)
    positions = np.random.default_rng(0).permutation(len(distinct))[ranks]
    chosen = np.argsort(positions, kind="stable")[:most_rows]
    n_folds = min(most_folds, min(len(chosen), len(distinct)) // least_fold)
    return rows[chosen], positions[chosen] % max(1, n_folds)


def _least_of_near_copies(rows: Floats, ranks: Ids) -> Ids:
    """Each row's least rank among itself and those. A pair is compared on the columns that both
    have, which must be over half of either's."""
    if len(rows) <= NTH_NEAREST:
        return ranks
    seen, values = np.ascontiguousarray(1.0 - np.isnan(rows)), np.nan_to_num(rows).copy(order="C")
    squares, shared = matmul(values**2, seen, transpose_b=True), gram(seen.T)
    squares = (squares + squares.T - 2 * gram(values.T)) / shared.clip(1)
    squares = squares.clip(1e-9)  # above the rounding
    squares[2 * shared <= np.maximum.outer(*[shared.diagonal()] * 2)] = np.inf
    reach = NEAR_SHARE * np.partition(squares, NTH_NEAREST)[:, NTH_NEAREST]
    is_near = squares < np.minimum.outer(reach, reach)
    return np.asarray(np.minimum(ranks, np.where(is_near, ranks, ranks.max()).min(axis=1)))


def row_hashes(rows: Floats) -> Hashes:
    totals = np.zeros(len(rows), np.uint64)
    for block in row_blocks(*rows.shape):
        totals[block] = _hashes(rows[block], np.arange(rows.shape[1])).sum(axis=1)
    return totals


def _records(rows: Floats) -> tuple[Ids, Ids]:
    """Each row's number, and how many earlier rows equal it by coincidence."""
    n = len(rows)
    totals, firsts, groups, counts = np.unique(row_hashes(rows), True, True, True)
    if len(totals) == n:
        return np.arange(n), np.zeros(n, np.int64)
    repeats = np.empty(n, np.int64)
    repeats[np.argsort(groups, kind="stable")] = np.arange(n) - np.repeat(
        counts.cumsum() - counts, counts
    )
    repeats *= _are_coincidences(rows[firsts], totals, counts)[groups]
    return np.unique(firsts[groups] * n + repeats, return_inverse=True)[1], repeats


def _are_coincidences(distinct: Floats, totals: Hashes, counts: Ids) -> Mask:
    """A row recurs by chance if another differs from it in just one value, or if all its values
    are common. The second is for one-hot codes, which never differ in just one."""
    n = counts.sum()
    has_neighbor, log_expected = np.zeros(len(counts), bool), np.full(len(counts), np.log(n))
    for j, column in enumerate(distinct.T):
        seen = np.flatnonzero(~np.isnan(column))
        rests = totals[seen] - _hashes(column[seen], np.array([j]))
        _, alike, sizes = np.unique(rests, return_inverse=True, return_counts=True)
        has_neighbor[seen] |= sizes[alike] > 1
        levels = np.unique(column[seen], return_inverse=True)[1]
        log_expected[seen] += np.log(np.bincount(levels, counts[seen])[levels] / n)
    return np.asarray(has_neighbor | (log_expected >= np.log(LEAST_EXPECTED)))


def _hashes(values: Floats, columns: Ids) -> Hashes:
    """Of each value in its column, by SplitMix64's mixing. A row's hash is their sum."""
    bits: Hashes = np.where(np.isnan(values), np.nan, np.add(values, 0.0, dtype=float)).view("u8")
    bits += (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits
