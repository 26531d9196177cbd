"""A search through the 8-bit copy gives the hits of the full sweep, in each instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib._kernels.scanning.panels import Panels
from simcalib._kernels.scanning.screened import BLOCK_ROWS, MOST_FEATURES, ScreenedPanels
from simcalib._kernels.scanning.store import DISTANCES, PAIRWISE_COSINES, PRODUCTS
from simcalib._runtime.bits import unpack
from simcalib._stores.quantized import with_copy

from .. import oracles
from .screening import BOUNDS, ROWS, Search, hard_searches, search_of, searches_of_every_remainder

pytestmark = pytest.mark.usefixtures("instruction_set")

ERROR = 1  # of the measures


def measures_of(panels):
    """A view, by block, measure and row."""
    return panels.blocks.view(np.float32).reshape(len(panels.blocks), -1, BLOCK_ROWS)[:, -4:]


def best_of_all_scores(search):
    panels, vectors, source, k = search
    scores = np.empty((len(vectors), panels.shape[0]), panels.dtype)
    panels.score(vectors, source, scores, 1)
    if panels.hidden is not None:
        scores[:, unpack(panels.hidden, panels.shape[0])] = -np.inf
    best, ids = oracles.top_k(scores, k)
    return best, np.where(best == -np.inf, -1, ids)


def assert_exact(search, is_forced=True, n_threads=1):
    found = with_copy(search.panels, is_forced).top_k(*search[1:], n_threads)
    assert_array_equal(found, best_of_all_scores(search))


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("kind", ROWS)
def test_hard_rows(kind, bound, dtype):
    for search in hard_searches(kind, bound, dtype):
        assert_exact(search)


@pytest.mark.parametrize("bound", BOUNDS)
def test_every_remainder(bound, dtype):
    for search in searches_of_every_remainder(bound, dtype):
        assert_exact(search)


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("m", [1, 30])
def test_threads_and_stretches_left_to_the_full_sweep(bound, m, dtype, rng):
    """The first rows prune nothing, and the rest do. An odd number of panels is cut mid-block."""
    search = search_of("plain", bound, dtype, rng, 20_011, 64, m, 4)
    search.panels.write(0, np.tile(np.nan_to_num(search.vectors[0]) * 0.5, (400, 1)))
    for n_threads in 1, 2:
        assert_exact(search, False, n_threads)
        assert_exact(search, True, n_threads)


@pytest.mark.parametrize("bound", BOUNDS)
def test_a_loosened_bound_fails_on_the_hard_rows(bound, dtype):
    def is_wrong(search):
        loose = with_copy(search.panels, is_forced=True)
        measures_of(loose)[:, ERROR] /= 8
        return np.any(loose.top_k(*search[1:], 1)[1] != best_of_all_scores(search)[1])

    assert any(is_wrong(search) for kind in ROWS for search in hard_searches(kind, bound, dtype))


@pytest.mark.parametrize("bound", BOUNDS)
def test_most_panels_are_never_read(bound, dtype, rng):
    """Those that hold none of the 60 best rows become NaN, which a visit would rank first."""
    search = search_of("plain", bound, dtype, rng, 20_000, 48, 1, 60)
    screened = with_copy(search.panels, is_forced=True)
    scores, ids = best_of_all_scores(search)
    data = search.panels.data
    data[np.setdiff1d(np.arange(len(data)), ids // data.shape[2])] = np.nan
    assert_array_equal(screened.top_k(*search[1:3], 3, 1), (scores[:, :3], ids[:, :3]))


@pytest.mark.parametrize("d", [1, 6, 131])
def test_the_copy_is_as_its_header_says(d, dtype, rng):
    panels = with_copy(Panels.of(3 + rng.normal(size=(70, d)), dtype))
    centre, unit = panels.frame[0, :-1], panels.frame[0, -1]
    r = (panels.take(np.arange(70)) - centre) / unit
    lines = panels.blocks.reshape(3, -1, BLOCK_ROWS, 4)[:, :-4]
    codes = lines.transpose(0, 2, 1, 3).reshape(96, -1)[:70] - 128.0
    step, error, length, offset = measures_of(panels).transpose(1, 0, 2).reshape(4, -1)[:, :70]
    rounded = step[:, None] * codes[:, :d]
    assert (np.abs(codes).max(axis=1) == 127).all()
    assert not codes[:, d:].any()
    assert (np.abs(r - rounded) <= 0.5001 * step[:, None]).all()
    assert (np.linalg.norm(r - rounded, axis=1) <= error).all()
    assert_allclose(error, np.linalg.norm(r - rounded, axis=1), atol=1e-4)
    assert_allclose(length, np.linalg.norm(rounded, axis=1), rtol=1e-6)
    assert_allclose(offset, r @ oracles.unit(centre[None])[0], atol=1e-6)


@pytest.mark.parametrize("source", [PRODUCTS, DISTANCES])
def test_the_widest_rows_overflow_no_sum(source, rng):
    signs = np.resize([1.0, -1.0], (70, 1))
    rows = signs * (1 - rng.random((70, MOST_FEATURES)) / 300)
    assert_exact(Search(Panels.of(rows, np.float32), rows[:2].copy(), source, 1))


@pytest.mark.parametrize("value", [0, 1e-310, 1e300, np.inf, np.nan])
@pytest.mark.parametrize("bound", BOUNDS)
def test_a_wild_vector_or_row_is_left_to_the_full_sweep(value, bound, dtype, rng):
    search = search_of("plain", bound, dtype, rng, 500, 5, 3, 2)
    search.vectors[1] = value if bound != "masked cosines" or np.isnan(value) else 0
    search.panels.write(77, np.full((1, 5), np.nan))
    found = with_copy(search.panels, is_forced=True).top_k(*search[1:], 1)
    assert_array_equal(found, search.panels.top_k(*search[1:], 1))


@pytest.mark.parametrize("bound", BOUNDS)
def test_a_damaged_copy_still_gives_rows_of_the_store(bound, dtype, rng):
    search = search_of("plain", bound, dtype, rng, 1000, 13, 14, 3)
    damaged = with_copy(search.panels, is_forced=True)
    damaged.blocks[...] = rng.integers(256, size=damaged.blocks.shape)
    assert np.isin(damaged.top_k(*search[1:], 1)[1], np.arange(-1, 1000)).all()


def test_a_source_without_a_bound_takes_the_full_sweep(dtype, rng):
    search = search_of("plain", "masked cosines", dtype, rng, 300, 8, 4, 3)
    assert_exact(search._replace(source=PAIRWISE_COSINES))


def test_a_copy_that_does_not_fit_is_refused(rng):
    panels = with_copy(Panels.of(rng.normal(size=(40, 3))))
    blocks, frame = panels.blocks, panels.frame
    for copy in (blocks[:1], frame), (blocks, frame[:, 1:]), (blocks, frame * [1, 1, 1, 0]):
        with pytest.raises(ValueError, match=r"wrong type|does not match"):
            ScreenedPanels(panels.data, 40, None, *copy)
    with pytest.raises(ValueError, match="out of range"):
        panels.quantize(0, 3)
