"""The two models alone, with no index about them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from simcalib._kernels.scanning.panels import Panels
from simcalib._model.gaussian.covariance import DenseCovariance, FactorCovariance, second_moment
from simcalib._model.scale_free.model import ScaleFreeModel, Weights
from simcalib._model.table.fitting import TableRequest, fit_table
from simcalib._runtime.bits import unpack

from .. import oracles
from ..problems import hide, table


@pytest.fixture(params=[DenseCovariance, FactorCovariance])
def kind(request, monkeypatch):
    if request.param is FactorCovariance:
        monkeypatch.setattr("simcalib._model.gaussian.covariance.MAX_DENSE_FEATURES", 1)
        monkeypatch.setattr("simcalib._model.gaussian.covariance.SKETCH_RANK", 4)
    return request.param


def fitted(rows, weight):
    fixed = {"ridge": 0.05, "neighbor_weight": weight}
    request = TableRequest(
        len(rows) if weight else 0, fixed, 0, 1, transforms=(None,) * len(rows.T)
    )
    model = fit_table(rows, request).model
    scale = model.scale._replace(marginals=0 * model.scale.marginals)  # so no least variances
    model = model.changed(scale=scale, prior_share=0)
    matrix = oracles.matrix_of(model.distribution.covariance) + 0.05 * np.eye(rows.shape[1])
    return model, model.distribution.mean, matrix


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("weight", [0.0, 2.0])
@pytest.mark.parametrize(("n", "d"), [(200, 5), (25, 19), (90, 40)])
def test_conditioning_in_a_tables_units_matches_the_oracle(n, d, weight, kind, rng):
    rows = table(rng, n, d)
    model, *prior = fitted(hide(rows, 0.2, rng), weight)
    assert type(model.distribution.covariance) is kind
    centres, factors = model.scale[:2]
    for share in np.linspace(0.05, 0.8, 8):
        query = hide(0.8 * rows[rng.integers(n)][None] + 0.2 * rows.mean(axis=0), share, rng)
        z, (mean, covariance) = (query[0] - centres) * factors, prior
        if weight:
            pool = model.pool.rows.take(np.arange(n)), unpack(model.pool.gaps, d)
            mean, covariance = oracles.near_mixture(z, *prior, *pool, weight, eps=2.0**-23)
        expected, errors, square = oracles.condition(z, mean, covariance)
        errors *= (8 + square) / (8 + np.isfinite(z).sum()) / np.outer(factors, factors)

        deviations = model.deviations(filled := query.copy(), 1)
        assert_allclose(filled[0], centres + expected / factors)
        assert_allclose(deviations[0] ** 2, errors.diagonal(), atol=1e-9)
        found = model.posterior(query[0], model.neighbors(query, 1))
        in_units = found.covariance.scaled(found.units).rest
        assert_allclose(in_units, errors[np.ix_(found.gaps, found.gaps)], atol=1e-9)
        assert_array_equal(found.filled, filled[0])


def test_the_likelihood_of_a_table_is_in_its_own_units(kind, rng):
    rows = hide(table(rng, 60, 7), 0.3, rng)
    model, mean, matrix = fitted(rows, 0.0)
    centres, factors = model.scale[:2]
    mean, matrix = centres + mean / factors, matrix / np.outer(factors, factors)
    expected = [
        stats.multivariate_t(mean[o], matrix[o][:, o], 8).logpdf(row[o])
        for row, o in zip(rows, ~np.isnan(rows), strict=True)
    ]
    assert_allclose(model.log_likelihood(rows, 1), expected)


def test_the_scale_free_model_conditions_and_judges_a_row_of_any_length(kind, rng):
    rows = oracles.unit(table(rng, 80, 7))
    moment = second_moment(Panels.of(rows), rng)
    model = ScaleFreeModel.of(moment, Weights(0.07, 0.0, 1.0), 1.0, 7)
    matrix, queries = oracles.matrix_of(moment) + 0.01 * np.eye(7), hide(rows[:9], 0.4, rng)
    model.condition(filled := 50 * queries, 1)
    assert_allclose(filled / 50, [oracles.condition(q, np.zeros(7), matrix)[0] for q in queries])
    expected = [
        stats.multivariate_normal(cov=matrix[o][:, o]).logpdf(
            oracles.unit(row[o]) * np.sqrt(np.mean(rows[:, o] ** 2, axis=0).sum())
        )
        for row, o in zip(queries, ~np.isnan(queries), strict=True)
    ]
    assert_allclose(model.log_likelihood(50 * queries, 1), expected)
