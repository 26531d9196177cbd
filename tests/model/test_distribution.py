"""EM and the likelihood, with a dense covariance and with factors, against NumPy and SciPy."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from simcalib._kernels.scanning.panels import Panels
from simcalib._model.em.loop import run_em, student_step
from simcalib._model.em.nested import CholeskyAccelerator, NestedRows, gaussian_of
from simcalib._model.gaussian.covariance import DenseCovariance, FactorCovariance
from simcalib._model.gaussian.distribution import Distribution

from .. import oracles

RIDGE = 0.1
kinds = pytest.mark.parametrize("kind", [DenseCovariance, FactorCovariance])


def distribution_of(kind, d, rng, degrees_of_freedom=8):
    rows = rng.normal(size=(2 * d, d)) / np.sqrt(2 * d)
    covariance = DenseCovariance(rows.T @ rows)
    if kind is FactorCovariance:
        few = FactorCovariance.of(Panels.of(rows[: (d + 1) // 2]), rng)
        covariance = FactorCovariance(few.probes, few.image, few.squares + rng.random(d))
    return Distribution(rng.normal(size=d), covariance.with_ridge(RIDGE), degrees_of_freedom)


def gappy_rows(d, rng):
    """Complete rows, rows of every share missing, and rows that share a mask."""
    rows = rng.standard_t(4, (120, d)) @ rng.normal(size=(d, d))
    rows[20:100][rng.random((80, d)) < np.linspace(0, 0.9, 80)[:, None]] = np.nan
    rows[100:, : d // 2] = np.nan
    return rows[~np.isnan(rows).all(axis=1)]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("d", [2, 17, 50])
@kinds
def test_a_step_of_em_matches_the_oracle(kind, d, rng):
    rows, given = gappy_rows(d, rng), distribution_of(kind, d, rng)
    one, two = (student_step(rows, np.random.default_rng(0), t)(given)[0] for t in (1, 2))
    matrix = oracles.matrix_of(given.covariance) + RIDGE * np.eye(d)
    mean, scatter, conditional = oracles.em_step(rows, given.mean, matrix)
    if kind is FactorCovariance:  # it keeps only the diagonal of what is not in the filled rows
        conditional = np.diag(conditional.diagonal())
    assert_allclose(one.mean, mean, atol=1e-9)
    assert_allclose(oracles.matrix_of(one.covariance), scatter + conditional, atol=1e-8)
    assert_array_equal(oracles.matrix_of(one.covariance), oracles.matrix_of(two.covariance))
    assert (type(one.covariance), one.covariance.ridge) == (kind, RIDGE)


@pytest.mark.parametrize("degrees_of_freedom", [3, 8, np.inf])
@pytest.mark.parametrize("d", [1, 6, 40])
@kinds
def test_the_likelihood_is_scipys_of_the_observed_entries(kind, d, degrees_of_freedom, rng):
    rows, given = gappy_rows(d, rng), distribution_of(kind, d, rng, degrees_of_freedom)
    matrix = oracles.matrix_of(given.covariance) + RIDGE * np.eye(d)
    expected = [
        stats.multivariate_t(given.mean[o], matrix[o][:, o], degrees_of_freedom).logpdf(row[o])
        for row, o in zip(rows, ~np.isnan(rows), strict=True)
    ]
    assert_allclose(given.log_likelihood(rows, 1), expected, rtol=1e-10)
    assert_allclose(given.log_likelihood(np.full((1, d), np.nan), 1), 0, atol=1e-10)


@kinds
def test_the_distance_between_two_is_that_of_their_entries(kind, rng):
    a, b = distribution_of(kind, 9, rng), distribution_of(kind, 9, rng)
    squares = (oracles.matrix_of(a.covariance) - oracles.matrix_of(b.covariance)) ** 2
    assert_allclose(a.distance(b) ** 2, squares.mean() + np.mean((a.mean - b.mean) ** 2))


def test_prior_rows_count_as_the_rows_that_they_stand_for(rng):
    old, new = rng.normal(size=(40, 3)), rng.normal(2, 3, (25, 3))
    prior = Distribution(old.mean(axis=0), DenseCovariance(np.cov(old.T, ddof=0)), 1e12)
    found, _ = student_step(new, rng, 1, prior, 40)(prior)
    assert_allclose(found.mean, np.r_[old, new].mean(axis=0))
    assert_allclose(found.covariance.gram, np.cov(np.r_[old, new].T, ddof=0))


def test_each_step_raises_the_likelihood_and_the_loop_says_whether_it_settled(rng):
    rows = gappy_rows(5, rng)
    start, step = distribution_of(DenseCovariance, 5, rng).with_ridge(0), student_step(rows, rng, 1)
    runs = [run_em(step, start, 1e-9, limit) for limit in (1, 2, 3, 500)]
    assert np.all(np.diff([run.distribution.log_likelihood(rows, 1).sum() for run in runs]) > 0)
    assert [run[1:] for run in runs[:3]] == [(1, False), (2, False), (3, False)]
    assert runs[3].converged
    assert step(runs[3].distribution)[0].distance(runs[3].distribution) < 1e-9


def test_acceleration_reaches_the_same_gaussian_in_fewer_steps(rng):
    rows = gappy_rows(8, rng)
    step = partial(NestedRows(rows / np.nanstd(rows, axis=0), 1).step, np.eye(8), 1.0)
    plain, quick = (
        run_em(step, gaussian_of(np.zeros(8), np.eye(8)), 1e-10, 2000, accelerator=accelerator)
        for accelerator in (None, CholeskyAccelerator(8))
    )
    assert quick.distribution.distance(plain.distribution) < 1e-8
    assert quick.iterations < plain.iterations / 2
