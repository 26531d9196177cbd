import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import UndefinedWarning, correlation, covariance
from simcalib._covariance import estimation
from simcalib._model.columns.outliers import _residuals
from simcalib._model.em.nested import NestedRows
from simcalib._repair.newton import Budget
from simcalib.sklearn import GappyCovariance

from ..problems import hide
from .test_estimates import factor_rows


def outliers_of(X):
    return correlation(X, robust=True, return_info=True)[1].outliers


def alike_columns(rng, n=1000, d=10):
    """Of unit variance. The others give each to about 0.2."""
    return 0.98 * rng.normal(size=(n, 1)) + 0.2 * rng.normal(size=(n, d))


def test_residuals_are_those_of_a_regression_on_the_other_kept_cells(rng):
    X, C = factor_rows(rng, 30, 5)
    is_kept = rng.random(X.shape) < rng.random((30, 1))
    for (i, j), found in np.ndenumerate(_residuals(X, is_kept, np.linalg.inv(C))):
        o = is_kept[i] & (np.arange(5) != j)
        slopes = np.linalg.solve(C[o][:, o], C[o, j])
        assert_allclose(found, (X[i, j] - slopes @ X[i, o]) / np.sqrt(C[j, j] - slopes @ C[o, j]))


def test_cells_that_only_their_row_gives_away_are_found(rng):
    X = hide(alike_columns(rng), 0.15, rng)
    is_bad = (rng.random(X.shape) < 0.03) & ~np.isnan(X)
    spoiled = X - 1.6 * np.sign(X) * is_bad  # towards the mean
    found = outliers_of(spoiled)
    assert found[is_bad].mean() > 0.95
    assert found[~is_bad].mean() < 0.001


@pytest.mark.parametrize("size", [3, 50, 1e300, np.finfo(float).max])
def test_bad_cells_do_not_mask_each_other(size, rng):
    X = alike_columns(rng)
    is_bad = np.zeros(X.shape, bool)
    is_bad[:40, :3] = True
    found = outliers_of(X + size * is_bad)
    assert found[is_bad].all()
    assert found[~is_bad].sum() <= 3


@pytest.mark.parametrize("shape", [(12, 3), (40, 80), (100, 10), (2000, 15), (500, 1)])
def test_clean_gaussian_rows_lose_almost_nothing(shape, rng):
    assert outliers_of(hide(factor_rows(rng, *shape)[0], 0.2 * (shape[1] > 3), rng)).mean() < 3e-4


@pytest.mark.parametrize(("code", "share"), [(-999, 0.15), (-999, 0.4), (-99, 0.25), (9, 0.15)])
def test_a_code_for_a_gap_is_set_aside_though_it_is_common(code, share, rng):
    truth = 0.7 * rng.normal(size=(1000, 1)) + 0.7 * rng.normal(size=(1000, 5))
    is_coded = rng.random(truth.shape) < share
    found, info = covariance(np.where(is_coded, code, truth), robust=True, return_info=True)
    assert info.outliers[is_coded].mean() > 0.99
    assert_allclose(found, np.cov(truth.T), atol=0.15)


def test_a_second_regime_and_real_zeros_are_no_codes(rng):
    is_on, noise = rng.random(1000) < 0.4, rng.normal(size=(2, 1000))
    speed = np.where(is_on, 1500 + 100 * noise[0], 2 + 0.3 * noise[0])
    table = np.c_[speed, np.where(is_on, 0, 900 + noise[1]), is_on]
    assert_allclose(correlation(table, robust=True), np.corrcoef(table.T), atol=0.02)


def test_binary_count_and_skewed_columns_are_unharmed(rng):
    Z = 0.7 * rng.normal(size=(2000, 1)) + 0.7 * rng.normal(size=(2000, 9))
    counts = rng.poisson(np.exp(Z[:, :2]) * [0.1, 8])
    amounts = np.exp(Z[:, 2]) * (rng.random(2000) < 0.2)
    X = np.c_[counts, amounts, Z[:, 3] > 2.7, np.exp(Z[:, 4:6] * [1, 2]), -np.exp(Z[:, 6]), Z[:, 7]]
    X = hide(X, 0.1, rng)
    assert_allclose(covariance(X, robust=True).diagonal(), covariance(X).diagonal(), rtol=0.02)
    X[5] = 1e300
    assert outliers_of(X)[5].all()


@pytest.mark.parametrize("estimator", ["em", "pairwise", "raw"])
def test_the_result_is_that_of_the_table_without_those_cells(estimator, rng):
    X = alike_columns(rng, 200, 5)
    X[3, 1], X[8, 4] = 1e300, -9
    gappy = np.where(abs(X) > 8, np.nan, X)
    assert_allclose(covariance(X, estimator, robust=True), covariance(gappy, estimator))
    for how in ("pearson", estimator), ("spearman", estimator):
        assert_allclose(correlation(X, *how, robust=True), correlation(gappy, *how))
    assert X[8, 4] == -9


def test_order_and_units_change_nothing(rng):
    X = hide(alike_columns(rng, 400) + 0.2 * rng.standard_t(2, (400, 10)), 0.2, rng)
    found = outliers_of(X)
    assert found.any()
    other = (X[::-1, ::-1] + 50) * 10 ** rng.uniform(-200, 200, 10)
    assert_array_equal(outliers_of(other)[::-1, ::-1], found)


def test_the_marks_are_labelled_and_info_still_has_five_fields(rng):
    frame = pd.DataFrame(alike_columns(rng, 100, 3), np.arange(100) + 7, list("abc"))
    frame.loc[9, "b"] = 99
    info = pickle.loads(pickle.dumps(covariance(frame, robust=True, return_info=True)[1]))
    assert len(info) == 5
    pd.testing.assert_frame_equal(info.outliers, frame == 99)
    assert outliers_of(pl.DataFrame(frame.to_dict("list")))["b"].arg_true().to_list() == [2]
    assert_array_equal(GappyCovariance(robust=True).fit(frame).outliers_, frame == 99)
    assert covariance(frame, return_info=True)[1].outliers is None
    with pytest.warns(UndefinedWarning):
        assert outliers_of(frame.assign(flat=1.0, empty=np.nan)).sum().sum() == 1
    with pytest.raises((TypeError, ValueError), match="robust"):
        covariance(frame, robust="yes")


@pytest.mark.parametrize(
    ("estimator", "owner", "name"), [("em", NestedRows, "step"), ("pairwise", Budget, "spend")]
)
def test_the_bar_counts_the_steps_of_the_trials_too(estimator, owner, name, rng, monkeypatch):
    counted, taken, step = [], [], getattr(owner, name)
    bar = nullcontext(lambda: counted.append(1))
    monkeypatch.setattr(estimation, "progress_bar", lambda *_, **__: bar)
    monkeypatch.setattr(owner, name, lambda *given: taken.append(1) or step(*given))
    info = covariance(hide(factor_rows(rng, 80, 25)[0], 0.4, rng), estimator, return_info=True)[1]
    assert len(counted) == len(taken) > info.iterations
