"""The model of "gaussian" and "local" in a table's own units."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer

from simcalib import Index, UndefinedWarning, complete
from simcalib._model.gaussian.covariance import Loadings

from .. import oracles
from ..problems import hide, scores_of, table


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def test_scores_are_those_of_the_filled_rows(metric, learned, rng):
    candidates, queries = np.split(hide(table(rng), 0.3, rng), [200])
    index = Index(candidates, learned, metric=metric, variance_weight=0)
    expected = oracles.scores(metric, index.fill(queries), index.fill(candidates))
    assert_allclose(scores_of(index, queries), expected, atol=1e-9)
    assert_allclose([scores_of(index, query) for query in queries[:5]], expected[:5], atol=1e-9)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_on_gappy_digits_local_finds_the_most_neighbours(metric, rng):
    digits = rng.permutation(load_digits().data)[:1000]
    candidates, queries = np.split(hide(digits, 0.4, rng), [850])
    true_ids = Index(digits[:850], "masked", metric=metric).search(digits[850:])[1]
    imputer = KNNImputer(n_neighbors=10).fit(candidates)
    knn_filled = Index(imputer.transform(candidates), "masked", metric=metric)
    masked, gaussian, local = (
        oracles.recall(Index(candidates, name, metric=metric).search(queries)[1], true_ids)
        for name in ("masked", "gaussian", "local")
    )
    assert masked + 0.05 < gaussian < local - 0.03
    assert oracles.recall(knn_filled.search(imputer.transform(queries))[1], true_ids) < local - 0.03


def test_local_falls_back_where_neighbours_add_nothing(rng):
    noise, clusters = rng.normal(size=(1000, 12)), np.tile(rng.normal(size=(50, 12)), (20, 1))
    without, with_clusters = (
        Index(hide(rows, 0.2, rng), metric="euclidean").weights["neighbor_weight"]
        for rows in (noise, clusters + 0.1 * noise)
    )
    assert without < 0.2 < 4 < with_clusters


def test_an_outlier_steers_no_other_row(learned, rng):
    truth = table(rng, 300)
    rows = hide(truth, 0.3, rng)
    clean = Index(rows, learned, metric="euclidean").fill(rows)
    rows[7, 2] = 1e12
    damaged = Index(rows, learned, metric="euclidean").fill(rows)
    assert rms((damaged - truth)[8:]) < 1.1 * rms((clean - truth)[8:])


def test_a_fill_leaves_its_columns_range_only_with_its_row(learned, rng):
    rows = rng.normal(size=(300, 1)) * [1, 2, 1] + rng.normal(0, 0.01, (300, 3))
    index = Index(rows, learned, metric="euclidean")
    assert_allclose(index.fill([30, np.nan, 30]), [30, 60, 30], rtol=0.02)

    # Now the second column is the small difference of the others, magnified.
    rows[:, 1] = 100 * (rows[:, 2] - rows[:, 0]) + rng.normal(0, 0.1, 300)
    filled = Index(rows, learned, metric="euclidean", ridge=1e-9).fill([-1, np.nan, 1])
    assert_allclose(filled[1], rows[:, 1].max() + np.ptp(rows[:, 1]) / 4)


def test_the_model_is_the_same_in_any_units(learned, rng):
    rows, units = hide(table(rng), 0.3, rng), np.logspace(0, 6, 10)
    weights = {"degrees_of_freedom": np.inf}  # which the recall of each index would choose
    with pytest.warns(UserWarning, match="standardize"):
        scaled = Index(rows * units, learned, metric="euclidean", **weights)
    assert_allclose(scaled.fill(rows * units) / units, Index(rows, learned, **weights).fill(rows))


def test_the_seed_fixes_the_result_and_the_threads_do_not(learned, rng):
    rows = hide(table(rng, 700, 30), 0.3, rng)
    one, two, other = (
        Index(rows, learned, n_threads=n_threads, random_state=seed, variance_weight=0.5).vectors()
        for n_threads, seed in [(1, 5), (2, 5), (1, 6)]
    )
    assert_array_equal(one, two)
    assert 0 < rms(one - other) < 0.01


def test_the_blocks_that_let_ctrl_c_through_change_nothing(learned, rng, monkeypatch):
    rows = hide(table(rng), 0.3, rng)
    expected = Index(rows, learned).vectors()
    monkeypatch.setattr("simcalib._runtime.blocks.BLOCK_WORK", 1)
    assert_allclose(Index(rows, learned).vectors(), expected, atol=1e-9)


def test_added_rows_update_the_model(learned, rng):
    truth = table(rng, 700)
    rows = hide(truth, 0.3, rng)
    fresh = Index(rows[:600], learned, metric="euclidean")
    grown = Index(rows[:15], learned, metric="euclidean", **fresh.weights)
    before = rms(grown.fill(rows[600:]) - truth[600:])
    grown.add(rows[15:590])
    for row in rows[590:600]:
        grown.add(row)
    after, best = (rms(index.fill(rows[600:]) - truth[600:]) for index in (grown, fresh))
    assert after < 1.2 * best < 0.7 * before
    assert_array_equal(grown.search(rows[590:600], 1)[1][:, 0], np.arange(590, 600))


def test_the_pool_is_bounded_and_follows_additions(rng):
    rows = hide(table(rng, 600), 0.2, rng)
    grown = Index(rows[:300], "local", sample=100)
    grown.add(rows[300:])
    pool, slots = grown._snapshot.estimator.model.pool, grown._snapshot.estimator.pooled
    assert len(set(slots)) == len(slots) == 100
    assert 35 < np.sum(slots >= 300) < 65
    is_new = slots >= 300
    gaps = np.unpackbits(pool.gaps[is_new], axis=1, count=10, bitorder="little")
    assert_array_equal(gaps, np.isnan(rows[slots[is_new]]))


def test_many_features_use_factors(learned, rng):
    truth = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 2100)) + 5
    rows = hide(truth, 0.1, rng)
    index = Index(rows[:30], learned, metric="euclidean", ridge=0.01)
    index.add(rows[30:35])
    assert isinstance(index._snapshot.estimator.model.distribution.covariance, Loadings)
    assert len(pickle.dumps(index)) < 2100**2  # an eighth of one dense covariance
    assert rms((index.fill(rows[35:]) - truth[35:])[np.isnan(rows[35:])]) < 0.1 * truth.std()


@pytest.mark.parametrize("n", [12, 300, 4500])
@pytest.mark.filterwarnings("ignore:fewer than 10 distinct rows")
def test_complete_fills_as_a_standardised_euclidean_index_does(n, learned, dtype, rng):
    rows = hide(table(rng, n, 6) * [1e-3, 1, 1, 10, 1e4, 1], 0.25, rng).astype(dtype)
    rows[:, 2], rows[3], rows[5, 1] = np.where(np.isnan(rows[:, 2]), np.nan, 7), np.nan, 1e6
    rows = np.c_[rows, np.full(n, np.nan, dtype)]
    options = {"standardize": True, "degrees_of_freedom": np.inf, "random_state": 3}
    with pytest.warns(UserWarning, match="nothing observed"):
        index = Index(rows, learned, metric="euclidean", **options)
    with pytest.warns(UndefinedWarning, match="column 6"):
        found = complete(rows, learned, return_std=True, random_state=3)
    expected = index.fill(rows, return_std=True)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours[:, :6], theirs[:, :6], rtol=100 * np.finfo(dtype).eps ** 0.75)
        assert np.isnan(ours[:, 6]).all()
    assert_array_equal(expected[0][:, 6], 0)
    assert_array_equal(expected[1][:, 6], np.inf)


def test_a_lone_outlier_is_passed_over_and_an_extreme_row_is_followed(learned, rng):
    rows = rng.normal(size=(300, 1)) * [1, 2, 1] + rng.normal(0, 0.01, (300, 3))
    bad_cell, large_row = rows.copy(), rows.copy()
    bad_cell[0, 0], large_row[0] = 999, [500, 1000, 500]
    found = Index(bad_cell, learned, metric="euclidean").fill([999, np.nan, 1])
    assert_allclose(found, [999, 2, 1], atol=0.05)
    found = Index(large_row, learned, metric="euclidean").fill([500, np.nan, 500])
    assert_allclose(found, [500, 1000, 500], rtol=0.05)
