"""`Index.matrix`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import simcalib

from .. import oracles
from ..problems import REGIMES, hide, random_problem, regime


def assert_valid(S, candidates):
    n, atol = len(candidates), 50 * np.finfo(S.dtype).eps
    assert_array_equal(S, S.T)
    assert_array_equal(S.diagonal()[n:], 1)
    assert_allclose(S[:n, :n], oracles.cosine(candidates, candidates), atol=atol)
    assert np.linalg.eigvalsh(S.astype(float))[0] > -len(S) * atol


@pytest.mark.parametrize("seed", range(8))
def test_each_query_is_estimated_alone(seed, valid_estimator, dtype):
    candidates, queries, _ = random_problem(seed)
    index = simcalib.Index(candidates, valid_estimator, dtype=dtype)
    S, n, embedded = index.matrix(queries), len(candidates), index.embed(queries)
    assert S.dtype == dtype
    assert_valid(S, candidates)
    assert_array_equal(S[n:, :n], index.similarity(queries))
    assert_allclose(np.triu(S[n:, n:], 1), np.triu(embedded @ embedded.T, 1), atol=1e-6)


@pytest.mark.parametrize("shape", [(8, 4), (4, 7), (6, 6)])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_joint_agrees_with_a_convex_solver(shape, convert, rng):
    candidates, queries = rng.normal(size=shape), hide(rng.normal(size=(5, shape[1])), 0.5, rng)
    rows, n = np.vstack([candidates, queries]), len(candidates)
    raw = oracles.masked_cosine(rows, rows)
    cvxpy = pytest.importorskip("cvxpy")
    X = cvxpy.Variable(raw.shape, PSD=True)
    least = cvxpy.Problem(
        cvxpy.Minimize(cvxpy.sum_squares(X - raw)),
        [X[:n, :n] == raw[:n, :n], cvxpy.diag(X)[n:] == 1],
    ).solve(cvxpy.CLARABEL)
    S = simcalib.Index(convert(candidates)).matrix(queries, joint=True)
    assert_valid(S, candidates)
    assert_allclose(np.sum((S - raw) ** 2), least, rtol=1e-3)


@pytest.mark.parametrize("case", [*REGIMES, *range(15)])
def test_joint_is_valid_and_no_farther_from_the_truth(case):
    candidates, queries, complete = regime(case) if case in REGIMES else random_problem(case)
    S, rows = (
        simcalib.Index(candidates).matrix(queries, joint=True),
        np.vstack([candidates, queries]),
    )
    whole = np.vstack([candidates, complete])
    truth, raw = oracles.cosine(whole, whole), oracles.masked_cosine(rows, rows)
    assert_valid(S, candidates)
    assert np.linalg.norm(S - truth) <= np.linalg.norm(raw - truth) + 1e-7


@pytest.mark.parametrize(("sample", "expected"), [(None, {20}), (30, {12, 20})])
def test_joint_decomposes_nothing_larger_than_the_rank_or_the_queries(
    sample, expected, monkeypatch
):
    """An eigenbasis of all the candidates is reused, and one of a sample is not."""
    candidates, queries, _ = regime("tall")
    plain = simcalib.Index(candidates, "gaussian").matrix(queries, joint=True)
    index = simcalib.Index(candidates, "projection", sample=sample)
    orders, eigh = [], simcalib._kernels.lapack.eigh_in_place
    for module in "_solvers.eigenbasis", "_repair.joint":
        monkeypatch.setattr(
            f"simcalib.{module}.eigh_in_place", lambda a: orders.append(len(a)) or eigh(a)
        )
    assert_allclose(index.matrix(queries, joint=True), plain, atol=1e-9)
    assert set(orders) == expected


def test_joint_at_its_step_limit_is_valid_and_warns(monkeypatch):
    monkeypatch.setattr("simcalib._repair.joint.MAX_STEPS", 1)
    candidates, queries, _ = regime("wide")
    with pytest.warns(simcalib.ConvergenceWarning):
        assert_valid(simcalib.Index(candidates).matrix(queries, joint=True), candidates)


@pytest.mark.parametrize("joint", [False, True])
def test_a_matrix_too_large_for_memory_is_refused_before_the_work(joint, monkeypatch):
    index = simcalib.Index(np.ones((5_000_000, 2), np.float32), "projection")
    for way in "jointly", "each_alone":
        monkeypatch.setattr(f"simcalib._search.matrix._estimate_{way}", None)
    with pytest.raises(MemoryError, match="5000001, 5000001"):
        index.matrix([1, np.nan], joint)


@pytest.mark.parametrize("joint", [False, True])
def test_zero_rows_no_queries_and_labels(joint):
    index = simcalib.Index(pd.DataFrame([[3, 4], [0, 0]], ["a", "z"]))
    assert_allclose(index.matrix([], joint), [[1, 0], [0, 0]])
    with pytest.warns(simcalib.EmptyQueryWarning):
        S = index.matrix(pd.DataFrame([[np.nan, np.nan], [4, 3]], ["e", "q"]), joint)
    assert list(S.index) == list(S.columns) == ["a", "z", "e", "q"]
    assert_allclose(S["q"], [0.96, 0, 0, 1], atol=1e-7)
    assert_allclose(simcalib.Index([[0, 0]]).matrix([1, np.nan], joint), [[0, 0], [0, 1]])
    with pytest.raises(ValueError, match="no embedding or valid matrix"):
        simcalib.Index(np.eye(2), "masked").matrix([1, 2], joint)
