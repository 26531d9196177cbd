"""Tables of many shapes and kinds: no default is much worse than mean fill, or sure of itself
without cause. `make fuzz` runs every shape."""

import os
import warnings

import numpy as np
import pytest

import simcalib

QUICK_SHAPES = [(5, 1), (8, 30), (50, 20), (300, 12), (12, 150), (40, 2100)]
ALL_SHAPES = [(n, d) for n in (5, 12, 30, 100, 600, 5000) for d in (1, 2, 5, 20, 100, 500)]
ALL_SHAPES += [(n, d) for n in (5, 30, 100, 600) for d in (2000, 20_000)]
SHAPES = ALL_SHAPES if "SIMCALIB_FUZZ_CASES" in os.environ else QUICK_SHAPES
# Seeds are added until so many entries were hidden.
ENOUGH_GAPS, MOST_SEEDS = 600, 40


def low_rank(rng, n, d):
    return rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) + 0.5 * rng.normal(size=(n, d))


def clusters(rng, n, d):
    return 2 * rng.normal(size=(4, d))[rng.integers(4, size=n)] + rng.normal(size=(n, d))


def evenly(rng, n, d):
    return rng.random((n, d)) < 0.2


def unevenly(rng, n, d):
    return rng.random((n, d)) < 0.95 * rng.beta(0.5, 1, (n, 1))


def halves(rng, n, d):
    return (np.arange(n)[:, None] % 2 == 0) == (np.arange(d) < d / 2)


def copied(make):
    return lambda rng, n, d: np.tile(make(rng, (n + 1) // 2, d), (2, 1))[:n]


KINDS = {
    "low rank": (low_rank, evenly),
    "clusters": (clusters, evenly),
    "skewed": (lambda *shape: np.exp(0.4 * low_rank(*shape)), evenly),
    "counts": (lambda rng, *shape: rng.poisson(np.exp(0.3 * low_rank(rng, *shape))), evenly),
    "binary": (lambda *shape: low_rank(*shape) > 0.5, evenly),
    "copies": (copied(low_rank), copied(evenly)),
    "uneven gaps": (low_rank, unevenly),
    "disjoint halves": (low_rank, halves),
}


def by_complete(table):
    return simcalib.complete(table), *simcalib.complete(table, return_std=True)


def by_index(table):
    index = simcalib.Index(table, metric="euclidean", variance_weight="auto")
    filled, std = index.fill(table, return_std=True)
    return filled, filled, std


def measure(fill, kind, n, d):
    """The RMS error over mean fill's, and the share covered in the tables without a warning."""
    make, hide = KINDS[kind]
    squares, covered, count = np.zeros(2), [], 0
    for seed in range(MOST_SEEDS):
        rng = np.random.default_rng([seed, n, d])
        truth, gaps = 1.0 * make(rng, n, d), hide(rng, n, d)
        gaps &= ~gaps.all(axis=0)
        table = np.where(gaps, np.nan, truth)
        if fill is by_index:
            gaps &= ~gaps.all(axis=1, keepdims=True)  # an index does not fill an empty row
        if not gaps.any():
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            default, filled, std = fill(table)
        squares += [np.sum((x - truth)[gaps] ** 2) for x in (default, np.nanmean(table, axis=0))]
        if not any("std" in str(warning.message) for warning in caught):
            covered.extend((np.abs(filled - truth) <= 1.645 * std + 1e-9)[gaps])
        if (count := count + gaps.sum()) >= ENOUGH_GAPS and seed >= (2 if n * d < 1e5 else 0):
            break
    ratio = np.sqrt(squares[0] / squares[1]) if count else 0
    return ratio, np.mean(covered) if len(covered) >= 30 else 1


@pytest.mark.parametrize("fill", [by_complete, by_index])
@pytest.mark.parametrize(("n", "d"), SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_fills_are_no_worse_than_means_and_intervals_cover(kind, n, d, fill):
    ratio, coverage = measure(fill, kind, n, d)
    assert ratio <= 1.05
    assert coverage >= 0.8
