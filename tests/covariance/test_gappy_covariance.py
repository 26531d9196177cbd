import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import EmpiricalCovariance
from sklearn.model_selection import GridSearchCV

import simcalib
from simcalib.sklearn import GappyCovariance

from ..problems import hide
from .test_estimates import factor_rows


def test_complete_rows_give_scikit_learns_answers(rng):
    X, unseen = np.split(factor_rows(rng, 80, 5)[0], 2)
    ours, theirs = GappyCovariance(shrinkage=0).fit(X), EmpiricalCovariance().fit(X)
    for name in "location_", "covariance_", "precision_":
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.mahalanobis(unseen), theirs.mahalanobis(unseen))
    assert_allclose(ours.score(unseen), theirs.score(unseen))


@pytest.mark.parametrize("estimator", ["em", "pairwise"])
@pytest.mark.parametrize("d", [4, 45])
def test_a_gappy_row_is_judged_by_its_marginal(estimator, d, rng):
    X, unseen = np.split(factor_rows(rng, 400, d)[0], [340])
    X = hide(X, 0.2, rng)
    unseen[:, 1:][rng.random((60, d - 1)) < rng.random((60, 1))] = np.nan
    model = GappyCovariance(estimator).fit(X)
    assert_array_equal(model.covariance_, simcalib.covariance(X, estimator, ddof=0))
    squares, logs = [], []
    for row, seen in zip(unseen, ~np.isnan(unseen), strict=True):
        x, C = (row - model.location_)[seen], model.covariance_[seen][:, seen]
        squares.append(x @ np.linalg.solve(C, x))
        logs.append(scipy.stats.multivariate_normal(cov=C).logpdf(x))
    assert_allclose(model.mahalanobis(unseen), squares)
    assert_allclose(model.score(unseen), np.mean(logs))
    assert model.mahalanobis(np.full((1, d), np.nan)) == 0


def test_a_constant_or_empty_column_is_named_and_left_out(rng):
    frame = pd.DataFrame(hide(factor_rows(rng, 60, 3)[0], 0.2, rng), columns=list("abc"))
    wider = frame.assign(flat=1.0, empty=np.nan)
    with pytest.warns(simcalib.UndefinedWarning, match="'empty'.*'flat'"):
        model = GappyCovariance().fit(wider)
    assert_allclose(model.score(wider.assign(empty=2.0)), GappyCovariance().fit(frame).score(frame))
    assert_allclose(model.precision_ @ model.covariance_, np.diag([1, 1, 1, 0, 0]), atol=1e-12)


def test_a_singular_covariance_has_no_density(rng):
    X = rng.normal(size=(3, 6))
    model = GappyCovariance(shrinkage=0).fit(X)
    assert_allclose(model.get_precision(), EmpiricalCovariance().fit(X).precision_, atol=1e-9)
    with pytest.raises(ValueError, match=r"singular.*raise shrinkage"):
        model.score(X)


def test_a_grid_search_can_choose_by_likelihood(rng):
    X = hide(factor_rows(rng, 60, 20)[0], 0.1, rng)
    search = GridSearchCV(GappyCovariance(), {"shrinkage": [0.001, 0.3, 1]}, cv=3).fit(X)
    assert search.best_params_ == {"shrinkage": 0.3}


@pytest.mark.parametrize("assume_centered", [False, True])
def test_assume_centered_and_error_norm_are_those_of_scikit_learn(rng, assume_centered):
    rows = 1 + rng.normal(size=(80, 4))
    found = GappyCovariance(shrinkage=0, assume_centered=assume_centered).fit(rows)
    expected = EmpiricalCovariance(assume_centered=assume_centered).fit(rows)
    assert_allclose(found.covariance_, expected.covariance_, atol=1e-10)
    assert_allclose(found.score(rows), expected.score(rows))
    assert_allclose(found.error_norm(np.eye(4)), expected.error_norm(np.eye(4)))
