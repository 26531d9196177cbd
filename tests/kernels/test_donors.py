import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from simcalib._kernels.donors.chance import uniforms
from simcalib._kernels.donors.matcher import Matcher
from simcalib._kernels.donors.rows import Rows
from simcalib._model.em.prior import LEAST_NOISE


def numbers(*arguments):
    return np.arange(*arguments, dtype=np.intc)


def draw(rows, donors, takers, columns, n_targets=1, seed=0):
    matcher = Matcher(rows, donors, np.array(columns, np.intc), n_targets, LEAST_NOISE)
    return matcher.draw(rows, takers, np.arange(10_000, dtype=np.uint64), seed)


def test_uniforms_are_uniform_independent_and_go_by_the_key():
    keys = np.arange(5000, dtype=np.uint64)
    found = np.hstack([uniforms(keys, seed, 2) for seed in (0, 1)])
    assert stats.kstest(found.ravel(), "uniform").pvalue > 0.01
    assert_allclose(np.corrcoef(np.c_[found[1:], found[:-1]].T), np.eye(8), atol=0.05)
    assert_array_equal(uniforms(keys[7:9], 1, 2), found[7:9, 2:])


@pytest.mark.parametrize("n_donors", [6, 9, 30, 129, 1000])
@pytest.mark.parametrize("keeps_scatter", [False, True])
def test_under_an_exact_relation_the_donor_is_the_nearest(n_donors, keeps_scatter, rng):
    z = rng.normal(size=(n_donors + 300, 4)).astype("f")
    z[:, 1] = z[:, 0] - 2 * z[:, 3]
    truth, z[n_donors:, 1] = z[:, 1].copy(), 0
    takers = numbers(n_donors, len(z))
    donors = draw(Rows(z, 0, None, keeps_scatter), numbers(n_donors), takers, [0, 3, 1])
    nearest = np.abs(truth[takers, None] - truth[:n_donors]).min(axis=1)
    assert_allclose(np.abs(truth[takers] - truth[donors]), nearest, atol=2e-4)
    assert_array_equal(z[takers, 1], truth[donors])


def test_a_donor_is_nearly_always_one_of_the_five_nearest_and_each_is_as_likely(rng):
    """With one predictor, any slope gives the same order."""
    z = rng.normal(rng.normal(size=(6000, 1)), size=(6000, 2)).astype("f")
    donors = draw(Rows(z, 0), numbers(100), numbers(100, 6000), [0, 1])
    distances = np.abs(z[100:, :1] - z[:100, 0])
    ranks = np.sum(distances < distances[np.arange(5900), donors, None], axis=1)
    assert_allclose(np.bincount(ranks)[:5] / 5900, 0.2, atol=0.04)


def test_a_kept_scatter_follows_the_draws(rng):
    """It gives the donors that summing the rows afresh does."""
    z = rng.normal(rng.normal(size=(700, 1)), size=(700, 5)).astype("f")
    kept, afresh = Rows(z.copy(), 3, None, True), Rows(z, 3)
    for step in range(30):
        columns, is_taker = rng.permutation(5)[: 3 + step % 3], rng.random(700) < rng.random()
        how = numbers(700)[~is_taker], numbers(700)[is_taker], columns, 1 + step % 2, step
        assert_array_equal(draw(kept, *how), draw(afresh, *how))


@pytest.mark.parametrize("with_itself", [False, True])
def test_the_means_of_a_group_are_columns_like_any_other(with_itself, rng):
    groups, z = numbers(600) // 3, rng.integers(-50, 50, (600, 2)).astype("f") * 6
    sums = np.bincount(groups, z[:, 0])[groups]
    means = sums / 3 if with_itself else (sums - z[:, 0]) / 2
    how = numbers(400), numbers(400, 600)
    expected = draw(Rows(np.c_[z, means].astype("f"), 0), *how, [2, 1])
    assert np.mean(draw(Rows(z, 0, groups), *how, [4 if with_itself else 2, 1]) == expected) > 0.99


def test_a_mean_of_donors_varies_between_chains_as_between_samples(rng):
    z, means = rng.normal(size=(2200, 1)).astype("f"), []
    for seed in range(400):
        donors = draw(Rows(z, seed), numbers(200), numbers(200, 2200), [0], seed=seed)
        means.append(z[donors].mean())
    assert_allclose(np.var(means) / z[:200].var(), 1 / 200 + 1 / 2000, 0.25)
