"""Tables of many shapes and kinds: no default is much worse than mean fill, or sure of itself
without cause. `make fuzz` runs every shape."""

import itertools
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
ENOUGH_GAPS = 600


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
    index = simcalib.Index(table, metric="euclidean")
    filled, std = index.fill(table, return_std=True)
    return filled, filled, std


def measure(fill, kind, n, d):
    """The RMS error over mean fill's, and the share that the 90% intervals cover."""
    make, hide = KINDS[kind]
    squares, covered, count = np.zeros(2), [], 0
    for seed in itertools.count():
        rng = np.random.default_rng([seed, n, d])
        truth, gaps = 1.0 * make(rng, n, d), hide(rng, n, d)
        gaps &= ~gaps.all(axis=0)
        table = np.where(gaps, np.nan, truth)
        if fill is by_index:
            gaps &= ~gaps.all(axis=1, keepdims=True)  # an index does not fill an empty row
        if not gaps.any():
            continue
        with warnings.catch_warnings(action="ignore"):
            default, filled, std = fill(table)
        squares += [np.sum((x - truth)[gaps] ** 2) for x in (default, np.nanmean(table, axis=0))]
        covered.extend((np.abs(filled - truth) <= 1.645 * std + 1e-9)[gaps])
        if (count := count + gaps.sum()) >= ENOUGH_GAPS and seed >= (2 if n * d < 1e5 else 0):
            break
    return np.sqrt(squares[0] / squares[1]), np.mean(covered)


# An index does not fill an empty row, which is the only gappy one of a single column.
CASES = [(*shape, fill) for shape in SHAPES for fill in (by_complete, by_index)[: shape[1]]]


@pytest.mark.parametrize(("n", "d", "fill"), CASES)
@pytest.mark.parametrize("kind", KINDS)
def test_fills_are_no_worse_than_means_and_intervals_cover(kind, n, d, fill):
    ratio, coverage = measure(fill, kind, n, d)
    assert ratio <= 1.05
    assert coverage >= 0.8
