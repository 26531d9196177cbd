"""Filters, thresholds and joined segments give what masking all the scores gives."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simcalib._kernels.scanning.filter import RowFilter
from simcalib._kernels.scanning.joined import Joined
from simcalib._kernels.scanning.panels import Panels
from simcalib._runtime.bits import pack
from simcalib._stores.quantized import with_copy

from .. import oracles
from .screening import BOUNDS, ROWS, search_of

pytestmark = pytest.mark.usefixtures("instruction_set")


def all_scores(search):
    scores = np.empty((len(search.vectors), search.panels.shape[0]), search.panels.dtype)
    search.panels.score(search.vectors, search.source, scores, 1)
    return scores


def draw_row_filter(scores, allowed_share, rng):
    """And which scores it bars. Each vector excludes some of its best rows, which would otherwise
    raise the bar for the rest."""
    hidden = rng.random(scores.shape[1]) >= allowed_share
    ranks = np.argsort(np.argsort(np.where(hidden, np.inf, -scores), axis=1), axis=1)
    excluded = (ranks < 20) & (rng.random(scores.shape) < rng.random((len(scores), 1)))
    starts = np.r_[0, np.cumsum(excluded.sum(axis=1))]
    return RowFilter(pack(hidden), starts, np.nonzero(excluded)[1]), hidden | excluded


def assert_sifts(kernel, search, allowed_share, rng, n_threads=1):
    scores = all_scores(search)
    row_filter, is_barred = draw_row_filter(scores, allowed_share, rng)
    floor = float(np.sort(scores, axis=None)[-scores.size // 50])
    scores[is_barred] = -np.inf
    best, ids = oracles.top_k(scores, search.k)
    found = kernel.top_k(*search[1:], n_threads, row_filter)
    assert_array_equal(found, (best, np.where(best == -np.inf, -1, ids)))

    matches, count = kernel.within(*search[1:3], floor, scores.size, n_threads, row_filter)
    matches = np.sort(matches, order=["vector", "row"])
    assert count == len(matches)
    assert_array_equal((matches["vector"], matches["row"]), np.nonzero(scores >= floor))
    assert_array_equal(matches["value"], scores[scores >= floor])


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("kind", ROWS)
def test_hard_rows(kind, bound, dtype, rng):
    for n, d, m, k, share in (1501, 2, 29, 3, 1), (1100, 9, 14, 10, 0.5), (700, 70, 1, 9, 0.01):
        search = search_of(kind, bound, dtype, rng, n, d, m, k)
        for kernel in search.panels, with_copy(search.panels, is_forced=True):
            assert_sifts(kernel, search, share, rng)


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("m", [1, 30])
def test_two_threads(bound, m, dtype, rng):
    search = search_of("plain", bound, dtype, rng, 20_011, 64, m, 4)
    for kernel in search.panels, with_copy(search.panels):
        assert_sifts(kernel, search, 0.5, rng, n_threads=2)


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("m", [1, 17])
def test_segments_answer_as_one_store(bound, m, dtype, rng):
    search = search_of("on a grid", bound, dtype, rng, 3003, 7, m, 6)
    edges = pairwise([0, 2048, 2816, 2944, 3003])
    parts = [Panels.of(search.panels.take(np.arange(*each)), dtype) for each in edges]
    parts[::2] = [with_copy(each, is_forced=True) for each in parts[::2]]
    for share in 1, 0.3, 0.001:
        assert_sifts(Joined(parts, None, None), search, share, rng)


def test_matches_past_the_room_are_counted_and_not_written(dtype, rng):
    search = search_of("plain", "masked cosines", dtype, rng, 900, 5, 4, 1)
    for kernel in search.panels, with_copy(search.panels, is_forced=True):
        matches, count = kernel.within(*search[1:3], 0.5, 7, 2)
        assert (len(matches), count) == (7, np.sum(all_scores(search) >= 0.5))


def test_a_row_filter_that_does_not_fit_is_refused(rng):
    panels, *asked = search_of("plain", "masked cosines", np.float32, rng, 40, 5, 2, 1)
    with pytest.raises(ValueError, match="does not match the rows"):
        panels.top_k(*asked, 1, RowFilter(pack(np.zeros(20, bool))))
    with pytest.raises(ValueError, match="does not match the queries"):
        panels.top_k(*asked, 1, RowFilter(None, np.arange(2), np.arange(1)))
    with pytest.raises(ValueError, match="out of order or range"):
        RowFilter(None, np.array([0, 1, 5]), np.arange(2))
