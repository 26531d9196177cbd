import gc
import pickle
import weakref

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index

from ..problems import regime
from ..processes import run

# The cluster's sockets and threads close in their own time.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module", autouse=True)
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as local, Client(local):
        yield


@pytest.mark.filterwarnings("ignore:estimator .* ignores")
@pytest.mark.parametrize("sample", [None, 60])
def test_results_equal_those_in_memory(estimator, sample):
    candidates, queries, _ = regime("tall")
    candidates[100] = candidates[3]  # a tie across blocks
    blocks = da.from_array(candidates, chunks=((50, 0, 3, 40, 37), (7, 5)))
    spread, local = (Index(rows, estimator, sample=sample) for rows in (blocks, candidates))
    assert spread.weights == local.weights
    assert_allclose(spread.similarity(queries), local.similarity(queries), atol=1e-10)
    for k in 5, 130:
        assert_array_equal(spread.search(queries, k)[1], local.search(queries, k)[1])
    assert_allclose(spread.diagnose(queries).moved, local.diagnose(queries).moved, atol=1e-9)


def test_ids_filters_and_thresholds_equal_those_in_memory(estimator, rng):
    candidates, queries, _ = regime("tall")
    ids = np.array([f"row {i}" for i in range(len(candidates))])
    blocks = da.from_array(candidates, chunks=((50, 0, 3, 40, 37), 12))
    spread, local = (Index(rows, estimator, ids=ids) for rows in (blocks, candidates))
    filters = {"allow": rng.random(len(ids)) < 0.4, "exclude": local.search(queries, 9)[1]}
    for call in (
        lambda index: index.search(queries, 60, **filters),
        lambda index: index.within(queries, 0.3, **filters),
        lambda index: index.pairs(0.6),
    ):
        for found, wanted in zip(call(spread), call(local), strict=True):
            assert found.size > 0
            assert found == pytest.approx(wanted, abs=1e-10)


def test_fitting_gathers_no_rows(monkeypatch):
    monkeypatch.delattr("simcalib._stores.dask.DaskStore.take")
    monkeypatch.delattr(da.Array, "__array__")
    index = Index(da.ones((900, 4), chunks=100, dtype="f4"), "projection")
    assert (index.dtype, index.search([1, np.nan, 1, 1], 2)[1].tolist()) == (np.float32, [0, 1])


def test_errors_give_the_position_or_the_remedy(tmp_path):
    rows = np.ones((30, 2))
    index = Index(da.from_array(rows.copy(), chunks=10))
    with pytest.raises(ValueError, match="save needs the candidates in memory"):
        index.save(tmp_path / "index")
    with pytest.raises(ValueError, match="remove needs the candidates in memory"):
        index.remove(0)
    with pytest.raises(ValueError, match="cannot work on a Dask array"):
        Index(da.from_array(rows, chunks=10), solver="cg")
    rows[25, 1] = np.nan
    with pytest.raises(ValueError, match=r"candidates\[25, 1\] is missing"):
        Index(da.from_array(rows, chunks=10), "projection")
    rows[26, 0] = np.inf
    with pytest.raises(ValueError, match=r"candidates\[26, 0\] is infinite"):
        Index(da.from_array(rows, chunks=10), metric="euclidean")


def test_a_pickle_outlives_its_index(estimator):
    candidates, queries, _ = regime("tall")
    index = Index(da.from_array(candidates, chunks=40), estimator)
    expected, pickled = index.similarity(queries), pickle.dumps(index)
    del index
    gc.collect()
    assert_allclose(pickle.loads(pickled).similarity(queries), expected, atol=1e-12)


def test_with_query_planning(valid_estimator):
    printed = run(
        f"""
        import dask.array as da, numpy as np, simcalib
        rows = np.random.default_rng(0).random((90, 6))
        query = np.where(np.arange(6) % 2, rows[7], np.nan)
        blocks = da.from_array(rows, chunks=(20, 4))
        a, b = (simcalib.Index(each, {valid_estimator!r}) for each in (blocks, rows))
        print(da.array_expr_enabled(), np.allclose(a.similarity(query), b.similarity(query)))
        """,
        DASK_ARRAY__QUERY_PLANNING="True",
    )
    assert printed == "True True\n"


def test_the_blocks_go_with_the_index_without_a_garbage_collection():
    index = Index(da.ones((90, 4), chunks=30), "masked")
    blocks = weakref.ref(index._snapshot.store._blocks)
    gc.disable()
    try:
        del index
        assert blocks() is None
    finally:
        gc.enable()
