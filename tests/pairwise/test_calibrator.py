import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import cosine_similarity, polynomial_kernel, rbf_kernel

import simcalib

from .. import oracles
from ..problems import REGIMES, hide, regime


@pytest.mark.parametrize("name", REGIMES)
@pytest.mark.parametrize("solver", ["bisection", "quasi-newton", "newton"])
def test_matches_the_oracle_on_cosines(name, solver, dtype):
    candidates, queries, _ = regime(name)
    calibrator = simcalib.Calibrator(oracles.cosine(candidates, candidates).astype(dtype), solver)
    found = calibrator.calibrate(oracles.masked_cosine(queries, candidates))
    assert found.dtype == dtype
    atol = 1e-3 if dtype == np.float32 else 1e-5
    assert_allclose(found, oracles.projection(queries, candidates), atol=atol, rtol=0)


@pytest.mark.parametrize("kernel", [rbf_kernel, polynomial_kernel])
def test_other_kernels_with_their_own_self_similarity(kernel, rng):
    items, queries = rng.normal(size=(25, 6)), rng.normal(size=(8, 6))
    S, truth, own = kernel(items), kernel(queries, items), kernel(queries).diagonal()
    raw = truth + rng.normal(size=truth.shape)
    calibrator, factor = simcalib.Calibrator(S), np.linalg.cholesky(S)
    found, info = calibrator.calibrate(raw, own), calibrator.diagnose(raw, own)
    for q in range(8):
        (x,), (mu,) = oracles.trust_region(factor, raw[q : q + 1], np.sqrt(own[q]))
        assert_allclose(found[q], factor @ x, atol=1e-9)
        assert_allclose(info.multiplier[q], mu, rtol=1e-8)
    assert_allclose(info.moved, np.linalg.norm(found - raw, axis=1), atol=1e-12)
    assert_allclose(calibrator.calibrate(truth, own), truth, atol=1e-10)
    assert set(calibrator.diagnose(truth, own).status) == {"interior"}


@pytest.mark.parametrize("solver", ["newton", "cg", "taylor"])
@pytest.mark.parametrize(
    "kernel",
    [
        cosine_similarity,
        lambda X, Y=None: 2.5 * rbf_kernel(X, Y),
        partial(polynomial_kernel, degree=2),
    ],
)
def test_lost_similarities_are_filled_from_the_known_ones(kernel, solver, rng):
    items, queries = rng.normal(size=(30, 4)), rng.normal(size=(9, 4))
    S, truth, own = kernel(items), kernel(queries, items), kernel(queries).diagonal()
    raw = hide(truth + 0.3 * rng.normal(size=truth.shape), 0.4, rng)
    raw[1], raw[2, 3:], raw[3] = truth[1], np.nan, np.where(np.isnan(raw[4]), np.nan, truth[3])
    values, vectors = np.linalg.eigh(S)
    factor = (vectors * np.sqrt(np.abs(values)))[:, values > 1e-11]

    calibrator = simcalib.Calibrator(S, solver, tol=1e-10)
    found, info = calibrator.calibrate(raw, own), calibrator.diagnose(raw, own)
    assert_array_equal(info.n_observed, np.isfinite(raw).sum(axis=1))
    for q, known in enumerate(np.isfinite(raw)):
        assert oracles.least_bordered_eigenvalue(S, found[[q]], own[q]) > -1e-10
        if info.status[q] != "taylor":
            (x,), _ = oracles.trust_region(factor[known], raw[[q]][:, known], np.sqrt(own[q]))
            assert_allclose(found[q], factor @ x, atol=1e-5)
        assert_allclose(info.moved[q], np.linalg.norm((found - raw)[q, known]), atol=1e-12)


@pytest.mark.parametrize("solver", ["newton", "cg"])
def test_a_row_with_every_similarity_lost_is_empty(solver):
    calibrator = simcalib.Calibrator([[1, 0.5], [0.5, 1]], solver)
    with pytest.warns(simcalib.EmptyQueryWarning, match="row 0 of V0"):
        found = calibrator.calibrate([[np.nan, np.nan], [0.8, np.nan]])
    assert_allclose(found, [[0, 0], [0.8, 0.4]])


@pytest.mark.parametrize("scale", [1e300, 1e-300])
def test_the_units_of_the_kernel_change_nothing(scale):
    calibrator = simcalib.Calibrator(scale * np.eye(2))
    assert_allclose(calibrator.calibrate([3 * scale, 4 * scale], scale), [0.6 * scale, 0.8 * scale])
    assert_allclose(calibrator.diagnose([3 * scale, 4 * scale], scale).moved, 4 * scale)


def test_estimates_far_outside_and_far_inside_the_ball():
    calibrator = simcalib.Calibrator(np.diag([1, 0.25]))
    found = calibrator.calibrate([[0, 1e200], [1e-200, 1e-200], [0, 0]])
    assert_allclose(found, [[0, 0.5], [1e-200, 1e-200], [0, 0]])
    with pytest.raises(ValueError, match=r"V0 is over .* same units"):
        calibrator.calibrate([1e300, 0], 1e-300)


def test_a_zero_kernel_allows_only_zeros():
    assert_array_equal(simcalib.Calibrator(np.zeros((3, 3))).calibrate([1, 2, 3]), [0, 0, 0])


def test_no_queries_and_pickling():
    calibrator = pickle.loads(pickle.dumps(simcalib.Calibrator(np.eye(2))))
    assert calibrator.calibrate(np.empty((0, 2))).shape == (0, 2)
    assert_allclose(calibrator.calibrate([3, 4]), [0.6, 0.8])


def test_columns_match_by_name_and_labels_stay():
    calibrator = simcalib.Calibrator(pd.DataFrame(np.diag([1, 4]), list("ab"), list("ab")))
    found = calibrator.calibrate(pd.DataFrame({"b": [9], "a": [0]}, ["q"]))
    pd.testing.assert_frame_equal(found, pd.DataFrame({"a": [0.0], "b": [2.0]}, ["q"]))


def test_the_iteration_limit_warns_and_stays_valid():
    S = np.diag([1, 0.1, 0.01])
    with pytest.warns(simcalib.ConvergenceWarning, match="row 0 of V0"):
        found = simcalib.Calibrator(S, max_iter=1).calibrate([[1, 1, 1]])
    assert oracles.least_bordered_eigenvalue(S, found) > -1e-14


@pytest.mark.parametrize(
    ("S", "message"),
    [
        ([[1, 0.5], [0.4, 1]], r"not symmetric: S\[0, 1\] is 0.5.*nearest_correlation"),
        ([[1, 1.001], [1.001, 1]], r"not positive semi-definite.*-0.001.*nearest_correlation"),
        ([[-1]], "not positive semi-definite"),
        ([[1, np.nan], [np.nan, 1]], r"S\[0, 1\] is missing.*nearest_correlation"),
        (np.ones((2, 3)), r"shape \(2, 3\); pass a square matrix"),
        (np.ones((0, 0)), "at least one row"),
    ],
)
def test_a_bad_kernel(S, message):
    with pytest.raises(ValueError, match=message):
        simcalib.Calibrator(S)


def test_an_uneven_diagonal_keeps_its_small_directions(rng):
    items, query = rng.normal(size=(20, 50)), rng.normal(size=50)
    items[0] *= 3000
    calibrator = simcalib.Calibrator((items @ items.T).astype(np.float32))
    assert_allclose(calibrator.calibrate(items @ query, query @ query), items @ query, rtol=1e-4)
    with pytest.raises(ValueError, match="not positive semi-definite"):
        simcalib.Calibrator(np.diag(np.float32([1e6, -1])))


def test_one_wrong_entry_of_a_large_float32_kernel_is_noticed(rng):
    rows = oracles.unit(rng.random((30, 10)))[rng.integers(30, size=600)].astype(np.float32)
    S = rows @ rows.T
    assert_allclose(simcalib.Calibrator(S).calibrate(S[0]), S[0], atol=1e-3)
    S[0, 1] = S[1, 0] = S[0, 1] + 0.002
    with pytest.raises(ValueError, match="not positive semi-definite"):
        simcalib.Calibrator(S)


def test_asymmetry_at_rounding_level_is_accepted():
    assert_allclose(simcalib.Calibrator([[1, 1e-15], [0, 1]]).calibrate([3, 4]), [0.6, 0.8])


@pytest.mark.parametrize(
    ("own", "message"),
    [(0, " is 0.0"), ([1, -1], r"\[1\] is -1.0"), (np.nan, " is nan"), ([1] * 3, " has shape")],
)
def test_a_bad_self_similarity(own, message):
    with pytest.raises(ValueError, match="^self_similarity" + message):
        simcalib.Calibrator(np.eye(2)).calibrate(np.ones((2, 2)), own)
