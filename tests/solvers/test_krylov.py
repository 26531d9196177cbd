"""The solvers "cg" and "taylor", and the choice that "auto" makes."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib._solvers.auto import resolve_dense
from simcalib._solvers.settings import check_solver

from .. import oracles
from ..problems import REGIMES, hide, random_problem, regime

FORMS = ["dense", "float32", "sparse", "kernel"]


def solve(form, candidates, queries, **options):
    """The similarities and the diagnosis, with the candidates in that form."""
    if form == "kernel":
        calibrator = simcalib.Calibrator(oracles.cosine(candidates, candidates), **options)
        raw = oracles.masked_cosine(queries, candidates)
        return calibrator.calibrate(raw), calibrator.diagnose(raw)
    convert = {"dense": np.asarray, "float32": np.float32, "sparse": scipy.sparse.csr_array}[form]
    index = simcalib.Index(convert(candidates), **options)
    return index.similarity(queries), index.diagnose(queries)


def relative_errors(found, expected):
    return np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)


def assert_valid(found, candidates):
    kernel, eps = oracles.cosine(candidates, candidates), np.finfo(found.dtype).eps
    assert oracles.least_bordered_eigenvalue(kernel, found) > -20 * len(kernel) * eps


@pytest.mark.parametrize("name", REGIMES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("missing", [0.1, 0.7])
def test_cg_is_within_its_tolerance_of_the_projection(name, form, missing):
    candidates, queries, _ = regime(name, missing=missing)
    expected = oracles.projection(queries, candidates)
    for tol, bound in (None, 5e-4), (1e-6, 2e-6):
        found, _ = solve(form, candidates, queries, solver="cg", tol=tol)
        assert relative_errors(found, expected).max() < bound * 1.01


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("solver", ["cg", "taylor"])
def test_random_problems_give_valid_results(seed, solver):
    candidates, queries, _ = random_problem(seed)
    expected = oracles.projection(queries, candidates)
    for form in FORMS:
        found, info = solve(form, candidates, queries, solver=solver)
        assert_valid(found, candidates)
        assert np.all(relative_errors(found, expected)[info.status != "taylor"] < 1e-3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("name", "status"), [("wide", "interior"), ("tall", "boundary")])
def test_cg_reports_its_case_and_multiplier(form, name, status):
    candidates, queries, _ = regime(name)
    raw = oracles.masked_cosine(queries, candidates)
    _, info = solve(form, candidates, queries, solver="cg", tol=1e-6)
    assert set(info.status) == {status}
    expected = oracles.trust_region(oracles.unit(candidates), raw)[1]
    assert_allclose(info.multiplier, expected, atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("solver", ["cg", "taylor"])
def test_the_iteration_limit_gives_a_valid_result_a_warning_and_a_status(form, solver):
    candidates, queries, _ = regime("square")
    with pytest.warns(simcalib.ConvergenceWarning):
        found, info = solve(form, candidates, queries, solver=solver, max_iter=2)
    assert set(info.status) == {"max_iter"}
    assert_valid(found, candidates)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("form", FORMS)
def test_batch_threads_and_repeating_the_recurrence_change_nothing(form, rng, monkeypatch):
    candidates = (rng.random((90, 80)) + 0.1) * (rng.random((90, 80)) < 0.3)
    queries = hide(rng.random((21, 80)), 0.3, rng)
    expected, info = solve(form, candidates, queries, solver="cg", n_threads=1)
    atol = 1e-6 if form == "float32" else 1e-12
    assert_allclose(solve(form, candidates, queries[7:8], solver="cg")[0], expected[7:8], atol=atol)
    assert_allclose(
        solve(form, candidates, queries, solver="cg", n_threads=3)[0], expected, atol=atol
    )
    monkeypatch.setattr("simcalib._solvers.settings.MOST_KEPT_ITEMS", 0)
    assert info.iterations.min() > 1
    assert_array_equal(solve(form, candidates, queries, solver="cg")[0], expected)


def test_cg_at_extreme_scales_of_the_estimate():
    calibrator = simcalib.Calibrator(np.diag([1, 0.25]), "cg", tol=1e-9)
    found = calibrator.calibrate([[0, 1e200], [1e-200, 1e-200], [0, 0]])
    assert_allclose(found, [[0, 0.5], [1e-200, 1e-200], [0, 0]])
    assert not simcalib.Calibrator(np.zeros((2, 2)), "cg").calibrate([1, 2]).any()


def test_cg_refuses_a_kernel_that_is_not_psd():
    with pytest.raises(ValueError, match=r"not positive semi-definite.*nearest_correlation"):
        simcalib.Calibrator([[1, 1.001], [1.001, 1]], "cg")


@pytest.mark.parametrize("form", ["dense", "sparse", "kernel"])
def test_taylor_is_algorithm_2_and_hands_over_what_it_leaves_invalid(form, rng):
    candidates = rng.normal(size=(20, 30))
    queries = hide(rng.normal(size=(40, 20)) @ candidates + 4 * rng.normal(size=(40, 30)), 0.3, rng)
    found, info = solve(form, candidates, queries, solver="taylor", tol=1e-9)
    inverse = np.linalg.inv(oracles.cosine(candidates, candidates))
    raws, exact = (
        oracles.masked_cosine(queries, candidates),
        oracles.projection(queries, candidates),
    )
    for raw, v, projected, record in zip(raws, found, exact, info, strict=True):
        a = inverse @ raw
        roots = np.roots([a @ inverse @ a, -2 * a @ a, raw @ a - 1])
        if raw @ a <= 1:
            status, expected = "interior", raw
        elif np.isreal(roots).all():
            status, expected = "taylor", raw - roots.min() * a
        else:
            status, expected = "handed_over", projected
        assert record.status == status
        assert_allclose(v, expected, atol=1e-6)
    assert set(info.status) == {"interior", "taylor", "handed_over"}


@pytest.mark.parametrize(
    ("n", "d", "chosen"),
    [(10**6, 128, "newton"), (10_000, 10_000, "newton"), (40_000, 10**6, "cg")],
)
def test_auto_decomposes_dense_data_while_it_can(n, d, chosen):
    assert resolve_dense(check_solver("auto", None, None), min(n, d), n * d).method == chosen


@pytest.mark.parametrize(
    ("n", "d", "per_row", "chosen"),
    [(3000, 300, 30, "newton"), (1500, 20_000, 10, "cg"), (6000, 6000, 200, "cg")],
)
def test_auto_weighs_time_and_memory_on_sparse_data(n, d, per_row, chosen, rng):
    rows = scipy.sparse.random_array((n, d), density=per_row / d, random_state=rng)
    assert simcalib.Index(rows, "projection").solver == chosen


def test_the_fitted_object_says_what_auto_chose():
    assert (
        simcalib.Index(np.eye(5), "projection").solver
        == simcalib.Calibrator(np.eye(5)).solver
        == "newton"
    )
    huge = scipy.sparse.eye_array(40_000)
    index = simcalib.Index(huge, "projection")
    assert index.solver == "cg"
    query = scipy.sparse.coo_array(([3.0, 4.0], ([5, 9],)), shape=(40_000,))
    scores, ids = index.search(query, 2, missing=[0])
    assert_array_equal(ids, [9, 5])
    assert_allclose(scores, [0.8, 0.6])
    with pytest.raises(ValueError, match=r'order 40,000.*solver="cg"'):
        simcalib.Index(huge, solver="newton")
