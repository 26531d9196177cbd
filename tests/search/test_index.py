"""What `Index` promises for every estimator."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib

from .. import oracles
from ..problems import hide, random_problem, regime

SEEDS = range(25)


@pytest.mark.filterwarnings("ignore:estimator .* ignores")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("sample", [None, 5])
def test_results_are_valid_and_come_from_the_embedding(seed, sample, valid_estimator, dtype):
    candidates, queries, _ = random_problem(seed)
    index = simcalib.Index(candidates, valid_estimator, dtype=dtype, sample=sample)
    found, embedded, eps = index.similarity(queries), index.embed(queries), np.finfo(dtype).eps
    kernel = oracles.cosine(candidates, candidates)
    assert oracles.least_bordered_eigenvalue(kernel, found) > -20 * len(kernel) * eps
    assert np.linalg.norm(embedded, axis=1).max() <= 1 + 20 * eps
    assert_allclose(embedded @ oracles.unit(candidates).T, found, atol=20 * eps)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_complete_query_gives_the_plain_cosine(seed, estimator):
    candidates, _, complete = random_problem(seed)
    index = simcalib.Index(candidates, estimator)
    assert_allclose(index.similarity(complete), oracles.cosine(complete, candidates), atol=1e-14)
    assert set(index.diagnose(complete).tolist()) == {("complete", 0, 0, 0, complete.shape[1])}


@pytest.mark.parametrize("seed", SEEDS)
def test_scale_and_batch_change_nothing(seed, estimator):
    candidates, queries, complete = random_problem(seed)
    rng = np.random.default_rng(seed)
    index = simcalib.Index(candidates, estimator)
    expected = index.similarity(queries)

    def rescaled(rows):
        return rows * 10 ** rng.uniform(-50, 50, (len(rows), 1))

    found = simcalib.Index(rescaled(candidates), estimator).similarity(rescaled(queries))
    assert_allclose(found, expected, atol=1e-7)
    assert_allclose([index.similarity(query) for query in queries], expected, atol=1e-7)
    mixed = np.stack([complete, queries], axis=1).reshape(-1, queries.shape[1])
    assert_allclose(index.similarity(mixed)[1::2], expected, atol=1e-7)


@pytest.mark.parametrize("m", [1, 5, 300])
def test_the_thread_count_changes_nothing(m, estimator, rng):
    candidates = rng.random((30_000 if m == 1 else 6000, 70))
    queries = hide(rng.random((m, 70)), 0.5, rng)
    one, *others = (
        simcalib.Index(candidates, estimator, n_threads=n_threads).search(queries)
        for n_threads in (1, 2, 5)
    )
    for scores, ids in others:
        assert_allclose(scores, one[0], atol=1e-10)
        assert_array_equal(ids, one[1])


def test_a_batch_of_many_blocks_equals_its_rows(estimator, rng, monkeypatch):
    candidates, queries = rng.random((40, 9)), hide(rng.random((150, 9)), 0.5, rng)
    index = simcalib.Index(candidates, estimator)
    whole = index.similarity(queries), *index.search(queries), index.diagnose(queries).moved
    monkeypatch.setattr("simcalib._runtime.blocks.BLOCK_WORK", 1)
    blocks = index.similarity(queries), *index.search(queries), index.diagnose(queries).moved
    for found, expected in zip(blocks, whole, strict=True):
        assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("k", [1, 7, 130])
def test_search_returns_the_best_of_similarity(k, estimator, dtype):
    candidates, queries, _ = regime("tall")
    index = simcalib.Index(candidates, estimator, dtype=dtype)
    scores, ids = index.search(queries, k)
    assert (scores.dtype, ids.dtype) == (dtype, np.int64)
    assert_array_equal((scores, ids), oracles.top_k(index.similarity(queries), k))


def test_duplicates_tie_exactly_and_the_lower_id_wins(estimator, dtype):
    candidates, queries, _ = regime("tall")
    index = simcalib.Index(np.tile(candidates[:37], (3, 1)), estimator, dtype=dtype)
    for batch in queries, queries[:1]:
        scores, ids = index.search(batch, 3)
        assert_array_equal(ids, ids[:, :1] + np.array([0, 37, 74]))
        assert not np.ptp(scores, axis=1).any()


def test_masked_is_the_raw_estimate_and_has_no_embedding():
    candidates, queries, _ = regime("mostly zero", missing=0.9)
    queries[:, 0] = 1
    index = simcalib.Index(candidates, "masked")
    expected = oracles.masked_cosine(queries, candidates)
    assert_allclose(index.similarity(queries), expected, atol=1e-14)
    info = index.diagnose(queries)
    assert (set(info.status), set(info.moved), index.solver) == ({"raw"}, {0}, None)
    with pytest.raises(ValueError, match=r'no embedding.*estimator="projection"'):
        index.embed(queries)


def test_a_one_dimensional_query_gives_one_dimensional_results(valid_estimator):
    candidates, queries, _ = regime("tall")
    index = simcalib.Index(candidates, valid_estimator)
    for method in index.similarity, index.embed, lambda q: index.search(q)[1]:
        assert_array_equal(method(queries[0]), method(queries[:1])[0], strict=True)
    assert index.diagnose(queries[0]).n_observed == np.isfinite(queries[0]).sum()


def test_one_plain_query_skips_the_reading_and_gets_the_same(estimator, dtype, monkeypatch):
    candidates, queries, complete = regime("tall")
    index = simcalib.Index(candidates, estimator, dtype=dtype)
    for query in queries[0], np.float32(queries[:1]), complete[0]:
        general = index.search(query, 4, missing=[])
        vector = None if estimator == "masked" else index.embed(query, missing=[])
        with monkeypatch.context() as patch:
            patch.delattr("simcalib._search.snapshot.Snapshot.read_queries")
            for found, expected in zip(index.search(query, 4), general, strict=True):
                assert_array_equal(found, expected, strict=True)
            if vector is not None:
                assert_array_equal(index.embed(query), vector, strict=True)
    with pytest.warns(simcalib.EmptyQueryWarning):
        index.search(np.zeros(12))
    with pytest.raises(ValueError, match=r"queries\[0\] is infinite"):
        index.search(np.full(12, np.inf))


@pytest.mark.parametrize(
    ("estimator", "options", "named"),
    [
        (
            "gaussian",
            {"solver": "cg", "tol": 1e-3, "sample": 50},
            "solver='cg', tol=0.001, sample=50",
        ),
        ("local", {"max_iter": 9, "sample": 50}, "max_iter=9"),
        ("masked", {"solver": "newton", "sample": 50}, "solver='newton', sample=50"),
    ],
)
def test_a_warning_names_the_options_that_are_ignored(estimator, options, named):
    candidates, queries, _ = regime("tall")
    with pytest.warns(UserWarning, match=f"^estimator '{estimator}' ignores {named};") as caught:
        index = simcalib.Index(candidates, estimator, **options)
    assert [warning.filename for warning in caught] == [__file__]
    used = {name: value for name, value in options.items() if name not in named}
    assert_array_equal(
        index.similarity(queries), simcalib.Index(candidates, estimator, **used).similarity(queries)
    )


def test_similarity_fills_and_returns_out():
    candidates, queries, _ = regime("tall")
    index = simcalib.Index(candidates)
    for batch in queries, queries[0]:
        expected = index.similarity(batch)
        out = np.empty_like(expected)
        assert index.similarity(batch, out=out) is out
        assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ([[0, 0, 0]] * 2, "is a list"),
        (np.zeros((3, 2)), r"of shape \(3, 2\)"),
        (np.zeros((2, 3), np.float32), "is float32"),
        (np.zeros((2, 3), ">f8"), "is >f8"),
        (np.zeros((2, 3), order="F"), "strided"),
        (np.frombuffer(bytes(48)).reshape(2, 3), "read-only"),
    ],
)
def test_an_unfit_out_is_refused(out, cause):
    with pytest.raises((TypeError, ValueError), match=rf"out .*{cause}.*float64 .* \(2, 3\)"):
        simcalib.Index(np.eye(3)).similarity(np.ones((2, 3)), out=out)


def test_a_refused_call_leaves_out_alone(monkeypatch):
    monkeypatch.setattr("simcalib._runtime.blocks.BLOCK_WORK", 1)
    index, queries, out = simcalib.Index(np.eye(3)), np.ones((100, 3)), np.zeros((100, 3))
    with pytest.raises(ValueError, match="out overlaps queries"):
        index.similarity(queries, out=queries)
    queries[99, 0] = np.inf
    with pytest.raises(ValueError, match=r"queries\[99, 0\]"):
        index.similarity(queries, out=out)
    assert not out.any()


def test_the_index_owns_its_candidates_and_pickles(estimator):
    candidates, queries, _ = regime("tall")
    index = simcalib.Index(candidates, estimator)
    expected = index.similarity(queries)
    candidates[:] = 1
    assert_array_equal(pickle.loads(pickle.dumps(index)).similarity(queries), expected)
    assert (len(index), index.shape, index.estimator) == (130, (130, 12), estimator)


def test_memory_is_one_copy_of_the_candidates_and_bounded_scratch(estimator, rng):
    candidates = np.asfortranarray(rng.random((400_000, 32), np.float32))
    queries = hide(rng.random((64, 32)), 0.5, rng)
    tracemalloc.start()
    try:
        index = simcalib.Index(candidates, estimator, n_threads=2)
        kept, fit_peak = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        index.search(queries)
        search_peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert kept < candidates.nbytes + 2**20
    assert fit_peak < kept + 2**24
    assert search_peak < kept + 2**20
