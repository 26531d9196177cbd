"""The models alone, with no index about them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib._model.kinds import fit_table
from simcalib._model.table.request import Request
from simcalib._runtime.bits import unpack

from .. import oracles
from ..problems import hide, table


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("weight", [0.0, 2.0])
@pytest.mark.parametrize(("n", "d"), [(200, 5), (25, 19), (90, 40)])
def test_conditioning_in_a_tables_units_matches_the_oracle(n, d, weight, rng):
    rows = table(rng, n, d)
    given = {"ridge": 0.05, "neighbor_weight": weight, "neighbor_ridge": 0.3}
    model = fit_table(hide(rows, 0.2, rng), Request(n if weight else 0, given, 0, 1)).model
    ridge = np.diag(0.05 + weight * 0.3 * model.noise)
    prior = model.distribution.mean, model.distribution.matrix + ridge
    centres, factors = model.scale[:2]
    units = np.sqrt(model.scale.widenings) / factors
    for share in np.linspace(0.05, 0.8, 8):
        query = hide(0.8 * rows[rng.integers(n)][None] + 0.2 * rows.mean(axis=0), share, rng)
        z, (mean, covariance) = (query[0] - centres) * factors, prior
        if weight:
            pool = model.pool.rows.take(np.arange(n)), unpack(model.pool.gaps, d)
            mean, covariance = oracles.near_mixture(z, *prior, *pool, weight, eps=2.0**-23)
        expected, errors, square = oracles.condition(z, mean, covariance)
        errors *= (8 + square) / (8 + np.isfinite(z).sum()) * np.outer(units, units)

        deviations = model.deviations(filled := query.copy(), 1)
        assert_allclose(filled[0], centres + expected / factors)
        assert_allclose(deviations[0] ** 2, errors.diagonal(), atol=1e-9)
        found = model.posterior(query[0], model.neighbors(query, 1))
        in_units = found.covariance.scaled(found.units).rest
        assert_allclose(in_units, errors[np.ix_(found.gaps, found.gaps)], atol=1e-9)
        assert_array_equal(found.filled, filled[0])
