"""`Embedder.refine`: "local" on the neighbours that another index found."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import EmptyQueryWarning, Index

from .. import oracles
from ..problems import hide, learned_by, regime, table

FIXED = {"ridge": 0.1, "shrinkage": 1.0, "neighbor_weight": 0.5}


@pytest.fixture
def case(rng):
    """An embedder, queries of which some are complete, and 40 rows for each."""
    candidates, queries, complete = regime("tall positive")
    queries[::4] = complete[::4]
    ids = np.array([rng.permutation(len(candidates))[:40] for _ in queries])
    index = Index(candidates, "local", **FIXED)
    return index.embedder(), queries, index.vectors(ids), candidates, ids


@pytest.mark.parametrize("r", [2, 15, 32, 33, 40])
def test_it_is_local_with_those_rows_as_its_sample(case, r):
    embedder, queries, neighbors, candidates, ids = case
    index = Index(candidates, "local", **FIXED)
    expected = [
        learned_by(index, query[None], candidates, own[:r])[0]
        for query, own in zip(queries, ids, strict=True)
    ]
    assert_allclose(embedder.refine(queries, neighbors[:, :r]), expected, atol=1e-7)


def test_one_neighbour_says_nothing(case):
    embedder, queries, neighbors, *_ = case
    assert_allclose(embedder.refine(queries, neighbors[:, :1]), embedder.embed(queries), atol=1e-12)


@pytest.mark.parametrize("metric", ["cosine", "inner_product", "euclidean"])
def test_all_the_rows_give_the_indexs_own_embedding(metric, dtype, rng):
    rows = table(rng)
    index = Index(rows[20:], "local", dtype=dtype, metric=metric, standardize=metric != "cosine")
    queries = hide(rows[:20], 0.4, rng)
    neighbors = np.broadcast_to(index.vectors(), (20, *index.vectors().shape))
    assert_allclose(index.embedder().refine(queries, neighbors), index.embed(queries), atol=2e-3)


@pytest.mark.parametrize("standardize", [False, True])
def test_it_recovers_most_of_what_local_gains(metric, standardize, rng):
    centres = rng.normal(size=(30, 24))
    rows = 3 + centres[rng.integers(30, size=1100)] + 0.2 * rng.normal(size=(1100, 24))
    index = Index(hide(rows[100:], 0.1, rng), "local", metric=metric, standardize=standardize)
    embedder, vectors = index.embedder(), index.vectors()
    queries, truth = hide(rows[:100], 0.5, rng), index.embed(rows[:100])
    first = embedder.embed(queries)
    refined = embedder.refine(queries, vectors[oracles.top_k(first @ vectors.T, 100)[1]])
    before, after, exact = (
        np.median(np.sum((x - truth) ** 2, axis=1)) for x in (first, refined, index.embed(queries))
    )
    assert after - exact < 0.25 * (before - exact)


def test_every_form_of_the_call_agrees(case, monkeypatch):
    embedder, queries, neighbors, *_ = case
    expected = embedder.refine(queries, neighbors)
    assert_array_equal(embedder.refine(queries[1], neighbors[1]), expected[1], strict=True)
    assert_array_equal(embedder.refine(queries[1:2], neighbors[1:2]), expected[1:2], strict=True)
    assert_array_equal(embedder.refine(list(queries[1]), neighbors[1].tolist()), expected[1])
    assert_array_equal(
        embedder.refine(pd.DataFrame(queries), np.asfortranarray(neighbors)), expected
    )
    filled, gaps = np.nan_to_num(queries), np.isnan(queries)
    assert_array_equal(embedder.refine(filled, neighbors, missing=gaps), expected)
    assert_allclose(
        embedder.refine(queries, 1.2 * neighbors[:, ::-1].astype("f4")), expected, atol=1e-5
    )
    assert embedder.refine(queries[:0], neighbors[:0]).shape == (0, queries.shape[1])
    assert_array_equal(pickle.loads(pickle.dumps(embedder)).refine(queries, neighbors), expected)
    monkeypatch.setattr("simcalib._estimators.batches.block_size", lambda *_: 3)
    assert_array_equal(embedder.refine(queries, neighbors), expected)


def test_rows_of_nan_are_passed_over(case):
    embedder, queries, neighbors, *_ = case
    expected = embedder.refine(queries, neighbors[:, 1::2])
    expected[2] = embedder.embed(queries[2])
    neighbors[:, ::2] = neighbors[2] = np.nan
    assert_allclose(embedder.refine(queries, neighbors), expected, atol=1e-12)


@pytest.mark.parametrize("metric", ["cosine", "correlation", "euclidean"])
def test_the_candidates_as_they_were_given_are_refused(metric, rng):
    rows = table(rng)
    embedder = Index(rows, "local", metric=metric, standardize=True).embedder()
    with pytest.raises(ValueError, match=r"pass rows of index.vectors\(\)"):
        embedder.refine(hide(rows[:1], 0.5, rng)[0], rows)


def test_an_empty_query_and_rows_of_zeros(case):
    embedder, queries, neighbors, *_ = case
    queries[1] = np.nan
    with pytest.warns(EmptyQueryWarning):
        found, expected = embedder.refine(queries, 0 * neighbors), embedder.embed(queries)
    assert_allclose(found, expected, atol=1e-12)


def test_bad_neighbours_are_refused(case):
    embedder, queries, neighbors, _, ids = case
    with pytest.raises(TypeError, match=r"floats, not int64.*vectors\(\)"):
        embedder.refine(queries, ids)
    for wrong in neighbors[:, :, 1:], neighbors[:, :0], neighbors[0, 0]:
        with pytest.raises(ValueError, match=r"needs \(queries, at least 1, 37\)"):
            embedder.refine(queries, wrong)
    for wrong in neighbors[1:], neighbors[:1], neighbors[0]:
        with pytest.raises(ValueError, match="there are 20 queries"):
            embedder.refine(queries, wrong)
    with pytest.raises(ValueError, match="there are 1 queries"):
        embedder.refine(queries[1], neighbors)
    for wrong in np.nan, np.inf, 1e200:
        neighbors[3, 5, 1] = wrong
        with pytest.raises(ValueError, match="neighbour 5 of query 3"):
            embedder.refine(queries, neighbors)


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "gaussian"},
        {"estimator": "gaussian", "metric": "euclidean"},
        {"estimator": "projection", "sample": 20},
    ],
)
def test_the_other_estimators_refuse(options, case):
    _, queries, neighbors, candidates, _ = case
    with pytest.raises(ValueError, match=r'nothing to refine.*estimator="local"'):
        Index(candidates, **options).embedder().refine(queries, neighbors)
