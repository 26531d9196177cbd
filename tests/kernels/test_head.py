"""A search by the head, or through partitions, gives the hits of the full sweep."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simcalib._kernels.scanning.filter import RowFilter
from simcalib._kernels.scanning.panels import Panels
from simcalib._kernels.scanning.screened import BLOCK_ROWS
from simcalib._kernels.scanning.store import DISTANCES, MASKED_COSINES, PRODUCTS
from simcalib._stores.dense import DenseStore
from simcalib._stores.head import with_best_head
from simcalib._stores.partitioned import PartitionedStore
from simcalib._stores.quantized import with_copy

from .. import oracles
from .screening import BOUNDS, HEAD_BOUNDS, ROWS, head_searches, headed, search_of

pytestmark = pytest.mark.usefixtures("instruction_set")


def is_exact(panels, search, row_filter=None, n_threads=1):
    found = panels.top_k(*search[1:], n_threads, row_filter)
    return np.array_equal(found, search.panels.top_k(*search[1:], 1, row_filter))


def filed(panels, count, notes=None):
    return PartitionedStore.of_store(DenseStore(panels, 0, False, notes), count, False, 0, 1).kernel


@pytest.mark.parametrize("bound", HEAD_BOUNDS)
@pytest.mark.parametrize("kind", ROWS)
def test_hard_rows(kind, bound, dtype):
    for search, n_axes in head_searches(kind, bound, dtype):
        assert is_exact(headed(search.panels, n_axes), search)


@pytest.mark.parametrize("m", [49, 50, 53, 96])
@pytest.mark.parametrize("bound", HEAD_BOUNDS)
def test_a_batch_of_several_tiles_over_several_windows_of_strips(bound, m, dtype, rng):
    search = search_of("low rank", bound, dtype, rng, 20_011, 12, m, 20)
    assert is_exact(headed(search.panels, 3), search)


@pytest.mark.parametrize("bound", HEAD_BOUNDS)
def test_axes_that_were_fitted_to_other_rows(bound, dtype, rng):
    search = search_of("heavy tails", bound, dtype, rng, 5003, 20, 9, 4)
    assert is_exact(headed(search.panels, 7, np.linalg.qr(rng.normal(size=(20, 7)))[0].T), search)


@pytest.mark.parametrize("bound", HEAD_BOUNDS)
@pytest.mark.parametrize("loosened", ["tail", "rounding"])
def test_a_loosened_bound_fails_on_the_hard_rows(loosened, bound, dtype):
    def is_wrong(search, n_axes):
        loose = headed(search.panels, n_axes)
        codes = loose.head.blocks.reshape(len(loose.blocks), -1, BLOCK_ROWS, 4)[:, :-1]
        if loosened == "tail":
            codes[:, -1, :, 3] = 128 + (codes[:, -1, :, 3] - 128) * 0.8
        else:
            codes[:, 0] = codes[:, 0] & 0xFC
        return not is_exact(loose, search)

    assert any(is_wrong(*case) for kind in ROWS for case in head_searches(kind, bound, dtype))


@pytest.mark.parametrize("source", [PRODUCTS, DISTANCES])
def test_terms_and_a_row_that_is_the_vector(source, dtype, rng):
    search = search_of("low rank", "products", dtype, rng, 6000, 24, 14, 3)._replace(source=source)
    terms = 30 * rng.random(6000) ** 4 if source == DISTANCES else None
    keys = rng.integers(1, 2**63, 6000, np.uint64)
    if source == PRODUCTS:
        search.panels.write(0, 0.9 * oracles.unit(search.panels.take(np.arange(6000))))
        search = search._replace(vectors=oracles.unit(search.vectors))
    search = search._replace(panels=search.panels.with_axes(terms, keys))
    axes = RowFilter(terms=rng.random(14), keys=np.r_[keys[5000:5007], np.zeros(7, np.uint64)])
    panels = headed(search.panels, 7)
    assert_array_equal(panels.top_k(*search[1:], 1, axes)[1][:7, 0], np.arange(5000, 5007))
    assert is_exact(panels, search, axes)
    assert is_exact(filed(panels, 9), search, axes)


@pytest.mark.parametrize("bound", HEAD_BOUNDS)
@pytest.mark.parametrize("kind", ["low rank", "plain", "all alike", "rising"])
def test_full_lists_and_a_head_that_does_not_pay(kind, bound, rng):
    search = search_of(kind, bound, np.float32, rng, 90_001, 44, 6, 5)
    for is_forced in False, True:
        panels = headed(search.panels, 3, is_forced=is_forced)
        assert is_exact(panels, search)
        assert is_exact(panels, search._replace(vectors=search.vectors[:1]), n_threads=2)


@pytest.mark.parametrize("bound", HEAD_BOUNDS)
@pytest.mark.parametrize("kind", ["low rank", "all alike", "rising"])
@pytest.mark.parametrize("visible", [0.0002, 0.01, 0.12])
def test_a_filter_that_leaves_few_blocks(visible, kind, bound, rng):
    """The widest fills the lists. Under the lowest threshold, no block may be lost or repeated."""
    search = search_of(kind, bound, np.float32, rng, 150_001, 12, 7, 30, hidden_share=1 - visible)
    panels = headed(search.panels, 3)
    lowest = search.vectors[:1], search.source, -1e30, 20_000, 1
    for own in panels, filed(panels, 5):
        assert is_exact(own, search)
        assert is_exact(own, search._replace(vectors=search.vectors[:1]), n_threads=2)
        assert_array_equal(*(np.sort(one.within(*lowest)[0]) for one in (own, search.panels)))


@pytest.mark.parametrize("bound", HEAD_BOUNDS)
def test_a_threshold(bound, dtype, rng):
    search = search_of("low rank", bound, dtype, rng, 20_000, 48, 5, 600)
    for floor in search.panels.top_k(*search[1:], 1)[0][0, [5, -1]]:
        panels = headed(search.panels, 11, is_forced=False)
        expected, *others = (
            np.sort(own.within(*search[1:3], floor, 100_000, 1)[0])
            for own in (search.panels, panels, filed(panels, 20))
        )
        for found in others:
            assert_array_equal(found, expected)


@pytest.mark.parametrize("bound", HEAD_BOUNDS)
def test_most_of_the_copy_is_never_read(bound, rng):
    """A block far from the vector claims that its rows are known to be the best."""
    search = search_of("low rank", bound, np.float32, rng, 40_000, 96, 1, 3)
    panels = with_best_head(with_copy(search.panels))
    near = search.panels.top_k(*search[1:3], 100, 1)[1] // BLOCK_ROWS
    expected = search.panels.top_k(*search[1:], 1)
    far = np.setdiff1d(np.arange(len(panels.blocks) // 2, len(panels.blocks)), near)[::40]
    panels.blocks[far], panels.data[far] = 0xFF, np.nan
    assert_array_equal(panels.top_k(*search[1:], 1), expected)
    assert not np.array_equal(
        panels.with_parts(panels.blocks, None, None).top_k(*search[1:], 1), expected
    )


def test_rows_without_leading_axes_get_no_head(rng):
    assert not with_best_head(with_copy(Panels.of(rng.normal(size=(20_000, 96)), "f4"))).has_head


@pytest.mark.parametrize("value", [0, 1e-310, 1e300, np.inf, np.nan])
@pytest.mark.parametrize("bound", HEAD_BOUNDS)
def test_an_outlier_is_left_to_the_full_sweep(value, bound, dtype, rng):
    search = search_of("plain", bound, dtype, rng, 500, 5, 3, 2)
    search.vectors[1] = value
    search.panels.write(77, np.full((1, 5), np.nan))
    assert is_exact(headed(search.panels, 3), search)


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("kind", ROWS)
def test_partitions_are_exact_without_probes_and_with_all(kind, bound, dtype, rng):
    search = search_of(kind, bound, dtype, rng, 1500, 9, 7, 4, hidden_share=0.3)
    for panels in with_copy(search.panels), headed(search.panels, 3):
        panels = filed(panels, 13)
        assert is_exact(panels, search)
        assert is_exact(panels, search, RowFilter(probes=13))


def test_a_shortlist_is_the_same_alone_and_in_a_batch(rng):
    search = search_of("low rank", "masked cosines", np.float32, rng, 80_000, 32, 9, 10)
    panels, guides = headed(search.panels, 11), np.nan_to_num(search.vectors)
    together = panels.top_k(*search[1:], 2, None, guides, 64)[1]
    for i, ids in enumerate(together):
        own = slice(i, i + 1)
        alone = panels.top_k(search.vectors[own], MASKED_COSINES, 10, 1, None, guides[own], 64)
        assert_array_equal(alone[1][0], ids)


@pytest.mark.parametrize("bound", BOUNDS)
def test_damage_still_gives_rows_of_the_store(bound, dtype, rng):
    search = search_of("plain", bound, dtype, rng, 1000, 13, 14, 3, hidden_share=0.1)
    damaged = filed(headed(search.panels, 7), 5)
    damaged.head.blocks[...] = rng.integers(256, size=damaged.head.blocks.shape)
    damaged.partitions.order[::3] = 2**32 - 1
    for how in (None,), (RowFilter(probes=2),), (None, search.vectors, 64):
        assert np.isin(damaged.top_k(*search[1:], 1, *how)[1], np.arange(-1, 1000)).all()
