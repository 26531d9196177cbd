import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import correlation
from simcalib._model.holdout.copies import record_numbers
from simcalib._model.holdout.split import folds

from ..problems import hide

DISCRETE = {
    "binary": lambda T, rng: 1.0 * (T > 0.5),
    "counts": lambda T, rng: 1.0 * rng.poisson(0.1 * np.exp(T / 2)),
    "three levels": lambda T, rng: 1.0 * np.digitize(T, [-0.5, 0.5]),
    "one-hot": lambda T, rng: np.hstack(np.eye(3)[np.digitize(T, [-0.5, 0.5]).T]),
}


def low_rank(rng, n, d):
    return rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)) + 0.5 * rng.normal(size=(n, d))


@pytest.mark.parametrize("kind", DISCRETE)
def test_discrete_columns_get_numpys_correlations_in_any_order_and_units(kind, rng):
    X = DISCRETE[kind](low_rank(rng, 20_000, 4), rng)
    R = correlation(X)
    assert_allclose(R, np.corrcoef(X.T), atol=0.02)
    other = rng.permutation(X)[:, ::-1] * rng.uniform(1, 99, X.shape[1]) + 7
    assert_allclose(correlation(other)[::-1, ::-1], R, atol=1e-9)
    assert_allclose(correlation(hide(X, 0.1, rng)), R, atol=0.03)


@pytest.mark.parametrize("is_binary", [False, True])
def test_copies_share_a_number_and_a_fold(is_binary, rng):
    X = hide(1.0 * (rng.random((100, 60)) < 0.5) if is_binary else low_rank(rng, 100, 8), 0.2, rng)
    assert_array_equal(record_numbers(X), np.arange(100))
    twins = np.where(np.isnan(X), -np.nan, np.where(X == 0, -0.0, X))
    assert_array_equal(record_numbers(np.vstack([X, twins])), np.tile(np.arange(100), 2))
    pairs = folds(np.vstack([X, X]), 1)
    assert sum(len(held_out) for _, held_out in pairs) == 200
    for both in pairs:
        training, held_out = ({row.tobytes() for row in rows} for rows in both)
        assert not training & held_out


@pytest.mark.parametrize(("n", "d"), [(6, 2), (15, 2), (3, 3), (2, 2)])
def test_copies_in_a_small_table_do_not_make_their_own_values_common(n, d, rng):
    X = rng.normal(size=(n, d))
    assert_array_equal(record_numbers(np.vstack([X, X])), np.tile(np.arange(n), 2))


def test_a_repeated_row_of_one_entry_is_a_copy_only_beside_other_copies(rng):
    X = rng.normal(size=(8, 2))
    X[:4, 0] = np.nan
    assert_array_equal(record_numbers(np.vstack([X, X])), np.tile(np.arange(8), 2))
    assert_array_equal(record_numbers(np.vstack([X, X[:4]])), np.arange(12))
    assert len(set(record_numbers(np.vstack([X, X, X[:1]])))) == 10


def test_rows_that_are_equal_by_coincidence_have_their_own_numbers(rng):
    X = np.vstack([low_rank(rng, 500, 5), np.full((40, 5), np.nan)])
    X[500:530, 0] = rng.integers(5, size=30)
    assert len(set(record_numbers(X))) == 540
    assert len(record_numbers(X[:0])) == 0


@pytest.mark.parametrize("noise", [0, 0.02])
def test_copies_and_near_copies_do_not_hide_the_need_to_shrink(noise, rng):
    X = rng.normal(size=(60, 30)) + 0.3 * low_rank(rng, 60, 30)
    stacked = np.vstack([X, hide(X + noise * rng.normal(size=X.shape), 5 * noise, rng)])
    alone, twice = (correlation(Y, return_info=True)[1].shrinkage for Y in (X, stacked))
    assert twice > 0.7 * alone
    assert_allclose(correlation(rng.permutation(stacked)), correlation(stacked), atol=1e-8)
