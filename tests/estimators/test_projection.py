"""The estimator "projection" and its secular solvers, against independent oracles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib

from .. import oracles
from ..problems import REGIMES, hide, random_problem, regime

SOLVERS = ["bisection", "quasi-newton", "newton"]


@pytest.mark.parametrize("name", REGIMES)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("missing", [0.1, 0.7])
def test_matches_the_oracle(name, solver, missing, dtype):
    candidates, queries, _ = regime(name, missing=missing)
    found = simcalib.Index(candidates.astype(dtype), solver=solver).similarity(queries)
    assert found.dtype == dtype
    atol = 1e-3 if dtype == np.float32 else 1e-6
    assert_allclose(found, oracles.projection(queries, candidates), atol=atol, rtol=0)


LOPSIDED = {
    "one row repeated": lambda rng: rng.random((12, 32))[np.r_[:12, [0] * 30_000]],
    "Zipf": lambda rng: rng.random((100, 64))[np.minimum(rng.zipf(2.5, 10_000), 99)],
    "tight clusters": lambda rng: rng.normal(np.tile(rng.random((3, 32)), (2000, 1)), 1e-3),
    "crowded": lambda rng: rng.normal(1, 1e-2, (2000, 16)),
    "clusters with repeated columns": lambda rng: np.repeat(
        rng.normal(np.tile(rng.normal(size=(3, 8)), (1000, 1)), 1e-3), 32, axis=1
    ),
}


@pytest.mark.parametrize("name", LOPSIDED)
@pytest.mark.usefixtures("instruction_set")
def test_float32_is_accurate_where_rounding_errors_add_up(name, rng):
    candidates = LOPSIDED[name](rng).astype(np.float32)
    queries = hide(np.vstack([candidates[:8], rng.random((8, candidates.shape[1]))]), 0.5, rng)
    index, expected = (
        simcalib.Index(candidates, "projection"),
        oracles.projection(queries, candidates),
    )
    assert_allclose(index.similarity(queries), expected, atol=1e-4)
    assert_allclose([index.similarity(query) for query in queries], expected, atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("name", "status"), [("wide", "interior"), ("tall", "boundary")])
def test_diagnosis_inside_the_ball_and_on_its_boundary(solver, name, status):
    candidates, queries, _ = regime(name)
    raw = oracles.masked_cosine(queries, candidates)
    embedded, multipliers = oracles.trust_region(oracles.unit(candidates), raw)
    index = simcalib.Index(candidates, solver=solver)
    info = index.diagnose(queries)

    assert set(info.status) == {status}
    assert_allclose(index.embed(queries), embedded, atol=1e-9)
    assert_allclose(info.multiplier, multipliers, rtol=1e-8)
    assert_array_equal(info.iterations > 0, multipliers > 0)
    assert_array_equal(info.n_observed, np.isfinite(queries).sum(axis=1))
    moved = np.linalg.norm(embedded @ oracles.unit(candidates).T - raw, axis=1)
    assert_allclose(info.moved, moved, atol=1e-9)


@pytest.mark.parametrize("shape", [(7, 3), (4, 6)])
def test_matches_a_convex_solver_on_the_psd_constraint(shape, rng):
    candidates = rng.random(shape) - 0.2
    queries = hide(rng.normal(size=(3, shape[1])), 0.5, rng)
    kernel = oracles.cosine(candidates, candidates)
    found = simcalib.Index(candidates, "projection").similarity(queries)
    for raw, calibrated in zip(oracles.masked_cosine(queries, candidates), found, strict=True):
        cvxpy = pytest.importorskip("cvxpy")
        whole = cvxpy.Variable((len(kernel) + 1,) * 2, PSD=True)
        cvxpy.Problem(
            cvxpy.Minimize(cvxpy.norm(whole[-1, :-1] - raw)),
            [whole[:-1, :-1] == kernel, whole[-1, -1] == 1],
        ).solve(cvxpy.CLARABEL)
        # A singular kernel leaves the problem no interior, which costs that solver digits.
        assert_allclose(calibrated, whole.value[-1, :-1], atol=2e-4)


@pytest.mark.parametrize("seed", range(40))
def test_no_farther_from_the_truth_than_the_masked_cosine(seed):
    candidates, queries, complete = random_problem(seed)
    truth = oracles.cosine(complete, candidates)
    after = np.linalg.norm(
        simcalib.Index(candidates, "projection").similarity(queries) - truth, axis=1
    )
    before = np.linalg.norm(oracles.masked_cosine(queries, candidates) - truth, axis=1)
    assert np.all(after <= before + 1e-7)


def test_steps_that_use_the_slope_need_fewer_iterations():
    candidates, queries, _ = regime("tall positive")
    bisection, secant, newton = (
        simcalib.Index(candidates, solver=solver).diagnose(queries).iterations.mean()
        for solver in SOLVERS
    )
    assert newton < secant < bisection / 2


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_loose_tolerance_stops_early_and_stays_valid(solver):
    candidates, queries, _ = regime("tall positive")
    loose, tight = (simcalib.Index(candidates, solver=solver, tol=tol) for tol in (1e-2, 1e-300))
    assert np.all(loose.diagnose(queries).iterations < tight.diagnose(queries).iterations)
    norms = np.linalg.norm(loose.embed(queries), axis=1)
    assert np.all((norms >= 1 - 1e-2) & (norms <= 1 + 1e-14))


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_iteration_limit_gives_a_valid_result_a_warning_and_a_status(solver):
    candidates, queries, _ = regime("tall positive")
    index = simcalib.Index(candidates, solver=solver, max_iter=1)
    with pytest.warns(simcalib.ConvergenceWarning, match="row 0 of queries and 19 more") as caught:
        found = index.similarity(queries)
    assert len(caught) == 1
    kernel = oracles.cosine(candidates, candidates)
    assert oracles.least_bordered_eigenvalue(kernel, found) > -1e-12
    with pytest.warns(simcalib.ConvergenceWarning):
        info = index.diagnose(queries)
    assert set(info.status) == {"max_iter"}
    assert set(info.iterations) == {1}


def test_the_embedding_stays_in_the_span_of_the_candidates(dtype):
    candidates, queries, _ = regime("rank deficient")
    span = np.linalg.svd(candidates)[2][:4]
    embedded = simcalib.Index(candidates.astype(dtype), "projection").embed(queries)
    assert_allclose(embedded @ span.T @ span, embedded, atol=1e-5)


def test_sample_calibrates_against_those_candidates_and_scores_all():
    candidates, queries, _ = regime("tall")
    sampled = candidates[np.random.default_rng(3).choice(len(candidates), 40, replace=False)]
    raw = oracles.masked_cosine(queries, sampled)
    expected = oracles.trust_region(oracles.unit(sampled), raw)[0] @ oracles.unit(candidates).T
    found = simcalib.Index(candidates, "projection", sample=40, random_state=3).similarity(queries)
    assert_allclose(found, expected, atol=1e-9)


def test_a_sample_of_everything_changes_nothing():
    candidates, queries, _ = regime("tall")
    assert_array_equal(
        simcalib.Index(candidates, "projection", sample=10**6).embed(queries),
        simcalib.Index(candidates, "projection").embed(queries),
    )
