"""`partitions`, `probes` and `shortlist`."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import simcalib.numba
from simcalib import Index, evaluate, knn

from ..oracles import recall
from ..problems import hide
from ..records.conftest import make_homes, with_gaps
from ..test_numba import search_all

N = 6000


def clustered(rng, n, d=48):
    centres = np.random.default_rng(1).normal(size=(200, 6))
    causes = centres[rng.integers(200, size=n)] + 0.3 * rng.normal(size=(n, 6))
    mixing = np.random.default_rng(2).normal(size=(6, d))
    return (np.tanh(causes @ mixing / 2) + 0.05 * rng.normal(size=(n, d))).astype(np.float32)


@pytest.fixture(scope="module")
def rows():
    return clustered(np.random.default_rng(0), N)


@pytest.fixture
def queries(rng):
    return hide(clustered(rng, 100), 0.3, rng)


@pytest.fixture(scope="module")
def shared(rows):
    gappy = hide(rows, 0.1, np.random.default_rng(0))
    how = {"metric": "euclidean", "variance_weight": 0.5, "partitions": "auto"}
    return pickle.dumps(Index(gappy, "gaussian", **how))


@pytest.fixture
def index(shared):
    return pickle.loads(shared)


def all_scores(index, queries):
    return index.distance(queries) if index.metric == "euclidean" else index.similarity(queries)


def test_all_probes_are_exact_and_the_default_nearly(rows, queries, learned, metric):
    rows = rows[:3000]
    plain = Index(rows, learned, metric=metric)
    index = Index(rows, learned, metric=metric, partitions="auto")
    assert (index.partitions, plain.partitions, plain.probes) == (110, None, None)
    assert index.probes < 40
    exact = plain.search(queries)
    assert_array_equal(index.search(queries, probes="all"), exact)
    assert recall(index.search(queries)[1], exact[1]) > 0.85
    assert recall(index.search(queries, probes=1)[1], exact[1]) < 0.99


@pytest.mark.parametrize("way", ["plain", "filtered", "loaded", "numba", "neighbors"])
def test_the_default_probes_grow_with_k_and_given_ones_do_not(way, rows, tmp_path):
    index, queries = Index(rows, "gaussian", partitions="auto"), rows[:100]
    if way == "loaded":
        index.save(tmp_path / "index")
        index = Index.load(tmp_path / "index")

    def search(probes):
        if way == "numba":
            return search_all(simcalib.numba.prepare(index, probes=probes), queries, 100)[1]
        if way == "neighbors":
            return index.neighbors(100, range(100), probes=probes)[1]
        allow = np.arange(N) % 50 > 0 if way == "filtered" else None
        return index.search(queries, 100, allow=allow, probes=probes)[1]

    exact = search("all")
    assert recall(search(None), exact) >= 0.95 > recall(search(index.probes), exact)


def test_every_score_is_exact(index, queries):
    scores, ids = index.search(queries, probes=2)
    assert_array_equal(scores, np.take_along_axis(all_scores(index, queries), ids, axis=1))
    assert_array_equal(index.search(queries[3], probes=2), (scores[3], ids[3]))


def test_only_searches_are_approximate(index, queries):
    matrix = index.distance(queries)
    assert len(index.within(queries, 2.5)[1]) == np.sum(matrix <= 2.5) > 500
    given = index.search(queries, compare="given")[0]
    assert_array_equal(given, np.sort(index.distance(queries, compare="given"))[:, :10])
    some = np.arange(200)
    found, exact = (index.neighbors(5, some, probes=own)[1] for own in (1, "all"))
    assert 0.5 < recall(found, exact) < 1
    assert not (found == some[:, None]).any()


@pytest.mark.parametrize("count", [3, 10, 40, 3000])
def test_a_filter_gets_k_rows_if_there_are_k(index, queries, count, rng):
    allowed = rng.choice(N, count, replace=False)
    ids = index.search(queries, allow=allowed, probes=1)[1]
    assert (np.isin(ids, allowed).sum(axis=1) == min(count, 10)).all()
    exact = index.search(queries, allow=allowed, probes="all")[1]
    assert recall(index.search(queries, allow=allowed)[1][:, :3], exact[:, :3]) > 0.9


def test_it_probes_on_past_the_excluded_rows_and_for_a_large_k(index, queries):
    first = index.search(queries, 150, probes=1)[1]
    second = index.search(queries, 10, exclude=first, probes=1)[1]
    assert min(first.min(), second.min()) >= 0
    assert not (first[:, :, None] == second[:, None]).any()


def test_a_written_row_is_found_before_and_after_it_is_filed(index, rng):
    def assert_found(rows, ids):
        assert_array_equal(index.search(rows, 1, probes=1)[1][:, 0], ids)

    more, count = clustered(rng, 2020), index.partitions
    index.add(more[:10])
    index.update([5, 77], hide(more[10:12], 0.0, rng))
    assert_found(more[:12], [*range(N, N + 10), 5, 77])
    index.add(more[20:])
    assert_found(more[20:], N + 10 + np.arange(2000))
    index.remove(range(100, 1100))
    assert len(index._snapshot.store.segments("a test")) == 1
    assert_found(more[:12], [*range(N, N + 10), 5, 77])
    assert index.partitions == count
    index.refit()
    assert index.partitions == round(2 * len(index) ** 0.5)
    assert_found(more[:10], range(N, N + 10))


def test_it_keeps_its_partitions_while_it_has_no_rows(rows):
    index = Index(rows[:200], partitions=4)
    index.remove(range(200))
    index.add(rows[200:300])
    assert (index.estimator, index.partitions) == ("local", 4)
    assert_array_equal(index.search(rows[200:300], 1, probes=1)[1][:, 0], range(200, 300))


@pytest.mark.parametrize("mmap", [False, True])
def test_it_is_saved(index, queries, mmap, tmp_path):
    index.remove([3, 4])
    index.save(tmp_path / "a")
    Index.load(tmp_path / "a", mmap).save(tmp_path / "b")
    for name in "ab":
        loaded = Index.load(tmp_path / name, mmap)
        assert (loaded.partitions, loaded.probes) == (index.partitions, index.probes)
        assert_array_equal(
            loaded.search(queries, probes="all"), index.search(queries, probes="all")
        )
        assert (
            recall(loaded.search(queries, probes=2)[1], index.search(queries, probes=2)[1]) > 0.99
        )


@pytest.mark.parametrize("probes", [None, 1, "all"])
def test_numba(rows, queries, probes):
    index = Index(rows, partitions=60, ridge=0.01, neighbor_weight=1, shrinkage=1)
    kernel = simcalib.numba.prepare(index, probes=probes)
    scores, ids = np.empty(10, np.float32), np.empty(10, np.int64)
    workspace = np.empty(kernel.workspace_size)
    for query in queries[:20]:
        simcalib.numba.search(kernel, query, workspace, scores, ids)
        assert_array_equal((scores, ids), index.search(query, probes=probes))


@pytest.mark.parametrize("n", [1, 3, 700])
def test_equal_rows_and_fewer_rows_than_partitions(n, learned, metric):
    index = Index(np.tile([1.0, 2, 4], (n, 1)), learned, metric=metric, partitions=8)
    assert index.partitions == min(n, 8)
    assert_array_equal(index.search([1, np.nan, 4], min(n, 5), probes=1)[1], range(min(n, 5)))


def test_records_and_knn():
    homes = with_gaps(make_homes(1500))
    exact = knn(homes, metric="mixed")
    assert_array_equal(knn(homes, metric="mixed", partitions=30, probes="all"), exact)
    assert 0.8 < recall(knn(homes, metric="mixed", partitions=30)[1], exact[1]) < 1


def test_evaluate_shows_their_cost(rows):
    found = evaluate(rows[:2500], 0.3, estimators="gaussian", partitions="auto")
    exact, probed = (score.recall for score in found.scores[-2:])
    assert "gaussian probed" in repr(found)
    assert 0.95 * exact < probed != exact


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("partitions is 0", lambda x: Index(x, partitions=0)),
        ("partitions is 'many'", lambda x: Index(x, partitions="many")),
        ("dense candidates in memory", lambda x: Index(scipy.sparse.csr_array(x), partitions=2)),
        ("dense candidates in memory", lambda x: Index(da.from_array(x), partitions=2)),
        ("narrow=True", lambda x: Index(x, partitions=2, narrow=False)),
        ("'masked' takes no partitions", lambda x: Index(x, "masked", partitions=2)),
        ("has no partitions", lambda x: Index(x).search(x, probes=2)),
        ("probes is 0", lambda x: Index(x, partitions=2).search(x, probes=0)),
        ("shortlist is 5", lambda x: Index(x, "local", shortlist=5)),
        ("shortlist is only", lambda x: Index(x, metric="euclidean", shortlist=64)),
    ],
)
def test_refusals(message, call, rows):
    with pytest.raises(ValueError, match=message):
        call(rows[:50])


def test_a_large_index_has_a_head_and_a_shortlist(rng, tmp_path):
    rows, whole = clustered(rng, 40_000, 64), clustered(rng, 200, 64)
    queries, index = hide(whole, 0.5, rng), Index(rows, "local")
    full = Index(rows, "local", narrow=False, **index.weights)
    exact = Index(rows, "local", shortlist=0, **index.weights)
    assert index.shortlist > full.shortlist == exact.shortlist == 0
    assert_array_equal(exact.search(queries), full.search(queries))
    assert_array_equal(index.pairs(0.997), full.pairs(0.997))
    truth, found = full.search(whole)[1], index.search(queries)
    assert recall(found[1], truth) > recall(full.search(queries)[1], truth) - 0.01
    assert_array_equal(found[0], -np.sort(-index.similarity(queries))[:, :10])
    embedded, filled = index.embed(queries), index.fill(queries)
    assert_allclose(
        *(x / np.linalg.norm(x, axis=1)[:, None] for x in (embedded, filled)), atol=1e-4
    )
    index.save(tmp_path / "index")
    loaded = Index.load(tmp_path / "index", mmap=True)
    assert not loaded._snapshot.store.kernel.head.blocks.flags.writeable
    for other in loaded, pickle.loads(pickle.dumps(index)):
        assert_array_equal(other.search(queries), found)
    kernel, scores, ids = simcalib.numba.prepare(index), np.empty(10, "f4"), np.empty(10, int)
    simcalib.numba.search(kernel, queries[0], np.empty(kernel.workspace_size), scores, ids)
    assert_array_equal(ids, found[1][0])
