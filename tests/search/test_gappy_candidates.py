"""Every call works on an index of rows with gaps, and on the tables that strain it."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import EmptyQueryWarning, Index, knn
from simcalib.numba import embed, prepare, search

from .. import oracles
from ..problems import hide, scores_of, table

nan = np.nan


@pytest.fixture
def rows(rng):
    """No row is complete."""
    return hide(table(rng, 130), 0.25, rng)


def with_entries(rows, where, value):
    rows = rows.copy()
    rows[where] = value
    return rows


HARD_TABLES = {
    "an empty column": lambda X: with_entries(X, np.s_[:, 3], nan),
    "a constant column": lambda X: with_entries(X, np.s_[:, 3], 0.1),
    "two columns never together": lambda X: with_entries(
        with_entries(X, np.s_[::2, 0], nan), np.s_[1::2, 1], nan
    ),
    "fewer rows than columns": lambda X: X[:6],
    "two rows": lambda X: X[:2],
    "one column": lambda X: np.nan_to_num(X[:, :1], nan=1),
    "duplicates": lambda X: X[np.arange(120) % 3],
    "all alike": lambda X: X * 0 + 7,
    "an outlier": lambda X: with_entries(X, (5, 2), -1e11),
    "spreads that differ by 1e6": lambda X: X * np.logspace(0, 6, 10),
}


@pytest.mark.filterwarnings("ignore:column .* spreads")
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("case", HARD_TABLES)
@pytest.mark.filterwarnings("ignore:fewer than 10 distinct rows")
def test_hard_tables(case, standardize, metric, learned, rows):
    X = HARD_TABLES[case](rows)
    index = Index(X, learned, metric=metric, standardize=standardize, variance_weight=0)
    filled, std = index.fill(X, return_std=True)
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])
    is_known = ~np.isnan(X).all(axis=0)
    # A few entries that are all equal say nothing of their column's spread.
    counts = np.isfinite(np.unique(np.nan_to_num(X, nan=np.inf), axis=0)).sum(axis=0)
    is_lone = (counts < 10) & (np.fmin.reduce(X) == np.fmax.reduce(X)) & np.isnan(X).any(axis=0)
    assert_array_equal(np.isfinite(std).all(axis=0), is_known & ~is_lone)

    seen, X_known = filled[:, is_known], X[:, is_known]
    if standardize:
        is_constant = np.nanmax(X_known, axis=0) == np.nanmin(X_known, axis=0)
        centred = (seen - np.nanmean(X_known, 0)) / np.where(is_constant, 1, np.nanstd(X_known, 0))
        seen = np.where(is_constant, 0, centred)
    expected = oracles.masked_scores(metric, seen[:4], seen)
    found, std = scores_of(index, X[:4], return_std=True)
    assert_allclose(found, expected, atol=1e-7 * np.abs(expected).max() + 1e-12)
    assert np.isfinite(std).all()


def test_a_column_that_no_candidate_has_is_left_out(learned, metric, rows):
    index = Index(with_entries(rows, np.s_[:, 3], nan), learned, metric=metric, standardize=True)
    assert_array_equal(*(scores_of(index, with_entries(rows, np.s_[:, 3], x)) for x in (1e9, 0)))
    with pytest.raises(ValueError, match=r"rows\[3\] is in a column that was empty"):
        index.add(np.ones(10))
    only_that = with_entries(np.full(10, nan), 3, 5)
    with pytest.warns(EmptyQueryWarning):
        assert_array_equal(index.search(only_that)[1], -1)
    assert index.fill(only_that)[3] == 5
    assert np.isfinite(index.fill(only_that)).all()


@pytest.mark.parametrize("convert", [np.array, sp.csr_array])
def test_add_refuses_a_column_of_which_the_model_knows_nothing(convert, learned, rows):
    X = with_entries(rows, np.s_[:, 3], nan)
    index = Index(X, learned)
    index.add(convert(X[:3]))
    with pytest.raises(ValueError, match=r"rows\[1, 3\] is in a column that was empty"):
        index.add(convert(with_entries(X[:3], (1, 3), 50)))


@pytest.mark.parametrize("value", [0, nan])
def test_news_in_a_constant_or_empty_column_changes_no_fill(value, learned, rows):
    index = Index(with_entries(rows, np.s_[:, 3], value), learned)
    found = [index.fill(with_entries(rows[:9], np.s_[:, 3], x), return_std=True) for x in (0, 100)]
    assert_array_equal(*np.delete(found, 3, axis=-1))


def test_a_column_too_rare_for_the_sample_is_still_learned(rng):
    X = 100 + rng.normal(size=(40_000, 3))
    X[np.argsort(np.random.default_rng(0).random(40_000))[:-3], 0] = nan  # all but the last drawn
    assert_allclose(Index(X, "gaussian").fill(X[:50])[:, 0], 100, atol=5)


def test_zeros_with_gaps_have_no_direction_as_a_candidate_either(learned, rows):
    X = with_entries(rows, 0, 0 * rows[0])
    assert_array_equal(Index(X, learned).vectors([0]), 0)


def test_an_empty_row_is_never_returned(gappy_estimator, metric, rows):
    X = with_entries(rows[:20], [4, 11], nan)
    with pytest.warns(EmptyQueryWarning, match="row 4 of candidates and 1 more") as caught:
        index = Index(X, gappy_estimator, metric=metric)
    assert len(caught) == 1
    with pytest.warns(EmptyQueryWarning, match="row 1 of rows"):
        index.add(X[3:5])
    worst = np.inf if metric == "euclidean" else -np.inf
    scores, ids = index.search(np.ones(10), 22)
    assert sorted(ids[:19]) == sorted(set(range(22)) - {4, 11, 21})
    assert_array_equal((scores[19:], ids[19:]), [[worst] * 3, [-1] * 3])
    assert_array_equal(scores_of(index, np.ones(10))[[4, 11, 21]], 0 if metric == "cosine" else nan)
    scores, ids = index.neighbors(3)
    assert not np.isin(ids, [4, 11, 21]).any()
    assert_array_equal((scores[4], ids[4]), [[0 if metric == "cosine" else worst] * 3, [-1] * 3])
    with pytest.warns(EmptyQueryWarning, match="row 0 of queries"):
        assert_array_equal(index.search(X[4], 3), (scores[4], ids[4]))


def test_infinity_gets_the_usual_error(gappy_estimator, metric, rows):
    index, bad = Index(rows, gappy_estimator, metric=metric), with_entries(rows, (9, 4), -np.inf)
    calls = {
        "candidates": lambda: Index(bad, gappy_estimator, metric=metric),
        "queries": lambda: index.search(bad),
        "rows": lambda: index.add(bad),
        "X": lambda: knn(bad, metric=metric),
    }
    for name, call in calls.items():
        with pytest.raises(ValueError, match=rf"{name}\[9, 4\] is infinite"):
            call()


def test_duplicates_tie_whatever_their_gaps(gappy_estimator, rows):
    index = Index(np.r_[rows, rows[:9]], gappy_estimator, metric="euclidean")
    distances, ids = index.search(rows[:9], 2)
    assert_array_equal(distances, 0)
    assert_array_equal(ids, np.arange(9)[:, None] + [0, 130])


@pytest.mark.parametrize("how", ["read", "mmap", "pickle"])
def test_a_copy_answers_and_grows_alike(how, gappy_estimator, metric, dtype, rows, tmp_path):
    with pytest.warns(EmptyQueryWarning):
        index = Index(with_entries(rows[:100], 3, nan), gappy_estimator, dtype=dtype, metric=metric)
    index.save(tmp_path / "index")
    copy = (
        pickle.loads(pickle.dumps(index))
        if how == "pickle"
        else Index.load(tmp_path / "index", how == "mmap")
    )
    assert (repr(copy), copy.weights) == (repr(index), index.weights)
    for each in index, copy:
        each.add(rows[100:120])
    assert_array_equal(copy.search(rows[120:], 120), index.search(rows[120:], 120))
    if gappy_estimator != "masked":
        assert_array_equal(
            *(scores_of(each, rows[120:123], return_std=True) for each in (index, copy))
        )


@pytest.mark.parametrize("standardize", [False, True])
def test_embeddings_and_vectors_rank_as_a_search_does(standardize, learned, metric, rows):
    options = {"sample": 60} if learned == "local" else {}
    index = Index(rows[:100], learned, metric=metric, standardize=standardize, **options)
    embedded = pickle.loads(pickle.dumps(index.embedder())).embed(rows[100:])
    assert embedded.shape == (30, 10 + (metric == "euclidean"))
    assert_allclose(index.embed(rows[100]), embedded[0], atol=1e-12)
    ids = index.search(rows[100:])[1]
    assert_array_equal(oracles.top_k(embedded @ index.vectors().T, 10)[1], ids)
    assert_array_equal(index.vectors(ids), index.vectors()[ids])


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_local_embedder_without_a_sample_keeps_no_rows(has_gaps, rng):
    X = table(rng, 2000)
    X, queries = hide(X, 0.2, rng) if has_gaps else X, hide(X[:9], 0.3, rng)
    index = Index(X, "local", ridge=0.01, variance_weight=0, degrees_of_freedom=np.inf)
    assert len(pickle.dumps(index.embedder())) < X.nbytes / 20
    weights = {name: value for name, value in index.weights.items() if "neighbor" not in name}
    assert_allclose(index.embedder().embed(queries), Index(X, "gaussian", **weights).embed(queries))


def test_numba_gives_the_same(gappy_estimator, metric, rows):
    index = Index(rows[:100], gappy_estimator, metric=metric, standardize=True)
    kernel = prepare(index, 5)
    workspace, scores, ids = np.empty(kernel.workspace_size), np.empty(5), np.empty(5, np.int64)
    for query in rows[100:105]:
        search(kernel, query, workspace, scores, ids)
        assert_array_equal((scores, ids), index.search(query, 5))
        if gappy_estimator != "masked":
            vector = np.empty(10 + (metric == "euclidean"))
            embed(kernel, query, workspace, vector)
            assert_array_equal(vector, index.embed(query))


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_dask_gives_the_same(gappy_estimator, metric, rows):
    X = with_entries(rows[:120], 77, nan)
    X[:50] = np.nan_to_num(X[:50], nan=5)  # a block without gaps
    with pytest.warns(EmptyQueryWarning, match="row 77 of candidates"):
        indexes = [
            Index(each, gappy_estimator, metric=metric) for each in (X, da.from_array(X, (50, 4)))
        ]
    indexes[1] = pickle.loads(pickle.dumps(indexes[1]))
    calls = [lambda i: i.search(rows[120:], 120), lambda i: i.neighbors(3), lambda i: i.vectors()]
    if gappy_estimator != "masked":
        calls.append(lambda i: scores_of(i, rows[120:], return_std=True))
    for call in calls:
        assert_allclose(*map(call, indexes), atol=1e-9)


def test_gappy_rows_join_a_complete_index_which_stays_scale_free(gappy_estimator, rng):
    X = table(rng)
    index, added = Index(X[:200], gappy_estimator, variance_weight=0), hide(X[200:], 0.2, rng)
    expected = oracles.unit(index.embed(added)) if gappy_estimator != "masked" else None
    index.add(added * 1e6)
    assert_allclose(index.similarity(added * 1e-6), index.similarity(added), atol=1e-9)
    if expected is None:
        assert_allclose(index.similarity(added)[:, 200:], oracles.masked_cosine(added, added))
    else:
        assert_allclose(index.vectors()[200:], expected)
        assert_array_equal(index.similarity(X[0], return_std=True)[1] > 0, np.arange(260) >= 200)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_the_whole_matrix_is_valid(metric, learned, rows):
    index = Index(rows[:100], learned, metric=metric)
    matrix = index.matrix(rows[100:])
    assert np.linalg.eigvalsh(matrix)[0] > -1e-12
    assert_allclose(matrix[100:, :100], index.similarity(rows[100:]))


def test_diagnose_measures_from_the_masked_scores(learned, metric, rows):
    index = Index(rows[:100], learned, metric=metric)
    raw = oracles.masked_scores(metric, rows[100:105], index.fill(rows[:100]))
    moved = np.linalg.norm(scores_of(index, rows[100:105]) - raw, axis=1)
    assert_allclose(index.diagnose(rows[100:105]).moved, moved)


def test_fill_returns_the_kind_that_it_was_given(learned, rows):
    frame = pd.DataFrame(rows, np.arange(130) + 1000, list("abcdefghij"))
    index = Index(frame, learned, standardize=True)
    expected = pd.DataFrame(index.fill(rows), frame.index, frame.columns)
    pd.testing.assert_frame_equal(index.fill(frame.iloc[:, ::-1]), expected.iloc[:, ::-1])
    pd.testing.assert_series_equal(index.fill(frame.iloc[0]), expected.iloc[0])
    single = index.fill(np.float32(rows))
    assert single.dtype == np.float32
    assert_array_equal(single[~np.isnan(rows)], np.float32(rows)[~np.isnan(rows)])
    assert_allclose(index.fill(np.nan_to_num(rows), missing=np.isnan(rows)), expected)
    assert index.fill(rows[:0]).shape == (0, 10)
