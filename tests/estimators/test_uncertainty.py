"""`return_std`: about 90% of the truths lie within 1.645 of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import foldnorm
from sklearn.datasets import load_digits

from simcalib import Index
from simcalib._estimators.uncertainty import Errors, deviations_of
from simcalib._metrics.cosine import COSINE

from .. import oracles
from ..problems import hide, scores_of, table


@pytest.fixture(scope="module", params=[0, 0.3])
def digits(request):
    """The truth, the candidates with that share missing, and the queries."""
    rng = np.random.default_rng(0)
    truth = rng.permutation(load_digits().data)[:1300]
    candidates = np.where(rng.random((1000, 64)) < request.param, np.nan, truth[:1000])
    return truth, candidates, hide(truth[1000:], 0.3, rng)


def test_the_intervals_cover(digits, metric, learned):
    truth, candidates, queries = digits
    index = Index(candidates, learned, metric=metric)

    filled, std = index.fill(queries, return_std=True)
    assert 0.85 < np.mean((np.abs(filled - truth[1000:]) <= 1.645 * std)[np.isnan(queries)]) < 0.95
    assert_array_equal(std[~np.isnan(queries)], 0)
    scores, std = scores_of(index, queries, return_std=True)
    assert_array_equal(scores, scores_of(index, queries))
    misses = np.abs(scores - oracles.scores(metric, truth[1000:], truth[:1000]))
    assert 0.85 < np.mean(misses <= 1.645 * std) < 0.95
    is_sure = std < np.median(std)
    assert misses[is_sure].mean() < 0.9 * misses[~is_sure].mean()


def test_the_candidates_own_fills_are_no_surer_than_a_querys(learned, rng):
    truth = load_digits().data
    rows = hide(truth, 0.2, rng)
    filled, std = Index(rows, learned).fill(rows, return_std=True)
    assert 0.85 < np.mean((np.abs(filled - truth) <= 1.645 * std)[np.isnan(rows)]) < 0.95


def test_only_a_gap_makes_a_score_uncertain(metric, learned, rng):
    rows = table(rng)
    rows[:100] = hide(rows[:100], 0.3, rng)
    _, std = scores_of(Index(rows, learned, metric=metric), rows[[0, 200]], return_std=True)
    assert (std[0, 1:] > 0).all()  # the first is the same row, with the same errors
    assert_array_equal(std[1] > 0, np.arange(260) < 100)


def test_a_scale_free_fill_is_in_the_querys_units(learned, rng):
    rows = table(rng)
    index, queries = Index(rows[:200], learned), hide(rows[200:], 0.3, rng)
    filled, std = index.fill(queries, return_std=True)
    assert_allclose(oracles.unit(filled), oracles.unit(index.embed(queries)), atol=1e-12)
    assert_allclose(index.fill(1e100 * queries, return_std=True), (1e100 * filled, 1e100 * std))
    assert_array_equal(index.fill(np.full(10, np.nan), return_std=True), [[0] * 10, [np.inf] * 10])


@pytest.mark.parametrize("bias", [0, 0.3, 1, 10])
def test_the_interval_allows_for_a_bias(bias):
    errors = Errors(np.ones(1), np.zeros(1), np.zeros(1))
    std = deviations_of(COSINE, np.ones(1), np.ones(1) - bias, errors)
    assert_allclose(1.6449 * std, foldnorm(bias).ppf(0.9), rtol=0.01)
