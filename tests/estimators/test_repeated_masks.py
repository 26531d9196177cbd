"""Masks that recur share a factor, which changes no result."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib.numba
from simcalib import Imputer, Index
from simcalib._model.gaussian.expectation import GappyRows, Inverted, expect

from ..memory import least_peak_bytes
from ..problems import hide, table
from ..test_capsule import Kernel

D = 40
# The last leaves so few entries that it is conditioned from the observed side.
MASKS = [np.arange(D) < 20, np.arange(D) >= 20, np.arange(D) >= 5]


def with_masks(rows, masks=MASKS):
    return np.where(np.resize(masks, rows.shape), np.nan, rows)


def kept_by(index):
    snapshot = index._snapshot
    return snapshot.estimator.model.distribution.covariance.parts(index.dtype).dense.kept


@pytest.fixture
def rows(rng):
    return table(rng, 400, D)


@pytest.fixture(params=["cosine", "euclidean"])
def index(request, rows, learned):
    how = {"neighbor_weight": 1} if learned == "local" else {}
    return Index(rows[:300], learned, metric=request.param, **how)


def afresh(index, queries):
    """Each by a copy that has seen no mask."""
    saved = pickle.dumps(index)
    return np.array([pickle.loads(saved).embed(query) for query in queries])


def test_only_masks_that_recur_are_kept(index, rows, rng):
    index = pickle.loads(pickle.dumps(index))
    for query in hide(rows[300:], 0.5, rng):
        index.embed(query)
    assert kept_by(index).masks() == []
    for query in with_masks(rows[300:309]):
        index.embed(query)
    for query in hide(rows[300:], 0.5, rng):
        index.embed(query)
    assert sorted(kept_by(index).masks()) == sorted(np.flatnonzero(own).tolist() for own in MASKS)


def test_a_kept_factor_is_what_a_call_reads(index, rows):
    query = with_masks(rows[300:301])[0]
    *_, expected = (index.embed(query) for _ in range(3))
    kept_by(index).memory[:, D:] *= 1.5
    assert not np.allclose(index.embed(query), expected)


def test_no_result_depends_on_the_masks_before_it_or_beside_it(index, rows, rng):
    """There are more masks than slots, so they displace each other."""
    queries = with_masks(rows[300:372], [*MASKS, *(rng.random((3, D)) < 0.4)])
    expected = afresh(index, queries)
    for at in rng.integers(len(queries), size=300):
        assert_array_equal(index.embed(queries[at]), expected[at])
    assert_array_equal(index.embed(queries), expected)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("options", [{"metric": "euclidean"}, {}, {"least_variance": 0.5}])
def test_a_group_is_filled_as_each_of_its_rows(options, dtype, rng):
    """So many columns may be conditioned in float32."""
    rows = (rng.normal(size=(500, 8)) @ rng.normal(size=(8, 110))).astype(dtype)
    rows += rng.normal(size=rows.shape)
    index = Index(rows[:420], "gaussian", n_threads=2, **options)
    queries = with_masks(rows[420:], [np.arange(110) < 50, np.arange(110) >= 9])
    assert_array_equal(index.embed(queries), [index.embed(query) for query in queries])
    each = np.stack([index.fill(query, return_std=True) for query in queries], axis=1)
    assert_allclose(index.fill(queries, return_std=True), each, rtol=1e-6)


def test_a_write_leaves_no_stale_factor(index, rows):
    queries = with_masks(rows[300:306])
    for write in (
        lambda: index.add(3 * rows[310:, ::-1]),
        lambda: index.remove(range(99)),
        index.refit,
    ):
        before = np.array([index.embed(query) for query in queries])
        write()
        after = np.array([index.embed(query) for query in queries])
        assert_allclose(after, afresh(index, queries), atol=1e-12)
    assert not np.allclose(before, after)


def test_threads_that_displace_each_others_factors(rows, rng):
    index = Index(rows, "gaussian", metric="euclidean")
    queries = with_masks(rows[:7], rng.random((7, D)) < 0.5)
    expected, kernel = afresh(index, queries), Kernel(index)

    def is_right(seed):
        workspace, out = np.empty_like(kernel.workspace), np.empty(D + 1)
        calls = [kernel.bind("embed", query, out, workspace=workspace) for query in queries]
        turns = np.random.default_rng(seed).integers(7, size=3000)
        return all(calls[at]() >= 0 and np.array_equal(out, expected[at]) for at in turns)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(4)))
    for query in with_masks(rows[:12]):  # every slot was given back, so these find some
        index.embed(query)
    assert all(np.flatnonzero(own).tolist() in kept_by(index).masks() for own in MASKS)


@pytest.mark.parametrize("through", ["C", "numba"])
def test_a_dirty_workspace_that_two_kernels_share(through, rows, learned, rng):
    imputers = [Imputer(own, learned) for own in (rows[:150], 2 * rows[150:300, ::-1])]
    queries, out = with_masks(rows[300:330]), np.empty(D)
    expected = [pickle.loads(pickle.dumps(own)).fill(queries) for own in imputers]
    kernels = list(map(Kernel if through == "C" else simcalib.numba.prepare, imputers))
    workspace = np.empty(max(Kernel(own).workspace.size for own in imputers))
    for at, query in enumerate(queries):
        if at % 4 == 0:
            workspace.view(np.uint8)[:] = rng.integers(256, size=workspace.nbytes)
        for kernel, wanted in zip(kernels, expected, strict=True):
            if through == "C":
                kernel.call("fill", query, out, workspace=workspace)
            else:
                simcalib.numba.fill(kernel, query, workspace, out)
            assert_allclose(out, wanted[at], rtol=1e-12, atol=1e-12)


def test_the_memory_is_bounded_and_set_aside_beforehand(rows, rng):
    index = Index(rows, "gaussian", metric="euclidean")
    kernel, out = Kernel(index), np.empty(D + 1)
    queries = with_masks(rows, rng.random((200, D)) < 0.5)
    calls = [kernel.bind("embed", query, out) for query in queries[:200]]

    def call_each_twice():
        for call in calls:
            call()
            call()

    assert least_peak_bytes(call_each_twice) < 2000
    assert len(kept_by(index).masks()) == 4
    assert kept_by(index).memory.nbytes < 24 * (D + 32) ** 2


def test_the_e_step_fills_large_groups_as_it_does_single_rows(rng):
    factors = rng.normal(size=(2 * D, D))
    covariance, mean = factors.T @ factors, rng.normal(size=D)
    rows = rng.multivariate_normal(mean, covariance, 2300)
    rows = rng.permutation(np.r_[with_masks(rows[:2200]), hide(rows[2200:], 0.3, rng)])
    gappy = GappyRows(rows)
    assert len(gappy.groups) == 3
    found = expect(gappy, mean, Inverted.of(covariance), 1)
    total = np.zeros((D, D))
    for row, filled, log_determinant in zip(rows, *found[:2], strict=True):
        m, o = np.isnan(row), ~np.isnan(row)
        slopes = np.linalg.solve(covariance[np.ix_(o, o)], covariance[o])
        assert_allclose(filled, (row - mean)[o] @ slopes, atol=1e-9)
        assert_allclose(log_determinant, np.linalg.slogdet(covariance[np.ix_(o, o)])[1])
        total += (covariance - covariance[:, o] @ slopes) * np.outer(m, m)
    assert_allclose(found.covariance, total, atol=1e-7)
