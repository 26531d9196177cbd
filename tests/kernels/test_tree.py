"""A search through a tree gives the hits of the full sweep, to the bit."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simcalib._kernels.scanning.filter import RowFilter
from simcalib._kernels.scanning.joined import Joined
from simcalib._kernels.scanning.panels import Panels
from simcalib._kernels.scanning.store import DISTANCES, MASKED_COSINES, PRODUCTS
from simcalib._kernels.scanning.tree import with_tree
from simcalib._runtime.bits import pack
from simcalib._stores.tree import kd_order

from .. import oracles
from .screening import BOUNDS, ROWS, hard_searches, search_of, searches_of_every_remainder

pytestmark = pytest.mark.usefixtures("instruction_set")


def planted(panels, source):
    return with_tree(panels, kd_order(panels, np.arange(panels.shape[0]), source == DISTANCES))


def assert_same(panels, search, row_filter=None, n_threads=1):
    found = panels.top_k(*search[1:], n_threads, row_filter)
    assert_array_equal(found, search.panels.top_k(*search[1:], 1, row_filter))


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("kind", ROWS)
def test_hard_rows(kind, bound, dtype):
    for search in hard_searches(kind, bound, dtype):
        assert_same(planted(search.panels, search.source), search)


@pytest.mark.parametrize("bound", ["products", "masked distances"])
def test_every_remainder_and_any_order(bound, dtype, rng):
    for search in searches_of_every_remainder(bound, dtype):
        assert_same(with_tree(search.panels, rng.permutation(search.panels.shape[0])), search)


@pytest.mark.parametrize("source", [PRODUCTS, MASKED_COSINES, DISTANCES])
def test_most_rows_are_never_read_and_threads_change_nothing(source, dtype, rng):
    rows = oracles.unit(rng.normal(size=(40_000, 3)))
    search = search_of("plain", "products", dtype, rng, 1, 3, 1, 1)
    search = search._replace(panels=Panels.of(rows, dtype), vectors=rows[:300], source=source, k=10)
    panels = planted(search.panels, source)
    assert 300 <= panels.tree.count_visits(partial(assert_same, panels, search)) < 300 * 15
    assert_same(panels, search, n_threads=2)


@pytest.mark.parametrize("source", [PRODUCTS, DISTANCES])
def test_terms_exclusions_and_rows_that_are_the_vector(source, dtype, rng):
    """Rows with one key lie anywhere, and some keys have more rows than are wanted."""
    search = search_of("plain", "products", dtype, rng, 3000, 3, 90, 6)._replace(source=source)
    terms = rng.exponential(size=3000) * rng.integers(2, size=3000)
    keys = rng.integers(400, size=3000).astype(np.uint64) * (terms > 0)
    search = search._replace(panels=search.panels.with_axes(terms, keys))
    excluded = np.sort(np.c_[np.arange(90), rng.integers(90, 3000, 90)]).ravel()
    own = RowFilter(None, np.arange(0, 181, 2), excluded, terms[:90], keys[:90])
    for row_filter in own, own.changed(hidden=pack(rng.random(3000) < 0.5)), None:
        assert_same(planted(search.panels, source), search, row_filter)


def test_a_tree_among_segments_keeps_their_ranks(dtype, rng):
    search = search_of("ties", "distances", dtype, rng, 900, 3, 20, 7)
    keyed = search.panels.with_axes(np.ones(900), rng.integers(1, 9, 900).astype(np.uint64))
    how = pack(rng.random(1800) < 0.3), rng.permutation(1800)
    joined = Joined([planted(keyed, DISTANCES)] * 2, *how)
    for row_filter in None, RowFilter(terms=np.ones(20), keys=np.arange(20, dtype=np.uint64)):
        assert_same(joined, search._replace(panels=Joined([keyed] * 2, *how)), row_filter)


@pytest.mark.parametrize("order", [[], [0, 5], [-1]])
def test_an_order_that_does_not_fit_is_refused(order):
    with pytest.raises((ValueError, IndexError)):
        with_tree(Panels.of(np.eye(5)), order)
