import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer

import simcalib
from simcalib.sklearn import (
    CompletionImputer,
)

from .. import problems
from ..problems import curve, hide


@pytest.mark.parametrize("method", ["auto", "pmc-w", "kfmc"])
def test_the_imputer_equals_complete_and_fills_unseen_rows(method, rng):
    truth = curve(rng, 160)
    frame = pd.DataFrame(hide(truth, 0.2, rng), columns=list("abcdefgh"))
    imputer = CompletionImputer(method).set_output(transform="pandas")
    pd.testing.assert_frame_equal(
        imputer.fit_transform(frame[:130]), simcalib.complete(frame[:130], method)
    )
    unseen = imputer.transform(frame[130:])
    assert np.abs(unseen - truth[130:]).mean(axis=None) < 0.03
    assert_allclose(imputer.transform(frame[140:141]), unseen[10:11], atol=1e-6)


def test_the_imputer_takes_no_steps_on_a_long_table_without_gaps(rng):
    assert CompletionImputer().fit(rng.normal(size=(1600, 3))).n_iter_ == 1


@pytest.mark.parametrize("draws", [False, True])
@pytest.mark.parametrize("method", ["gaussian", "local"])
def test_a_rows_fill_depends_on_neither_its_batch_nor_a_pickle(method, draws, rng):
    rows = hide(problems.table(rng, 400), 0.3, rng)
    imputer = CompletionImputer(method, sample_posterior=draws, random_state=0)
    assert_array_equal(imputer.fit_transform(rows[:300]), imputer.transform(rows[:300]))
    together = imputer.transform(rows)
    assert_array_equal(together[~np.isnan(rows)], rows[~np.isnan(rows)])
    imputer = pickle.loads(pickle.dumps(imputer))
    alone = [imputer.transform(row[None])[0] for row in rows[::7]]
    assert_allclose(alone, together[::7], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.filterwarnings("ignore:X has no observed entry in column 'b'")
@pytest.mark.parametrize("marker", [np.nan, -1])
@pytest.mark.parametrize("keeps", [False, True])
@pytest.mark.parametrize("flags", [False, True])
def test_the_options_have_scikit_learns_meanings(marker, keeps, flags):
    """Where only one column varies, the fill is its mean."""
    options = {"missing_values": marker, "keep_empty_features": keeps, "add_indicator": flags}
    seen = pd.DataFrame({"a": [1.0, marker, 3], "b": marker, "c": 4}, list("xyz"))
    new = pd.DataFrame({"a": [marker, 8.0], "b": [5, marker], "c": [marker, 1]})
    ours, theirs = (
        kind(**options).set_output(transform="pandas")
        for kind in (CompletionImputer, SimpleImputer)
    )
    for use in lambda model: model.fit_transform(seen), lambda model: model.transform(new):
        pd.testing.assert_frame_equal(use(ours), use(theirs), check_dtype=False)


def test_the_limits_hold_for_fills_and_draws(rng):
    rows = hide(rng.normal(size=(200, 2)), 0.5, rng)
    for draws in False, True:
        imputer = CompletionImputer(
            min_value=[0.5, -9], max_value=[9, -0.5], sample_posterior=draws, random_state=0
        )
        fills = np.where(np.isnan(rows), imputer.fit_transform(rows), np.nan)
        low, high = np.nanmin(fills[:, 0]), np.nanmax(fills[:, 1])
        assert (low > 0.5 and high < -0.5) if draws else (low, high) == (0.5, -0.5)
        assert np.isin(fills[np.isnan(rows)], rows).all() == draws


def test_draws_keep_the_covariance_that_fills_distort(rng):
    covariance = 0.5 + 0.5 * np.eye(4)
    rows = hide(rng.multivariate_normal(np.zeros(4), covariance, 4000), 0.5, rng)
    rows[:200] = np.nan
    first, again, second = (
        CompletionImputer(sample_posterior=True, random_state=seed).fit_transform(rows)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert_array_equal(first[~np.isnan(rows)], second[~np.isnan(rows)])
    assert np.mean((first != second)[np.isnan(rows)]) > 0.99
    assert_allclose(np.cov(first.T), covariance, atol=0.12)
    assert_allclose(np.cov(first[:200].T), covariance, atol=0.3)
    assert CompletionImputer().fit_transform(rows).var(axis=0).max() < 0.7
    with pytest.raises(ValueError, match="sample_posterior needs a model"):
        CompletionImputer("kfmc", sample_posterior=True).fit(rows)


def test_without_a_seed_draws_differ_in_every_call_and_fills_do_not(rng):
    rows = hide(problems.table(rng, 200), 0.3, rng)
    imputer = CompletionImputer(sample_posterior=True).fit(rows)
    other = CompletionImputer(sample_posterior=True).fit_transform(rows)
    for first, second in combinations([imputer.transform(rows), imputer.transform(rows), other], 2):
        assert np.mean((first != second)[np.isnan(rows)]) > 0.7
    assert imputer.method_ == "donors"
    assert_array_equal(CompletionImputer().fit_transform(rows), simcalib.complete(rows))


def test_later_rows_draw_from_a_copy_of_the_training_rows(rng):
    x = rng.normal(size=(600, 1))
    rows = np.c_[x, x + 0.1 * rng.normal(size=(600, 1))]
    fitted, later = rows[:400].copy(), rows[400:] * [1, np.nan]
    imputer = CompletionImputer(sample_posterior=True, random_state=0).fit(fitted)
    fitted[:] = 0
    drawn = imputer.transform(later)[:, 1]
    assert np.isin(drawn, rows[:400, 1]).all()
    assert_allclose(np.std(drawn - later[:, 0]), 0.1, 0.25)
    assert len(np.unique(imputer.transform(np.tile(later[:1], (50, 1)))[:, 1])) > 1


def test_categories_survive_set_output_and_an_unseen_one_is_kept(rng):
    x = rng.normal(np.arange(100) % 2 * 9, 1)
    seen = pd.DataFrame({"x": x, "kind": pd.Categorical(np.where(x > 4.5, "high", "low"))})
    imputer = CompletionImputer().set_output(transform="pandas").fit(seen)
    new = pd.DataFrame({"x": [9, np.nan, 1], "kind": pd.Categorical([None, "low", "odd"])})
    filled = imputer.transform(new)
    assert (filled["kind"].tolist(), filled["kind"].dtype) == (["high", "low", "odd"], "category")
    assert abs(filled["x"][1]) < 1


def test_categories_of_a_column_that_fitting_saw_empty_are_kept():
    seen = pd.DataFrame({"x": [1.0, 2, 3], "flag": pd.array([None] * 3, "boolean")})
    new = seen.assign(flag=pd.array([True, None, False]))
    assert_array_equal(
        CompletionImputer(keep_empty_features=True).fit(seen).transform(new)[:, 1], [1, 0, 0]
    )


@pytest.mark.parametrize("container", [pd.DataFrame, np.array])
@pytest.mark.parametrize("marker", ["?", np.int64(-1)])
def test_any_marker_works_among_numbers_and_categories(marker, container):
    rows = container([[0, 1, 4], [0, 3, 4], [0, marker, marker]])
    filled = CompletionImputer(missing_values=marker, categorical=[2]).fit_transform(rows)
    assert_allclose(filled[2].astype(float), [0, 2, 4])


def test_limits_go_by_label_and_a_moved_category_is_blamed_on_the_order():
    frame = pd.DataFrame({1: [1, np.nan, 3], 2: [np.nan, 5, 5]})
    assert_array_equal(
        CompletionImputer(min_value={1: 9}).fit_transform(frame)[:2], [[1, 5], [9, 5]]
    )
    frame = pd.DataFrame({"x": [1, 2], "kind": ["a", "b"]})
    with pytest.raises(ValueError, match="same order"):
        CompletionImputer().fit(frame).transform(frame[["kind", "x"]])
