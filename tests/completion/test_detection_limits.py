"""Gaps that lie below a limit, or above one."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from simcalib import complete, correlation, covariance
from simcalib._inputs.limits import Limits
from simcalib._model.censored.fitting import Margins, Propagation
from simcalib._model.censored.truncated import Beyond, Truncated
from simcalib._model.gaussian.covariance import DenseCovariance, Loadings
from simcalib._model.gaussian.distribution import Distribution
from simcalib.sklearn import CompletionImputer


def below(limits):
    """Those limits of the columns, and no upper ones."""
    return Limits(np.array([limits], float), np.full((1, len(limits)), np.nan))


def censored(n, d, seed=0):
    """The truth has means of 0 and variances of 1."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(2, d)) + 0.5
    matrix = loadings.T @ loadings + np.eye(d)
    matrix /= np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    truth = rng.standard_normal((n, d)) @ np.linalg.cholesky(matrix).T
    limits = rng.uniform(-1.2, 0, d)
    return truth, np.where(truth < limits, np.nan, truth), limits, matrix


@pytest.mark.parametrize("reach", [-40, -6, -1, 0, 2, 40])
def test_truncated_moments_agree_with_quadrature(reach):
    limit = 1 + 0.5 * reach
    found = Truncated(*np.array([[1.0], [0.5], [limit]]))
    x = np.linspace(min(limit, 1) - 5 / max(1, -reach / 4), min(limit, 7), 200_001)
    logs = stats.norm.logpdf(x, 1, 0.5)
    density = np.exp(logs - logs.max()) / integrate.simpson(np.exp(logs - logs.max()), x=x)
    logs, ratios = found.exponential_moments()
    exponential = np.exp(logs), np.exp(2 * logs) * ratios
    for values, moments in (x, found.moments()), (np.exp(x), exponential):
        mean = integrate.simpson(values * density, x=x)
        variance = integrate.simpson((values - mean) ** 2 * density, x=x)
        assert_allclose(np.ravel(moments), [mean, variance], 1e-6)
    median = found.quantiles(np.array([0.5]))[0]
    assert_allclose(integrate.trapezoid(density[x < median], x[x < median]), 0.5, atol=1e-3)


@pytest.mark.parametrize("kind", [DenseCovariance, Loadings])
@pytest.mark.parametrize("limits", [(0.0, -0.5), (-2.0, 1.0), (-1.0, np.inf)])
def test_two_gaps_agree_with_quadrature(limits, kind):
    factors, noise = np.array([[0.9, 0.7, 0.6]]), np.array([0.3, 0.5, 0.6])
    matrix, mean = factors.T @ factors + np.diag(noise), np.array([0.1, -0.2, 0.3])
    given = Loadings(factors, noise) if kind is Loadings else DenseCovariance(matrix)
    propagation = Propagation(np.array([[np.nan, np.nan, 1.0]]), below([*limits, 0]), 1)
    means, variances = propagation.settled(Distribution(mean, given)).moments()
    a, b = np.meshgrid(*(np.linspace(-7, min(limit, 7), 601) for limit in limits))
    density = stats.multivariate_normal(mean, matrix).pdf(np.dstack([a, b, 0 * a + 1]))

    def expected(values):
        return integrate.simpson(integrate.simpson(values * density)) / integrate.simpson(
            integrate.simpson(density)
        )

    assert_allclose(means, [expected(a), expected(b)], atol=0.002)
    assert_allclose(variances, [expected(x**2) - expected(x) ** 2 for x in (a, b)], 0.01)


def test_a_limit_forty_deviations_out():
    model = Distribution(np.zeros(2), DenseCovariance(np.array([[1, 0.5], [0.5, 1]])))
    limits = np.array([-40.0, -45])
    means, variances = (
        Propagation(np.full((1, 2), np.nan), below(limits), 1).settled(model).moments()
    )
    assert np.all((limits - 0.2 < means) & (means < limits) & (variances > 0) & (variances < 0.02))


def test_means_variances_and_correlations_come_back_without_bias():
    truth, table, limits, matrix = censored(8000, 6)
    table[:, 0], limits[0] = np.where(np.arange(8000) % 3, truth[:, 0], np.nan), np.nan
    found, info = covariance(table, detection_limit=limits, return_info=True)
    assert info.converged
    assert_allclose(info.means, 0, atol=0.035)
    assert_allclose(found, matrix, atol=0.05)
    assert_allclose(correlation(table, detection_limit=limits), matrix, atol=0.03)
    assert np.abs(covariance(table) - matrix).max() > 0.3


def several_draws(table, **limits):
    """Each comes from another bootstrap, so only their average is close to the model's."""
    imputers = (
        CompletionImputer(sample_posterior=True, random_state=k, **limits) for k in range(8)
    )
    return np.array([imputer.fit_transform(table) for imputer in imputers])


def scatter(shifts, std, gaps):
    """Of the draws, in deviations, about their column's mean. The bootstrap moves that mean."""
    scores = np.ma.array(shifts / np.where(gaps, std, 1), mask=~gaps)
    return np.sqrt(np.sum(scores.anom(axis=0) ** 2) / (gaps.sum() - gaps.any(axis=0).sum()))


@pytest.mark.parametrize("shape", [(800, 20), (60, 300)])
def test_fills_and_draws_keep_below_their_limits_and_beat_each_column_alone(shape, dtype):
    truth, table, limits, _ = censored(*shape)
    gaps, table = np.isnan(table), table.astype(dtype)
    filled, std = complete(table, detection_limit=limits, return_std=True)
    alone = Truncated(*Margins.of(table.astype(float), below(limits))[:2], limits).moments()[0]
    errors = (filled - truth)[gaps]
    assert np.mean(errors**2) < 0.9 * np.mean((alone - truth)[gaps] ** 2)
    assert abs(errors.mean()) < 0.05
    assert 0.85 < np.mean(np.abs(errors) <= 1.645 * std[gaps]) < 0.95
    imputer = CompletionImputer(detection_limit=limits, sample_posterior=True, random_state=0)
    drawn = imputer.fit_transform(table)
    assert_allclose(scatter(drawn - filled, std, gaps), 1, 0.06)
    for found in filled, drawn:
        assert (found <= limits)[gaps].all()
        assert_array_equal(found[~gaps], table[~gaps])
    assert_allclose(imputer.transform(table[5:6]), drawn[5:6], atol=1e-5)


def test_a_wide_covariance():
    truth, table, limits, _ = censored(60, 300)
    found = correlation(table, detection_limit=limits)
    assert np.linalg.eigvalsh(found)[0] > 0
    assert np.abs(found - np.corrcoef(truth.T)).mean() < 0.07


def test_concentrations_are_taken_by_their_logarithms_beside_other_columns():
    truth, table, limits, _ = censored(600, 4)
    frame = pd.DataFrame(np.exp(table[:, :3]), columns=list("abc"))
    frame["sex"] = pd.Series(np.where(truth[:, 3] > 0, "f", "m")).mask(frame.index % 9 == 0)
    frame["flat"] = pd.Series(2.0, frame.index).mask(frame.index % 9 == 0)
    given = {"a": np.exp(limits[0]), "b": "min", "c": "min"}
    filled, info = complete(frame, detection_limit=given, return_info=True)
    assert info.transforms == ("log", "log", "log", None, None)
    assert (filled[list("abc")] > 0).all(axis=None)
    assert filled.notna().all(axis=None)
    assert_allclose(
        filled["a"][frame["a"].isna()].mean(), np.exp(truth[np.isnan(table[:, 0]), 0]).mean(), 0.1
    )


BOTH_CROSSED = {"detection_limit": {"a": 1}, "upper_limit": {"a": 0.5}}


@pytest.mark.parametrize(
    ("message", "options"),
    [
        (r"X\[0, 0\] \(column 'a'\) is below", {"detection_limit": {"a": 1.5}}),
        ("column 'kind', which holds categories", {"detection_limit": 0}),
        ("detection_limit has 'z'", {"detection_limit": {"z": 0}}),
        ("pass 'min'", {"detection_limit": "low"}),
        ("is infinite", {"detection_limit": {"a": -np.inf}}),
        ("lower bound above it", {"detection_limit": {"a": 0}, "bounds": (0.5, 9)}),
        ("not work with method 'pmc-w'", {"detection_limit": {"a": 0}, "method": "pmc-w"}),
        ("upper_limit is below detection_limit for column 'a'", BOTH_CROSSED),
        (r"X\[3, 0\] \(column 'a'\) is above its upper_limit", {"upper_limit": {"a": 3}}),
        (r"X\[1, 0\] \(column 'a'\) is below", {"detection_limit": {"a": [0, 3, 0, 0]}}),
        ("upper bound below it", {"upper_limit": {"a": 9}, "bounds": (0, 8)}),
        ("pass 'max'", {"upper_limit": "min"}),
        (
            r"detection_limit for column 'a' has the shape \(3,\)",
            {"detection_limit": {"a": [0] * 3}},
        ),
        (r"upper_limit has the shape \(5, 2\).*columns 'a'", {"upper_limit": np.ones((5, 2))}),
        (r"has the shape \(4, 1\).*columns 'a', 'kind'", {"upper_limit": np.ones((4, 1))}),
        (r"bounds for column 'a' has the shape \(2,\)", {"bounds": {"a": ([0, 1], 9)}}),
        ("no number lies within bounds for column 'a'", {"bounds": {"a": ([0, 0, 10, 0], 9)}}),
        ("'a' has other row labels", {"detection_limit": {"a": pd.Series(0, [3, 2, 1, 0])}}),
        ("not work with upper_limit", {"upper_limit": {"a": 9}, "time": True}),
        ("not work with detection_limit", {"detection_limit": {"a": 0}, "time": True}),
    ],
)
def test_refusals(message, options):
    with pytest.raises(ValueError, match=message):
        complete(pd.DataFrame({"a": [1, 2, np.nan, 4], "kind": list("xyxy")}), **options)


def test_refusals_of_covariance():
    table = [[1, 2], [np.nan, 3], [3, 1]]
    with pytest.raises(ValueError, match=r"X\[0, 0\] is below"):
        covariance(table, detection_limit=2)
    with pytest.raises(ValueError, match="needs estimator='em'"):
        correlation(table, "spearman", detection_limit=0)


@pytest.mark.parametrize(("lower", "upper"), [(0, 3), (-4, 1.5), (np.nan, 2), (1, 1)])
def test_moments_beyond_two_limits_agree_with_quadrature(lower, upper):
    found = Beyond(np.ones(1), np.full(1, 2.0), Limits(*np.array([[lower], [upper]], float)))
    parts = [(upper, np.inf), *[(-np.inf, lower)] * (lower == lower)]
    chance, first, second = (
        sum(integrate.quad(lambda x, k=k: x**k * stats.norm.pdf(x, 1, 2), *own)[0] for own in parts)
        for k in range(3)
    )
    expected = first / chance, second / chance - (first / chance) ** 2
    assert_allclose(np.ravel(found.moments()), expected, 1e-6)
    assert_allclose(np.exp(found.log_chances()), chance, 1e-6)


@pytest.mark.parametrize(("floor", "limit"), [(0, 3), (-9, -8), (4, 4.1), (-50, 0)])
def test_moments_above_a_floor_are_scipys(floor, limit):
    found = Truncated(*np.array([[1.0], [2], [limit]])).moments_above(np.array([floor], float))
    expected = stats.truncnorm((floor - 1) / 2, (limit - 1) / 2, 1, 2).stats()
    assert_allclose(np.ravel(found), expected, 1e-6)


@pytest.mark.parametrize("shape", [(300, 5), (40, 300)])
def test_an_upper_limit_mirrors_a_lower_one(shape):
    _, table, limits, _ = censored(*shape)
    filled, std = complete(table, detection_limit=limits, return_std=True)
    assert_allclose(
        complete(-table, upper_limit=-limits, return_std=True), [-filled, std], atol=1e-6
    )
    expected = covariance(table, detection_limit=limits)
    assert_allclose(covariance(-table, upper_limit=-limits), expected, atol=1e-6)
    gaps, draws = np.isnan(table), several_draws(-table, upper_limit=-limits)
    assert (draws >= -limits)[:, gaps].all()
    assert_allclose(np.mean([scatter(drawn + filled, std, gaps) for drawn in draws]), 1, 0.1)


@pytest.mark.parametrize("scale", [np.positive, np.exp])
def test_with_both_limits_a_gap_gets_the_side_that_its_row_suggests(scale, rng):
    normal = 0.9 * rng.normal(size=(2000, 1)) + 0.19**0.5 * rng.normal(size=(2000, 4))
    truth, (lower, upper) = scale(normal), scale(np.array([[-0.8], [1.1]]))
    gaps = ((truth < lower) | (truth > upper)) & [True, True, False, False]
    table = np.where(gaps, np.nan, truth)
    limits = {"detection_limit": dict.fromkeys([0, 1], lower[0])}
    limits["upper_limit"] = dict.fromkeys([0, 1], upper[0])
    filled, std = complete(table, return_std=True, **limits)
    for found in filled[None], several_draws(table, **limits):
        assert ((found <= lower) | (found >= upper))[:, gaps].all()
        assert np.mean(((found <= lower) == (truth < lower))[:, gaps]) > 0.97
        for ours, true in (found <= lower, truth < lower), (found >= upper, truth > upper):
            assert_allclose(found[gaps & ours].mean(), truth[gaps & true].mean(), 0.06)
    assert 0.85 < np.mean((np.abs(filled - truth) <= 1.645 * std)[gaps]) < 0.96
    if scale is np.positive:
        assert_allclose(covariance(table, **limits), np.cov(truth.T), atol=0.06)


def test_each_cell_may_have_its_own_limit_in_any_container(rng):
    truth, _, _, matrix = censored(9000, 3)
    limits = rng.choice([-1.5, -0.5, 0.3], (9000, 1)) + np.array([0, 0.1, np.nan])
    gaps = truth < limits
    frame = pd.DataFrame(np.where(gaps, np.nan, truth), columns=list("abc"))
    filled = complete(frame, detection_limit=limits)
    assert (filled <= limits).to_numpy()[gaps].all()
    for limit in -1.5, -0.5, 0.3:
        assert abs((filled - truth).to_numpy()[gaps & (limits == limit)].mean()) < 0.04
    assert_allclose(covariance(frame, detection_limit=limits), matrix, atol=0.05)
    columns = {"b": limits[:, 1], "a": limits[:, 0]}
    for given in columns, pd.DataFrame(columns), pl.DataFrame(columns), limits.tolist():
        assert complete(frame, detection_limit=given).equals(filled)
    with pytest.raises(ValueError, match="detection_limit has one for each cell"):
        CompletionImputer(detection_limit=limits).fit(frame)


def test_a_cell_without_a_limit_is_an_ordinary_gap(rng):
    truth = censored(2000, 3)[0]
    is_lost, is_low = rng.random(2000) < 0.2, truth[:, 0] < -0.5
    table = np.where((is_lost | is_low)[:, None] & [True, False, False], np.nan, truth)
    errors = complete(table, detection_limit={0: np.where(is_lost, np.nan, -0.5)}) - truth
    assert max(abs(errors[rows, 0].mean()) for rows in (is_lost, is_low & ~is_lost)) < 0.08


@pytest.mark.parametrize("options", [{}, {"time": True}])
def test_bounds_may_differ_by_row(options, rng):
    truth = censored(200, 3)[0]
    table = np.where(rng.random(truth.shape) < 0.3, np.nan, truth)
    lows, highs, free = truth - 0.2, truth + 0.3, complete(table, **options)
    assert_array_equal(complete(table, bounds=(lows, highs), **options), free.clip(lows, highs))
    free[:, 1] = free[:, 1].clip(lows[:, 1])
    assert_array_equal(complete(table, bounds={1: (lows[:, 1], None)}, **options), free)
    with pytest.raises(ValueError, match="min_value has one for each cell"):
        CompletionImputer(min_value=lows).fit(table)


@pytest.mark.parametrize("transform", ["auto", None])
def test_a_table_without_a_negative_entry_gets_positive_fills(transform, rng):
    table = np.where((truth := 1 + rng.normal(size=(200, 3))) < 0.8, np.nan, truth)
    assert complete(table, detection_limit=0.8, transform=transform).min() > 0
    imputer = CompletionImputer(detection_limit=0.8, transforms=transform, sample_posterior=True)
    assert imputer.fit_transform(table).min() > 0
    unbounded = complete(table, detection_limit=0.8, transform=transform, bounds=(-np.inf, None))
    beside = complete(np.c_[table, -truth[:, 0]], detection_limit=[0.8] * 3 + [None])[:, :3]
    assert max(unbounded.min(), beside.min()) < 0


def test_a_column_with_one_entry_gets_half_its_limit():
    table = [[np.nan, 1], [np.nan, 2], [5, 4], [np.nan, 3]]
    assert_array_equal(complete(table, detection_limit={0: 3})[:, 0], [1.5, 1.5, 5, 1.5])


@pytest.mark.parametrize("column", [0, 1])
def test_a_wild_cell_is_set_aside(column):
    _, table, limits, _ = censored(500, 5)
    spoiled, row = table.copy(), np.flatnonzero(~np.isnan(table).any(axis=1))[0]
    spoiled[row, column] = 999
    filled, expected = (complete(own, detection_limit=limits) for own in (spoiled, table))
    expected[row, column] = 999
    assert_allclose(filled, expected, atol=0.06)


def test_two_limits_do_not_take_away_a_correlation(rng):
    truth = 0.5**0.5 * (rng.normal(size=(4000, 1)) + rng.normal(size=(4000, 3)))
    table = np.where(np.abs(truth) > 1.28, np.nan, truth)
    found = correlation(table, detection_limit=-1.28, upper_limit=1.28)
    assert_allclose(found, np.corrcoef(truth.T), atol=0.08)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_few_rows_of_a_long_tail_are_filled_no_worse_than_by_the_upper_limit(share, rng):
    errors = []
    for _ in range(10):
        truth = np.exp(2**0.5 * (rng.normal(size=(24, 30)) + rng.normal(size=(24, 1))))
        limits = np.quantile(truth, 1 - share, axis=0)
        filled = complete(np.where(gaps := truth > limits, np.nan, truth), upper_limit=limits)
        errors.append([np.linalg.norm((own - truth)[gaps]) for own in (filled, limits)])
    ours, simple = np.mean(errors, axis=0)
    assert ours < 1.05 * simple


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_a_concentration_does_not_count(unit, rng):
    table = np.where((truth := rng.lognormal(size=(80, 2))) < 0.7, np.nan, truth)
    found = complete(unit * table, detection_limit=0.7 * unit, return_std=True)
    assert_allclose(np.divide(found, unit), complete(table, detection_limit=0.7, return_std=True))


def test_a_draw_where_only_a_constant_column_has_gaps():
    imputer = CompletionImputer(detection_limit=[1.8, 1], sample_posterior=True)
    assert imputer.fit_transform([[np.nan, 1], [2, 1], [2, 3]])[0, 0] == 0.9


def test_columns_with_one_limit_and_with_two_go_together(rng):
    truth = np.exp(rng.normal(size=(200, 1)) + rng.normal(size=(200, 3)))
    lower, upper = np.array([[0.4, 0.4, np.nan], [np.nan, 6, 6]])
    gaps = (truth < lower) | (truth > upper)
    table = np.where(gaps, np.nan, truth)
    filled, std = complete(table, detection_limit=lower, upper_limit=upper, return_std=True)
    assert ((filled <= lower) | (filled >= upper))[gaps].all()
    assert np.mean((np.abs(filled - truth) <= 1.645 * std)[gaps]) > 0.85


def test_a_later_entry_beyond_its_limit_is_named_by_its_row():
    imputer = CompletionImputer(detection_limit=0, upper_limit=9).fit([[1, 2], [np.nan, 3], [3, 1]])
    later = np.ones((1_000_000, 2))
    later[-1, 1] = 10
    with pytest.raises(ValueError, match=r"X\[999999, 1\] is above"):
        imputer.transform(later)
