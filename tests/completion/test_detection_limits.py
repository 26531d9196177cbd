"""Gaps that lie below a limit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from simcalib import complete, correlation, covariance
from simcalib._inputs.limits import Limits
from simcalib._model.censored.fitting import Margins, Propagation
from simcalib._model.censored.truncated import Truncated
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
    for values, moments in (x, found.moments()), (np.exp(x), found.exponential_moments()):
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
    imputer = CompletionImputer(detection_limit=limits, sample_posterior=True).fit(table)
    drawn = imputer.transform(table)
    assert_allclose(np.std((drawn - filled)[gaps] / std[gaps]), 1, 0.06)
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
