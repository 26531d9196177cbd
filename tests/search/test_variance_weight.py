"""A row's variance in its scores, in every call that gives scores."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import simcalib
import simcalib.numba
from simcalib import Index, knn
from simcalib._stores.quantized import LEAST_ROWS
from simcalib.sklearn import CalibratedNeighborsTransformer, NearestNeighbors

from .. import oracles
from ..problems import hide, scores_of

WEIGHT = 0.7


@pytest.fixture(params=["cosine", "correlation", "euclidean"])
def metric(request):
    return request.param


def uneven(rng, n=300, d=12):
    """The truth, and the same with gaps. The first tenth of the rows have none."""
    truth = rng.normal(size=(n, 4)) @ rng.normal(size=(4, d)) + rng.normal(0.5, 0.5, (n, d))
    gaps = rng.random((n, d)) < 0.95 * rng.beta(0.5, 1, (n, 1))
    gaps[: n // 10], gaps[np.arange(n), rng.integers(d, size=n)] = False, False
    return truth, np.where(gaps, np.nan, truth)


def best_first(index, scores, k):
    sign = -1 if index.metric == "euclidean" else 1
    values, ids = oracles.top_k(sign * scores, k)
    return sign * values, ids


def test_scores_follow_the_definition(metric, learned, rng):
    rows, queries = np.split(uneven(rng)[1], [260])
    index = Index(rows, learned, metric=metric, variance_weight=WEIGHT)
    (a, a_std), (b, b_std) = (index.fill(x, return_std=True) for x in (queries, rows))
    a_terms, b_terms = (WEIGHT * np.sum(std**2, axis=1) for std in (a_std, b_std))
    if metric == "euclidean":
        expected = np.sqrt(cdist(a, b, "sqeuclidean") + a_terms[:, None] + b_terms)
    else:
        a, b = (x - (metric == "correlation") * x.mean(axis=1, keepdims=True) for x in (a, b))
        squares = np.outer(np.sum(a * a, axis=1) + a_terms, np.sum(b * b, axis=1) + b_terms)
        expected = a @ b.T / np.sqrt(squares)
    assert_allclose(scores_of(index, queries), expected, atol=1e-6)
    assert_array_equal(scores_of(index, queries, return_std=True)[0], scores_of(index, queries))
    assert index.weights["variance_weight"] == WEIGHT


def test_without_a_weight_the_fills_alone_are_scored(metric, rng):
    rows, queries = np.split(hide(uneven(rng)[0], 0.3, rng), [260])
    index = Index(rows, metric=metric, variance_weight=0)
    expected = oracles.scores(metric, index.fill(queries), index.fill(rows))
    assert_allclose(scores_of(index, queries), expected, atol=1e-6)
    assert index.weights["variance_weight"] == 0


def test_the_inner_product_has_no_term(rng):
    rows = uneven(rng)[1]
    weighted, plain = (Index(rows, metric="inner_product", variance_weight=w) for w in (1, None))
    assert_array_equal(weighted.similarity(rows), plain.similarity(rows))


def test_a_stored_row_is_itself_and_the_matrix_is_valid(metric, learned, dtype, rng):
    rows = uneven(rng)[1].astype(dtype)
    rows[-1] = rows[-2]
    index = Index(rows, learned, metric=metric, variance_weight=WEIGHT)
    matrix, tolerance = scores_of(index, rows).astype(float), 100 * np.finfo(dtype).eps ** 0.75
    assert_allclose(matrix, matrix.T, atol=tolerance)
    assert_allclose(matrix.diagonal(), metric != "euclidean", atol=tolerance)
    assert_array_equal(index.search(rows, 1)[1][:, 0], np.r_[:299, 298])
    if metric == "euclidean":
        assert not matrix.diagonal().any()
        centring = np.eye(300) - 1 / 300
        matrix = -centring @ matrix**2 @ centring
    else:
        assert_allclose(index.matrix(rows[:0]), matrix, atol=tolerance)
    values = np.linalg.eigvalsh(matrix)
    assert values[0] > -tolerance * values[-1]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("narrow", [False, True])
def test_search_is_the_top_of_the_matrix(metric, narrow, rng):
    rows = uneven(rng, LEAST_ROWS + 50, 64)[1].astype("f4")
    options = {"ridge": 0.01, "variance_weight": WEIGHT, "narrow": narrow, "transform": None}
    index = Index(rows[:-20], "gaussian", metric=metric, **options)
    assert ("Screened" in type(index._snapshot.store.kernel).__name__) == narrow
    queries = rows[-40:]
    expected = best_first(index, scores_of(index, queries), 7)
    assert_array_equal(index.search(queries, 7), expected)
    assert_array_equal(np.swapaxes([index.search(query, 7) for query in queries], 0, 1), expected)


def test_every_call_agrees_with_the_matrix(metric, learned, rng):
    rows = uneven(rng, 150)[1]
    index = Index(rows, learned, metric=metric, variance_weight=WEIGHT)
    matrix, is_distance = scores_of(index, rows), metric == "euclidean"
    others = np.where(np.eye(150), np.inf if is_distance else -np.inf, matrix)
    assert_allclose(index.neighbors(4), best_first(index, others, 4), atol=1e-7)
    threshold = np.quantile(matrix, 0.1 if is_distance else 0.9) + 1e-6
    is_near = matrix <= threshold if is_distance else matrix >= threshold
    first, second, scores = index.pairs(threshold)
    assert len(first) == np.triu(is_near, 1).sum()
    assert_allclose(scores, matrix[first, second], atol=1e-7)
    starts, scores, ids = index.within(rows, threshold)
    assert_array_equal(np.diff(starts), is_near.sum(axis=1))
    assert_allclose(scores, matrix[np.repeat(np.arange(150), np.diff(starts)), ids], atol=1e-7)
    odd = index.search(rows, 3, allow=np.arange(1, 150, 2))
    assert_allclose(odd[0], best_first(index, matrix[:, 1::2], 3)[0], atol=1e-7)


def test_vectors_rank_as_search_does(metric, rng):
    rows, queries = np.split(uneven(rng)[1], [260])
    index = Index(rows, metric=metric, variance_weight=WEIGHT)
    products = index.embed(queries) @ index.vectors().T
    assert_array_equal(oracles.top_k(products, 5)[1], index.search(queries, 5)[1])


def test_numba_and_dask_count_it(metric, rng):
    rows = uneven(rng)[1]
    index = Index(rows[:260], metric=metric, variance_weight=WEIGHT)
    kernel = simcalib.numba.prepare(index)
    scores, ids, workspace = np.empty(3), np.empty(3, np.int64), np.empty(kernel.workspace_size)
    for query in rows[240:]:
        simcalib.numba.search(kernel, query, workspace, scores, ids)
        assert_array_equal((scores, ids), index.search(query, 3))
    spread = Index(da.from_array(rows[:260], (100, 12)), metric=metric, variance_weight=WEIGHT)
    assert_allclose(spread.search(rows[240:]), index.search(rows[240:]), atol=1e-7)
    assert_allclose(scores_of(spread, rows[240:]), scores_of(index, rows[240:]), atol=1e-7)


def test_writes_and_files_keep_it(metric, tmp_path, rng):
    rows = uneven(rng)[1]
    index = Index(rows[30:200], metric=metric, variance_weight="auto")
    index.add(rows[200:])
    index.add(rows[:30])
    index.remove([3, 200])
    stored = np.delete(np.roll(rows, -30, axis=0), [3, 200], axis=0)
    index.save(tmp_path / "index")
    copies = [Index.load(tmp_path / "index", mmap) for mmap in (False, True)]
    for other in *copies, pickle.loads(pickle.dumps(index)):
        assert_allclose(other.search(rows), index.search(rows), atol=1e-9)
    for _ in range(2):
        assert index.weights["variance_weight"] > 0
        assert_array_equal(index.search(stored, 1)[1][:, 0], index.ids)
        index.refit()


def test_the_scikit_learn_classes_count_it_by_default(rng):
    rows = uneven(rng)[1]
    expected = Index(rows, metric="euclidean", variance_weight="auto").neighbors(5)
    assert_allclose(NearestNeighbors().fit(rows).kneighbors(), expected)
    graph = CalibratedNeighborsTransformer(n_neighbors=5, metric="euclidean").fit_transform(rows)
    assert_array_equal(graph.indices.reshape(300, 6)[:, 0], np.arange(300))
    assert_allclose(graph.data.reshape(300, 6)[:, 1:], expected[0])


def test_it_finds_more_true_neighbours_among_uneven_gaps(metric, rng):
    truth, rows = uneven(rng, 1500, 20)
    wanted = knn(truth[:150], truth[150:], metric=metric)[1]
    queries = hide(truth[:150], 0.2, rng)
    auto, alone = (
        oracles.recall(knn(queries, rows[150:], metric=metric, variance_weight=w)[1], wanted)
        for w in ("auto", 0)
    )
    assert auto > alone + 0.02


def test_nearly_empty_rows_crowd_out_nothing(rng):
    truth = uneven(rng, 1200)[0]
    lone = np.where(np.arange(12) == 0, truth[:20], np.nan)
    rows = np.vstack([hide(truth[200:], 0.1, rng), lone])
    queries = np.where(np.arange(12) < 2, truth[:200], np.nan)
    assert np.mean(knn(queries, rows, 1, "euclidean")[1] >= 1000) <= 0.02
    grown = Index(rows[:1000], metric="euclidean")
    grown.add(lone)
    for index in grown, Index(rows, metric="euclidean"):
        assert np.mean(index.search(queries, 1)[1] >= 1000) <= 0.02


@pytest.mark.parametrize("weight", [-1, np.nan, "half", np.inf])
def test_a_wrong_weight_is_refused(weight):
    with pytest.raises((TypeError, ValueError), match="variance_weight"):
        Index([[1, np.nan], [2, 3]], variance_weight=weight)
