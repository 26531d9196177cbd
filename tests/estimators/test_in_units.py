"""The model of "gaussian" and "local" in a table's own units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer

from simcalib import Index
from simcalib._estimators.em import Fit
from simcalib._estimators.table_fitting import _trial_masks
from simcalib._stores.bits import unpack
from simcalib._stores.moments import DenseMoment

from .. import oracles
from ..problems import hide, scores_of, table


def covariance_of(fit):
    factors, rest = fit.moment.split()
    return factors.T @ factors + (rest if rest.ndim == 2 else np.diag(rest))


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("d", [2, 17, 50])
def test_a_step_of_em_matches_the_oracle(d, rng):
    rows = rng.standard_t(4, (120, d)) @ rng.normal(size=(d, d))
    rows[20:100] = np.where(
        rng.random((80, d)) < np.linspace(0, 0.9, 80)[:, None], np.nan, rows[20:100]
    )
    rows[100:, : d // 2] = np.nan
    rows = rows[~np.isnan(rows).all(axis=1)]
    mean, covariance = rng.normal(size=d), np.cov(rng.normal(size=(d, 2 * d)))
    one, two = (Fit(mean, DenseMoment(covariance, 1)).step(rows, 0.1, rng, t) for t in (1, 2))
    expected = oracles.em_step(rows, mean, covariance + 0.1 * np.eye(d))
    assert_allclose(one.mean, expected[0], atol=1e-9)
    assert_allclose(covariance_of(one), expected[1], atol=1e-8)
    assert_array_equal(covariance_of(one), covariance_of(two))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(
    ("n", "d", "is_sketched"), [(200, 5, 0), (25, 19, 0), (90, 40, 0), (90, 40, 1)]
)
def test_fills_and_their_covariance_match_the_oracle(n, d, is_sketched, learned, rng, monkeypatch):
    if is_sketched:
        monkeypatch.setattr("simcalib._stores.moments.MAX_DENSE_FEATURES", 10)
        monkeypatch.setattr("simcalib._stores.moments.SKETCH_RANK", 9)
    rows = table(rng, n, d)
    weights = {"ridge": 0.05} | ({"neighbor_weight": 2.0} if learned == "local" else {})
    index = Index(hide(rows, 0.2, rng), learned, metric="inner_product", **weights)
    snapshot = index._snapshot
    model = snapshot.estimator
    filler = model.filler(snapshot.store, snapshot.metric, 1)
    for share in np.linspace(0.05, 0.8, 8):
        query = hide(0.8 * rows[rng.integers(n)][None] + 0.2 * rows.mean(axis=0), share, rng)
        z = (query[0] - model.frame.centres) * model.frame.factors
        mean, covariance = model.fitted.mean, covariance_of(model.fitted) + 0.05 * np.eye(d)
        if learned == "local":
            pool = model.pool.rows.take(np.arange(n)), unpack(model.pool.gaps, d)
            mean, covariance = oracles.near_mixture(z, mean, covariance, *pool, 2.0)
        filled, errors, square = oracles.condition(z, mean, covariance)
        assert_allclose(index.fill(query)[0], model.frame.centres + filled / model.frame.factors)
        assert_allclose(index.embed(query), index.fill(query))

        errors *= (8 + square) / (8 + np.isfinite(z).sum()) / np.outer(*[model.frame.factors] * 2)
        guess = filler.guess(query[0], filler.neighbors(query), snapshot.metric)
        assert_allclose(guess.covariance, errors[np.isnan(z)][:, np.isnan(z)], atol=1e-9)
        assert_allclose(filler.fill(query.copy())[0] ** 2, errors.diagonal(), atol=1e-9)


def test_scores_are_those_of_the_filled_rows(metric, learned, rng):
    candidates, queries = np.split(hide(table(rng), 0.3, rng), [200])
    index = Index(candidates, learned, metric=metric)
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


def test_the_trials_have_the_tables_own_gaps_and_blocks(rng):
    own = np.tile(np.arange(20) % 3 == 0, (400, 1))
    masks = _trial_masks(own, rng)
    assert (masks == own[0]).all(axis=1).mean() == 0.5
    assert (np.abs(np.diff(1 * masks, prepend=0, append=0)).sum(axis=1) == 2).mean() == 0.25


def test_a_wild_entry_steers_no_other_row(learned, rng):
    truth = table(rng, 300)
    rows = hide(truth, 0.3, rng)
    clean = Index(rows, learned, metric="euclidean").fill(rows)
    rows[7, 2] = 1e12
    wild = Index(rows, learned, metric="euclidean").fill(rows)
    assert rms((wild - truth)[8:]) < 1.1 * rms((clean - truth)[8:])


def test_a_fill_leaves_its_columns_range_only_with_its_row(learned, rng):
    rows = rng.normal(size=(300, 1)) * [1, 2, 1] + rng.normal(0, 0.01, (300, 3))
    index = Index(rows, learned, metric="euclidean")
    assert_allclose(index.fill([30, np.nan, 30]), [30, 60, 30], rtol=0.02)

    # Now the second column is the small difference of the others, magnified.
    rows[:, 1] = 100 * (rows[:, 2] - rows[:, 0])
    filled = Index(rows, learned, metric="euclidean", ridge=1e-9).fill([-1, np.nan, 1])
    assert_allclose(filled[1], rows[:, 1].max() + np.ptp(rows[:, 1]) / 4)


def test_the_model_is_the_same_in_any_units(learned, rng):
    rows, units = hide(table(rng), 0.3, rng), np.logspace(0, 6, 10)
    weights = {"ridge": 0.01} | ({"neighbor_weight": 2.0} if learned == "local" else {})
    with pytest.warns(UserWarning, match="standardize"):
        scaled = Index(rows * units, learned, metric="euclidean", **weights)
    assert_allclose(scaled.fill(rows * units) / units, Index(rows, learned, **weights).fill(rows))


def test_the_seed_fixes_the_result_and_the_threads_do_not(learned, rng):
    rows = hide(table(rng, 700, 30), 0.3, rng)
    one, two = (Index(rows, learned, n_threads=n).vectors() for n in (1, 2))
    assert_array_equal(one, two)


def test_the_blocks_that_let_ctrl_c_through_change_nothing(learned, rng, monkeypatch):
    rows = hide(table(rng), 0.3, rng)
    expected = Index(rows, learned).vectors()
    monkeypatch.setattr("simcalib._runtime.blocks.BLOCK_WORK", 1)
    assert_allclose(Index(rows, learned).vectors(), expected, atol=1e-9)


def test_added_rows_teach_the_model(learned, rng):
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
    pool = grown._snapshot.estimator.pool
    assert len(set(pool.ids)) == len(pool.ids) == 100
    assert 35 < np.sum(pool.ids >= 300) < 65
    is_new = pool.ids >= 300
    gaps = np.unpackbits(pool.gaps[is_new], axis=1, count=10, bitorder="little")
    assert_array_equal(gaps, np.isnan(rows[pool.ids[is_new]]))


def test_many_features_use_a_sketch(learned, rng):
    truth = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 2100)) + 5
    rows = hide(truth, 0.1, rng)
    index = Index(rows[:30], learned, metric="euclidean", ridge=0.01)
    index.add(rows[30:35])
    assert rms((index.fill(rows[35:]) - truth[35:])[np.isnan(rows[35:])]) < 0.1 * truth.std()
