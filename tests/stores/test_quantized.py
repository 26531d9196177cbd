"""An index with the 8-bit copy answers as one without it, whatever else it does."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import simcalib.numba
from simcalib import EmptyQueryWarning, Index
from simcalib._io import container
from simcalib._kernels.scanning.screened import ScreenedPanels
from simcalib._stores.quantized import LEAST_ROWS

from .. import oracles
from ..problems import PAIRINGS, hide

N, D = LEAST_ROWS + 453, 43
WEIGHTS = {"gaussian": {"ridge": 0.01}, "local": {"ridge": 0.01, "neighbor_weight": 1}}


@pytest.fixture
def rows(rng):
    return (1 + rng.normal(size=(N, 8)) @ rng.normal(size=(8, D))).astype(np.float32)


@pytest.fixture
def queries(rows, rng):
    return np.vstack([hide(rows[:20] + 0.1, 0.2, rng), rows[20:30]])


def has_copy(index):
    return isinstance(index._snapshot.store.segments("a test")[0].kernel, ScreenedPanels)


def assert_alike(index, other, queries):
    assert_array_equal(index.search(queries, 3), other.search(queries, 3))
    for query in queries[::3]:
        assert_array_equal(index.search(query, 3), other.search(query, 3))


@pytest.mark.parametrize(("estimator", "metric"), PAIRINGS)
def test_a_search_is_the_top_of_all_the_scores(rows, queries, estimator, metric, dtype):
    rows[100:2000:50] = rows[20]
    options = {"metric": metric, "dtype": dtype, **WEIGHTS.get(estimator, {})}
    index = Index(rows, estimator, **options)
    assert has_copy(index)
    assert_alike(index, Index(rows, estimator, narrow=False, **options), queries)
    sign = -1 if metric == "euclidean" else 1
    scores = index.distance(queries) if metric == "euclidean" else index.similarity(queries)
    best, ids = oracles.top_k(sign * scores, 3)
    assert_array_equal(index.search(queries, 3), (sign * best, ids))


def test_filled_and_empty_rows(rows, queries, rng):
    gappy = hide(rows, 0.1, rng)
    gappy[::100] = np.nan
    with pytest.warns(EmptyQueryWarning):
        narrow, full = (
            Index(gappy, "local", metric="euclidean", narrow=flag, **WEIGHTS["local"])
            for flag in (True, False)
        )
    assert has_copy(narrow)
    assert_alike(narrow, full, np.vstack([queries, np.nanmedian(gappy, axis=0)]))
    assert_array_equal(narrow.neighbors(2), full.neighbors(2))


def test_it_is_made_only_where_it_pays(rows, rng):
    assert not has_copy(Index(rows, narrow=False))
    assert not has_copy(Index(rows[: LEAST_ROWS - 1]))
    assert not has_copy(Index(rows[:, :39]))
    assert has_copy(Index(rows[:, :12], dtype=np.float64))
    assert not has_copy(Index(hide(rows, 0.1, rng), "masked"))
    with pytest.raises(TypeError, match="narrow"):
        Index(rows, narrow="no")


@pytest.mark.parametrize("narrow", [True, False])
@pytest.mark.parametrize("how", ["read", "mmap", "pickle"])
def test_it_is_saved_and_added_to(rows, queries, narrow, how, tmp_path):
    def reloaded(index):
        index.save(tmp_path / "index")
        if how == "pickle":
            return pickle.loads(pickle.dumps(index))
        return Index.load(tmp_path / "index", how == "mmap")

    index, full = (
        Index(rows[:500], "masked", narrow=narrow),
        Index(rows[:500], "masked", narrow=False),
    )
    for more in rows[500:], 1e3 + rows[:50]:
        index = reloaded(index)
        index.add(more)
        full.add(more)
        assert has_copy(index) == has_copy(reloaded(index)) == narrow
        assert_alike(reloaded(index), full, np.vstack([queries, more[:3]]))


def test_a_map_uses_the_files_own_copy(rows, tmp_path):
    Index(rows).save(tmp_path / "index")
    assert not Index.load(tmp_path / "index", True)._snapshot.store.kernel.blocks.flags.writeable


def test_saving_a_map_mends_its_copy(rows, tmp_path):
    index = Index(rows)
    index._snapshot.store.kernel.blocks[50] = 0
    index.save(tmp_path / "damaged")
    Index.load(tmp_path / "damaged", True).save(tmp_path / "mended")
    found = [Index.load(tmp_path / name).search(rows[1605], 1)[1] for name in ("damaged", "mended")]
    assert found[0] != found[1] == 1605


def test_a_format_1_file_gets_a_copy_unless_it_is_mapped(rows, queries, tmp_path, monkeypatch):
    full = Index(rows, "projection", narrow=False)
    full.save(tmp_path / "index")
    header, arrays, _ = container.read(tmp_path / "index", False, ())
    del header["store"]
    monkeypatch.setattr(container, "VERSION", 1)
    container.write(tmp_path / "index", header, arrays)
    for mmap in False, True:
        index = Index.load(tmp_path / "index", mmap)
        assert has_copy(index) != mmap
        assert_alike(index, full, queries)


def test_a_gap_added_to_a_masked_index_ends_the_copy(rows, queries):
    narrow, full = (Index(rows, "masked", narrow=flag) for flag in (True, False))
    for index in narrow, full:
        index.add(queries)
    assert_alike(narrow, full, queries)


def test_dask_blocks_have_their_own(rows, queries):
    index = Index(da.from_array(rows, chunks=(LEAST_ROWS, D)), "masked")
    kinds = index._snapshot.store._blocks.map_stores(lambda block: type(block.kernel))
    assert [kind is ScreenedPanels for kind in kinds] == [True, False]
    assert_alike(index, Index(rows, "masked", narrow=False), queries[18:])


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_numba_screens_in_its_own_workspace(rows, queries, metric):
    index = Index(rows, "local", metric=metric, **WEIGHTS["local"])
    kernel = simcalib.numba.prepare(index)
    scores, ids = np.empty(3, np.float32), np.empty(3, np.int64)
    workspace = np.empty(kernel.workspace_size)
    for query in queries:
        simcalib.numba.search(kernel, query, workspace, scores, ids)
        assert_array_equal((scores, ids), index.search(query, 3))
