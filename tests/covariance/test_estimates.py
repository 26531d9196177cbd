import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib import UndefinedWarning, correlation, covariance

from ..problems import hide

nan = np.nan
both = pytest.mark.parametrize("estimator", ["em", "pairwise"])


def factor_rows(rng, n, d):
    """Gaussian rows in assorted units, and their true covariance."""
    loadings = np.vstack([rng.normal(0.3, 0.6, (3, d)), np.eye(d)]) * np.exp(rng.normal(size=d))
    return rng.normal(size=(n, d + 3)) @ loadings + rng.normal(size=d), loadings.T @ loadings


def starting_late(X, rng, latest=0.6):
    starts = rng.integers(latest * len(X), size=X.shape[1]) * (rng.random(X.shape[1]) < 0.7)
    return np.where(np.arange(len(X))[:, None] < starts - starts.min(), nan, X)


def scaled(C):
    return C / np.sqrt(np.outer(C.diagonal(), C.diagonal()))


def plain_em(X, target=0.0, share=0.0, steps=400):
    """One row at a time, as in a textbook."""
    mean, C = np.nanmean(X, axis=0), np.diag(np.nanvar(X, axis=0))
    for _ in range(steps):
        filled, conditional = X.copy(), np.zeros_like(C)
        for row in filled:
            m = np.isnan(row)
            slopes = np.linalg.solve(C[~m][:, ~m], C[~m][:, m]).T
            row[m] = mean[m] + slopes @ (row[~m] - mean[~m])
            conditional[np.ix_(m, m)] += C[m][:, m] - slopes @ C[~m][:, m]
        mean = filled.mean(axis=0)
        C = (1 - share) * (np.cov(filled.T, ddof=0) + conditional / len(X)) + share * target
    return mean, C


@both
@pytest.mark.parametrize("shape", [(50, 6), (4, 9), (30, 1)])
def test_without_gaps_or_shrinkage_it_is_numpy(estimator, shape, rng):
    X = factor_rows(rng, *shape)[0]
    options = {"estimator": estimator, "shrinkage": 0}
    for ddof in 0, 1:
        expected = np.cov(X.T, ddof=ddof)
        assert_allclose(covariance(X, ddof=ddof, **options), expected, rtol=1e-11, atol=1e-13)
    assert_allclose(correlation(X, **options), np.corrcoef(X.T), atol=1e-12)
    ranks = scipy.stats.rankdata(X, axis=0)
    assert_allclose(correlation(X, "spearman", **options), np.corrcoef(ranks.T), atol=1e-12)


@pytest.mark.parametrize(("n", "d"), [(40, 2), (200, 9), (600, 70)])
def test_em_reaches_the_closed_form_of_a_monotone_pattern(n, d, rng):
    X = starting_late(factor_rows(rng, n, d)[0], rng)
    order = np.argsort(np.isnan(X).sum(axis=0), kind="stable")
    # Anderson (1957): regress each column on the longer ones, over its own rows.
    mean, C = np.zeros(d), np.zeros((d, d))
    for count, j in enumerate(order):
        before, rows = order[:count], X[~np.isnan(X[:, j])]
        design = np.c_[np.ones(len(rows)), rows[:, before]]
        fit = np.linalg.lstsq(design, rows[:, j])[0]
        mean[j] = fit[0] + fit[1:] @ mean[before]
        C[j, before] = C[before, j] = C[np.ix_(before, before)] @ fit[1:]
        C[j, j] = np.mean((rows[:, j] - design @ fit) ** 2) + fit[1:] @ C[before, j]
    found, info = covariance(X, shrinkage=0, ddof=0, return_info=True)
    units = np.sqrt(C.diagonal())
    assert_allclose((found - C) / np.outer(units, units), 0, atol=1e-8)
    assert_allclose((info.means - mean) / units, 0, atol=1e-8)
    assert info.iterations <= (2 if d < 20 else 25)


@pytest.mark.parametrize(("missing", "share"), [(0.15, 0), (0.15, 0.2), (0.65, 0.3)])
def test_em_is_the_fixed_point_of_shrunk_plain_steps(missing, share, rng):
    X = hide(starting_late(factor_rows(rng, 90, 6)[0], rng, 0.3), missing, rng)
    X = X[~np.isnan(X).all(axis=1)]
    frame, off = pd.DataFrame(X), ~np.eye(6, dtype=bool)
    overlaps = (frame.notna().T.astype(int) @ frame.notna().astype(int)).to_numpy()
    target = np.where(off, np.average(frame.corr().to_numpy()[off], weights=overlaps[off]), 1)
    mean, C = plain_em(X, target * np.outer(*[np.nanstd(X, axis=0)] * 2), share, 100)
    found, info = covariance(X, shrinkage=share, ddof=0, return_info=True, tol=1e-11)
    assert_allclose(found, C, rtol=1e-7, atol=1e-9)
    assert_allclose(info.means, mean, atol=1e-8)
    assert info.shrinkage == share


def test_pairwise_is_the_repair_weighted_by_overlap(rng):
    frame = pd.DataFrame(hide(factor_rows(rng, 25, 12)[0], 0.4, rng))
    overlaps = frame.notna().T.astype(int) @ frame.notna().astype(int)
    with pytest.warns(UndefinedWarning, match="too few shared rows"):
        found = covariance(frame, "pairwise", min_overlap=6, shrinkage=0)
    expected = simcalib.nearest_covariance(frame.cov(6), weights=np.sqrt(overlaps))
    assert_allclose(
        scaled(found.values)[overlaps >= 6], scaled(expected.values)[overlaps >= 6], 1e-5
    )
    assert_allclose(np.diag(found), frame.var())


@both
@pytest.mark.parametrize("seed", range(4))
def test_the_default_is_nearer_the_truth_than_a_repair_and_safe_to_invert(estimator, seed):
    rng = np.random.default_rng(seed)
    X, truth = factor_rows(rng, 120, 40)
    X = hide(starting_late(X, rng), 0.2, rng)
    C = covariance(X, estimator)
    repaired = simcalib.nearest_correlation(pd.DataFrame(X).corr().values)
    assert np.linalg.norm(scaled(C) - scaled(truth)) < np.linalg.norm(repaired - scaled(truth))
    assert np.linalg.eigvalsh(scaled(C))[0] > 0.02


@both
def test_shrinkage_follows_what_the_rows_can_tell(estimator, rng):
    def chosen(X):
        return correlation(hide(X, 0.1, rng), estimator=estimator, return_info=True)[1].shrinkage

    structured = factor_rows(rng, 3000, 20)[0]
    assert chosen(structured) < 0.02 < chosen(structured[:40]) < 0.5
    assert chosen(rng.normal(size=(300, 20)) + rng.normal(size=(300, 1))) > 0.7


@both
def test_units_offsets_orders_empty_rows_and_threads_change_nothing(estimator, rng):
    X = hide(starting_late(factor_rows(rng, 300, 30)[0], rng), 0.3, rng)
    C = covariance(X, estimator, n_threads=1)
    assert_array_equal(C, C.T)
    assert_array_equal(covariance(X, estimator, n_threads=2), C)
    units = 10 ** rng.uniform(-120, 120, 30)
    padded = np.vstack([X, np.full((50, 30), nan)])[rng.permutation(350)]
    found = covariance((padded + 100) * units, estimator) / np.outer(units, units)
    assert_allclose(found, C, rtol=1e-6, atol=1e-7)
    flipped = covariance(X[:, ::-1], estimator)[::-1, ::-1]
    assert_allclose(scaled(flipped), scaled(C), atol=1e-9)


def test_spearman_ignores_any_rising_transform(rng):
    X = hide(factor_rows(rng, 200, 6)[0], 0.3, rng)
    for estimator in "em", "pairwise":
        assert_array_equal(*(correlation(Y, "spearman", estimator) for Y in (X, np.exp(X / 9))))


def test_labels_and_other_containers(rng):
    X = hide(factor_rows(rng, 60, 3)[0], 0.2, rng)
    columns = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["x", "y"])
    found, info = covariance(pd.DataFrame(X, columns=columns), return_info=True)
    for index in *found.axes, *info.overlaps.axes, info.means.index:
        pd.testing.assert_index_equal(index, columns)
    for other in X, np.ma.masked_invalid(X), scipy.sparse.csr_array(X), np.asfortranarray(X):
        assert_array_equal(covariance(other), found)


@both
@pytest.mark.parametrize("call", [correlation, covariance])
def test_what_is_undefined_is_named_and_harms_nothing(estimator, call, rng):
    frame = pd.DataFrame(factor_rows(rng, 80, 3)[0], columns=["early", "late", "whole"])
    frame.loc[40:, "early"] = frame.loc[:39, "late"] = nan
    with pytest.warns(UndefinedWarning, match="columns 'early' with 'late' .*inferred") as seen:
        alone = call(frame, estimator=estimator)
    assert seen[0].filename == __file__
    np.linalg.cholesky(alone)
    frame = frame.assign(flat=0.1, empty=nan, once=[3] + [nan] * 79)
    with pytest.warns(UndefinedWarning, match="entry in column 'empty'.* columns 'flat', 'once'"):
        found, info = call(frame, estimator=estimator, return_info=True)
    assert_allclose(found.iloc[:3, :3], alone)
    assert_array_equal(found.iloc[3:], np.eye(6)[3:] * (call is correlation))
    assert_array_equal(info.means.iloc[3:], [0.1, nan, 3])


@both
def test_one_row(estimator):
    with pytest.warns(UndefinedWarning, match="columns 0, 2"):
        assert_array_equal(correlation([[1, nan, 3]], estimator=estimator), np.eye(3))
    with pytest.warns(UndefinedWarning, match="columns 0, 2"):
        assert_array_equal(covariance([[1, nan, 3]], estimator), np.zeros((3, 3)))


@both
@pytest.mark.filterwarnings("ignore::simcalib.UndefinedWarning")
@pytest.mark.parametrize("n", [2, 5, 20])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_more_columns_than_rows_and_copies_still_factorise(estimator, n, missing, rng):
    X = factor_rows(rng, n, 30)[0]
    for table in X, X[:, [0] * 5]:
        R = correlation(hide(table, missing, rng), estimator=estimator)
        assert np.linalg.eigvalsh(R)[0] > 1e-4


@both
def test_the_step_limit_warns_and_leaves_a_valid_result(estimator, rng):
    X = hide(factor_rows(rng, 60, 25)[0], 0.4, rng)
    with pytest.warns(simcalib.ConvergenceWarning, match="covariance stopped after 1 steps"):
        np.linalg.cholesky(covariance(X, estimator, max_iter=1, tol=1e-9))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([1, 2, 3], {}, "X has 1 dimensions"),
        (np.empty((0, 3)), {}, r"X has shape \(0, 3\)"),
        ([[1, 2], [3, np.inf]], {}, r"X\[1, 1\] is infinite"),
        ([[1, 2e200], [3, 1e200]], {}, "float64 cannot hold the variance of column 1"),
        ([[1e-200, 2], [3e-200, 1]], {}, "float64 cannot hold the variance of column 0"),
        (np.broadcast_to(1.0, (2, 40_000)), {}, "40,000 columns"),
        (np.eye(3), {"estimator": "mle"}, "choose from 'em', 'pairwise', 'raw'"),
        (np.eye(3), {"estimator": "raw", "shrinkage": 0.1}, "takes no shrinkage"),
        (np.eye(3), {"shrinkage": "best"}, "pass 'auto' or a number"),
        (np.eye(3), {"shrinkage": 2}, "shrinkage is 2"),
        (np.eye(3), {"ddof": -1}, "ddof is -1; pass an integer of 0 or more"),
        (np.eye(3), {"min_overlap": 0}, "min_overlap is 0"),
    ],
)
def test_bad_input_names_the_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        covariance(X, **options)


@pytest.mark.parametrize("d", [2, 5])
def test_gaps_that_depend_on_another_column_leave_no_bias(rng, d):
    """Pairs of observed entries give a slope of about 0.65 here."""
    rows = 0.8 * (first := rng.normal(size=(4000, 1))) + 0.6 * rng.normal(size=(4000, d))
    rows[:, :1] = first
    rows[first[:, 0] + rng.normal(size=4000) < 0, 1:] = np.nan
    for found in simcalib.covariance(rows), np.cov(simcalib.complete(rows, "gaussian").T):
        assert_allclose(found[0, 1:].mean() / found[0, 0], 0.8, atol=0.04)
