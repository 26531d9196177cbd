"""Seeded searches that strain the bounds of the 8-bit copy."""

from typing import NamedTuple

import numpy as np

from simcalib._kernels.scanning.panels import Panels
from simcalib._kernels.scanning.store import DISTANCES, MASKED_COSINES, PRODUCTS
from simcalib._runtime.bits import pack
from simcalib._stores.head import principal_axes, with_head
from simcalib._stores.quantized import with_copy

from .. import oracles
from ..problems import hide

# The source, and whether its vectors have gaps.
BOUNDS = {
    "products": (PRODUCTS, False),
    "distances": (DISTANCES, False),
    "masked distances": (DISTANCES, True),
    "masked cosines": (MASKED_COSINES, True),
}
HEAD_BOUNDS = ["products", "distances"]


def _with(rows, where, value):
    rows[where] = value
    return rows


def _on_a_grid(rng, n, d):
    """Near the unit sphere, each with codes that are exact about 0, which is nearly their mean."""
    rows = oracles.unit(rng.normal(size=(n, d)))
    steps = np.abs(rows).max(axis=1, keepdims=True) / 127
    return np.round(rows / steps) * steps


ROWS = {
    "plain": lambda rng, n, d: rng.normal(size=(n, d)),
    "clustered": lambda rng, n, d: (
        rng.normal(size=(3, d))[rng.integers(3, size=n)] + 0.01 * rng.normal(size=(n, d))
    ),
    "crowded": lambda rng, n, d: 1 + 10.0 ** -rng.integers(2, 9) * rng.normal(size=(n, d)),
    "duplicates": lambda rng, n, d: rng.normal(size=(n // 8 + 1, d))[
        rng.integers(n // 8 + 1, size=n)
    ],
    "ties": lambda rng, n, d: rng.integers(-1, 2, (n, d)).astype(float),
    "all alike": lambda rng, n, d: np.tile(rng.normal(size=d), (n, 1)),
    "one huge feature": lambda rng, n, d: rng.normal(size=(n, d)) * _with(np.ones(d), 0, 1e6),
    # These two leave the vectors, and then the rows, almost without rounding errors.
    "one offset feature": lambda rng, n, d: rng.normal(size=(n, d)) + _with(np.zeros(d), 0, 1e3),
    "on a grid": lambda rng, n, d: _on_a_grid(rng, n, d),
    "one huge row": lambda rng, n, d: _with(rng.normal(size=(n, d)), n // 2, 1e15),
    "zero rows": lambda rng, n, d: _with(rng.normal(size=(n, d)) - 2, rng.random(n) < 0.3, 0),
    "saturating": lambda rng, n, d: (
        rng.choice([-1.0, 1.0], (n, 1)) * (1 - rng.random((n, d)) / 200)
    ),
    "all sizes": lambda rng, n, d: rng.normal(size=(n, d)) * 10 ** rng.uniform(-25, 12, (n, 1)),
    "underflowing": lambda rng, n, d: rng.normal(size=(n, d)) * rng.choice([1e-23, 1e-42, 1e-162]),
    "low rank": lambda rng, n, d: (
        rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) + 0.1 * rng.normal(size=(n, d))
    ),
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "rising": lambda rng, n, d: np.sort(rng.random((n, d)), axis=0)[::-1],
}


class Search(NamedTuple):
    panels: Panels
    vectors: np.ndarray
    source: int
    k: int


def search_of(kind, bound, dtype, rng, n, d, m, k, hidden_share=0.0):
    """The vectors are rows like the others, or the first of those themselves."""
    source, has_gaps = BOUNDS[bound]
    rows = ROWS[kind](rng, n + m, d)
    rows = oracles.unit(rows) if source == MASKED_COSINES else rows
    vectors, rows = rows[:m].copy(), rows[m:]
    vectors[::5] = np.resize(rows, vectors[::5].shape)
    if has_gaps:
        vectors = hide(vectors, rng.uniform(0, 0.8), rng)
    if source == MASKED_COSINES:
        vectors = np.where(np.isnan(vectors), np.nan, oracles.unit(np.nan_to_num(vectors)))
    hidden = pack(rng.random(n) < hidden_share) if hidden_share else None
    return Search(Panels(Panels.of(rows, dtype).data, n, hidden), vectors, source, min(k, n))


def hard_searches(kind, bound, dtype):
    """In few dimensions the bounds are nearly tight, and with few rows to a panel's worth of hits,
    a row that is wrongly dropped is seldom found by chance."""
    rng = np.random.default_rng([list(ROWS).index(kind), list(BOUNDS).index(bound)])
    for n, d, m, k in (3000, 2, 60, 1), (2000, 3, 29, 3), (1500, 9, 17, 10), (900, 131, 5, 2):
        yield search_of(kind, bound, dtype, rng, n, d, m, k, hidden_share=0.3 * (k == 10))


def searches_of_every_remainder(bound, dtype):
    """Of n by a block, of d by a group, and of the vectors by a tile."""
    rng = np.random.default_rng(0)
    for i in range(64):
        n, d, m = 1 + i + 160 * (i % 3), 1 + i % 9 + 124 * (i % 7 == 0), 1 + i % 26
        yield search_of("plain", bound, dtype, rng, n, d, m, 1 + i % 5, hidden_share=i % 2 * 0.9)


def headed(panels, n_axes, axes=None, is_forced=True):
    copy, some = with_copy(panels, is_forced), np.arange(min(panels.shape[0], 500))
    return with_head(copy, principal_axes(copy, some, n_axes) if axes is None else axes, some)


def head_searches(kind, bound, dtype):
    """Each with a count of axes. With no tail, or one of a single axis, the bound is tight."""
    rng = np.random.default_rng([list(ROWS).index(kind), list(BOUNDS).index(bound), 1])
    shapes = (5001, 3, 41, 1, 3), (4500, 4, 30, 3, 3), (1500, 9, 17, 10, 7), (900, 260, 5, 2, 255)
    for n, d, m, k, n_axes in shapes:
        yield search_of(kind, bound, dtype, rng, n, d, m, k, 0.3 * (k == 10)), n_axes
