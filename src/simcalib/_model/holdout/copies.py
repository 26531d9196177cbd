"""Copies and near copies of a row, which would give its hidden entries away."""

import numpy as np
from numpy.typing import NDArray

from ..._kernels import Array, Floats, Ids, Mask
from ..._kernels.scanning.panels import Panels
from ..._kernels.scanning.store import DISTANCES, StoreKernel
from ..._runtime.blocks import row_blocks
from ..columns.moments import zero_gaps

Hashes = NDArray[np.uint64]

# A row is no surprise if independent columns would give it this many times in the table.
LEAST_EXPECTED = 0.1
# A row's near copies have under this share of its squared distance to its n-th nearest row.
NEAR_SHARE, NTH_NEAREST = 0.05, 5


def near_copies(some: Floats, rows: StoreKernel, n_threads: int) -> Ids:
    """For each of `some` (m, d), which are among the complete `rows`, the numbers of itself and of
    its near copies. The result has the shape (m, at most 6), and is padded with -1."""
    k = min(NTH_NEAREST + 1, rows.shape[0])
    values, found = rows.top_k(some, DISTANCES, k, n_threads)
    return np.where(values > NEAR_SHARE * values[:, -1:], found, -1)


def groups_of(standard: Array, tried: Ids, n_threads: int) -> Ids:
    """For each of the rows (n, d), the first of the rows `tried` that it is a near copy of, or its
    own number. Gaps count as zeros, so a near copy has nearly the same ones."""
    panels = Panels.zeros(len(standard), standard.shape[1], np.float32)
    for rows in row_blocks(len(standard), 8 * standard.shape[1]):
        zero_gaps(block := np.array(standard[rows], float, order="C"))
        panels.write(rows.start, block)
    copies, groups = near_copies(panels.take(tried), panels, n_threads), np.arange(len(standard))
    np.minimum.at(groups, copies[copies >= 0], tried[np.nonzero(copies >= 0)[0]])
    return groups


def borrowed(standard: Floats, n_threads: int) -> Floats:
    """The rows (n, d), with each gap taken from the nearest other row. Near copies are then near
    whatever their gaps."""
    known = np.ascontiguousarray(np.nan_to_num(standard))
    found = Panels.of(known).top_k(standard, DISTANCES, min(2, len(known)), n_threads)[1]
    return np.where(np.isnan(standard), known[found[:, -1]], standard)


def record_numbers(rows: Floats) -> Ids:
    """A number from 0 up for each of the rows (n, d). Equal rows share one, unless they are equal
    by coincidence, as is usual among binary columns and counts. NaN equals NaN."""
    totals, firsts, groups, counts = np.unique(_row_hashes(rows), True, True, True)
    if len(totals) == (n := len(rows)):
        return np.arange(n)
    is_own = _are_coincidences(rows[firsts], totals, counts)[groups]
    return np.unique(np.where(is_own, np.arange(n), firsts[groups]), return_inverse=True)[1]


def row_keys(rows: Array) -> Hashes:
    """A key for each row, from its entries and from how many equal rows come before it."""
    order = np.argsort(keys := _row_hashes(rows), kind="stable")
    keys[order] += (np.arange(len(keys)) - keys[order].searchsorted(keys[order])).astype(np.uint64)
    return keys


def _row_hashes(rows: Array) -> Hashes:
    totals = np.zeros(len(rows), np.uint64)
    for block in row_blocks(len(rows), 8 * rows.shape[1]):
        totals[block] = _hashes(rows[block], np.arange(rows.shape[1])).sum(axis=1)
    return totals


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
        # A row and its copy are left out of their values' counts, which get Jeffreys' half.
        others = np.bincount(levels, counts[seen])[levels] - 1.5
        log_expected[seen] += np.log(others.clip(0.5) / n)
    is_chance = has_neighbor | (log_expected >= np.log(LEAST_EXPECTED))
    if np.any(~is_chance & (counts > 1)):
        # One entry alone passes both tests. Beside other copies, it needs a third row's support.
        is_chance &= (np.count_nonzero(distinct == distinct, axis=1) > 1) | (log_expected > 0)
    return np.asarray(is_chance)


def _hashes(values: Floats, columns: Ids) -> Hashes:
    """Of each value in its column, by SplitMix64's mixing. A row's hash is their sum."""
    bits: Hashes = np.where(np.isnan(values), np.nan, np.add(values, 0.0, dtype=float)).view("u8")
    bits += (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits
