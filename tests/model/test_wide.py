"""Tables with more columns than rows."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib.numba
from benchmarks.measures import peak_bytes
from simcalib import Index, complete, correlation, covariance, knn
from simcalib._model.gaussian.covariance import Loadings
from simcalib._model.gaussian.factor_scores import FactorSolver
from simcalib._model.gaussian.gap_covariance import GapCovariance
from simcalib.sklearn import PCA, CompletionImputer

from .. import oracles
from ..problems import hide


def wide(n, d, share=0.3, seed=0):
    """The noise is 0.5."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(n, 5)) @ rng.normal(size=(5, d)) + 0.5 * rng.normal(size=(n, d))
    return truth, hide(truth, share, rng)


def error(filled, truth, gappy):
    return np.sqrt(np.mean((filled - truth)[np.isnan(gappy)] ** 2))


def coverage(filled, std, truth, gappy):
    return np.mean((np.abs(filled - truth) <= 1.645 * std)[np.isnan(gappy)])


def test_batched_cg_agrees_with_a_direct_solve_for_each_row(dtype, rng):
    factors = rng.normal(size=(20, 90)) * np.logspace(1, -1, 20)[:, None]
    noise, rows = rng.uniform(0.1, 2, 90), rng.normal(size=(40, 20)) @ factors
    is_observed = rng.random((40, 90)) < np.linspace(0, 1, 40)[:, None]
    solver = FactorSolver.of(Loadings(factors, noise), dtype)
    found = solver.solve(rows, is_observed)
    matrix = factors.T @ factors + np.diag(noise)
    for row, seen, means in zip(rows, is_observed, solver.means(found), strict=True):
        expected = oracles.condition(np.where(seen, row, np.nan), np.zeros(90), matrix)[0]
        assert_allclose(means[~seen], expected[~seen], atol=1e-7 if dtype == np.float64 else 0.03)


def test_factors_and_a_diagonal_act_as_their_matrix(rng):
    factored = GapCovariance(rng.normal(size=(3, 7)), rng.random(7))
    dense = GapCovariance.of_matrix(factored.factors.T @ factored.factors + np.diag(factored.rest))
    units, vectors, some = rng.random(7), rng.normal(size=(4, 7)), np.arange(7) % 3 > 0
    for call in (
        lambda own: own.scaled(units).among(some).squared_norm(),
        lambda own: own.quadratic_form(vectors),
        lambda own: own.columns(some),
        lambda own: own.diagonal(),
    ):
        assert_allclose(call(factored), call(dense))


@pytest.mark.parametrize("rank", [None, "rows", 5, 30])
def test_its_own_rows_and_later_ones_are_filled_with_honest_intervals(rank, dtype):
    truth, gappy = wide(110, 700)
    index = Index(gappy[:80].astype(dtype), metric="euclidean", rank=rank)
    assert rank in (None, index.rank)
    for rows in slice(80), slice(80, None):
        filled, std = index.fill(gappy[rows].astype(dtype), return_std=True)
        assert error(filled, truth[rows], gappy[rows]) < 0.62
        assert 0.85 < coverage(filled, std, truth[rows], gappy[rows]) < 0.95


def test_relatives_call_for_the_rows(rng):
    parents = rng.normal(size=(40, 1500))
    truth = np.vstack(
        [parents, (parents[::2] + parents[1::2]) / 2 + 0.3 * rng.normal(size=(20, 1500))]
    )
    gappy = hide(truth, 0.2, rng)
    filled, info = complete(gappy, return_info=True)
    assert info.rank == "rows"
    assert error(filled, truth, gappy) < 0.78 * error(np.nanmean(gappy, axis=0), truth, gappy)


def test_smooth_spectra_are_filled_within_twice_their_noise(rng):
    places = rng.random(6) + rng.normal(0, 0.005, (150, 1))
    peaks = np.exp(-(((np.linspace(0, 1, 300) - places[..., None]) / 0.05) ** 2))
    truth = rng.normal(np.einsum("ik,ikj->ij", rng.random((150, 6)), peaks), 0.01)
    gappy = hide(truth, 0.3, rng)
    assert error(complete(gappy), truth, gappy) < 0.02


@pytest.mark.filterwarnings("ignore:fewer than 10 distinct rows")
@pytest.mark.parametrize(
    ("n", "d", "n_whole", "rank", "most"),
    [
        (5, 400, 0, None, 1.02),
        (100, 400, 0, None, 1.02),
        (100, 400, 0, 16, 1.02),
        (100, 400, 12, 16, 1),
        (100, 400, 12, None, 0.5),
        (450, 440, 30, None, 0.5),
    ],
)
def test_batches_that_measured_different_columns(n, d, n_whole, rank, most):
    """Only the whole rows relate the two halves of the columns."""
    truth = wide(n, d)[0]
    gaps = (np.arange(n)[:, None] % 2 == 0) == (np.arange(d) < d / 2)
    gappy = np.where(gaps & (np.arange(n)[:, None] >= n_whole), np.nan, truth)
    filled, std = complete(gappy, "gaussian", rank=rank, return_std=True)
    assert error(filled, truth, gappy) < most * error(np.nanmean(gappy, axis=0), truth, gappy)
    assert coverage(filled, std, truth, gappy) > 0.75


def test_accuracy_has_no_cliff():
    truth, gappy = wide(120, 2100)
    errors = [
        error(complete(gappy[:, :d], "local"), truth[:, :d], gappy[:, :d])
        for d in (50, 120, 121, 400, 2048, 2049)
    ]
    assert max(errors) < 0.62
    assert np.diff(errors).max() < 0.015


@pytest.mark.parametrize(
    "call",
    [
        lambda x: complete(x, return_std=True),
        lambda x: Index(x, metric="euclidean").distance(x[:2], return_std=True),
        lambda x: PCA(2).fit_transform(x),
    ],
)
def test_nothing_is_of_size_d_by_d(call):
    gappy = wide(32, 20_000, 0.25)[1]
    tracemalloc.start()
    call(gappy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 35 * gappy.nbytes < 5000**2 * 8  # even the gaps' square would be larger


def test_nor_is_anything_in_a_draw():
    gappy = wide(32, 3000, 0.25)[1]
    imputer = CompletionImputer(sample_posterior=True, random_state=0)
    assert peak_bytes(lambda: imputer.fit_transform(gappy)) < 3000**2 * 4


@pytest.mark.parametrize("rank", ["rows", 8])
def test_an_index_is_symmetric_written_to_and_saved(rank, tmp_path):
    truth, gappy = wide(100, 400)
    index = Index(gappy[:40], metric="euclidean", variance_weight="auto", rank=rank)
    matrix = index.distance(gappy[:40])
    assert_allclose(matrix, matrix.T, atol=1e-8)
    assert not matrix.diagonal().any()
    before = error(index.fill(gappy[90:]), truth[90:], gappy[90:])
    index.add(gappy[40:90])
    index.remove([0, 1])
    assert error(index.fill(gappy[90:]), truth[90:], gappy[90:]) < before
    found = index.search(gappy[90:], 3)
    assert oracles.recall(found[1], 2 + knn(truth[90:], truth[2:90], 3, "euclidean")[1]) > 0.85
    index.save(tmp_path / "index")
    for other in Index.load(tmp_path / "index", True), pickle.loads(pickle.dumps(index)):
        assert_array_equal(other.search(gappy[90:], 3), found)
        other.refit()
        assert other.rank == rank
    parts = index.explain(gappy[95], found[1][5, 0])
    assert_allclose(parts["contribution"].sum(), found[0][5, 0] ** 2)
    assert 0 < index.information(gappy[95])["share"][0] < 0.1
    scores, std = index.distance(gappy[90:], return_std=True)
    true = np.linalg.norm(truth[90:, None] - truth[2:90], axis=2)
    assert np.mean(np.abs(scores - true) <= 1.645 * std) > 0.75


def test_numba_gives_the_same_fills():
    gappy = wide(40, 300)[1]
    index = Index(gappy[:30], metric="euclidean")
    kernel, vector = simcalib.numba.prepare(index), np.empty(301)
    simcalib.numba.embed(kernel, gappy[35], np.empty(kernel.workspace_size), vector)
    assert_allclose(vector, index.embed(gappy[35]), atol=1e-8)


def test_given_neighbours_transforms_and_categories_still_apply():
    truth, gappy = wide(50, 200)
    index = Index(gappy, metric="euclidean", neighbor_weight=0.1, transform={3: "sqrt"})
    assert (index.weights["neighbor_weight"], index.transforms[3]) == (0.1, "sqrt")
    assert error(index.fill(gappy), truth, gappy) < 0.7
    signs = pd.Series(np.where(truth[:, 0] > 0, "up", "down"))
    frame = pd.DataFrame(gappy).assign(sign=signs.mask(signs.index % 5 == 0))
    for filled in complete(frame), Index(frame, metric="mixed").rows(filled=True):
        assert (filled["sign"] == signs)[np.abs(truth[:, 0]) > 0.8].all()


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("rank", [None, "rows", 7])
def test_the_fewest_rows(n, rank):
    gappy = wide(n, 130, 0.1)[1]
    gappy[0], gappy[-1, 0] = np.nan_to_num(gappy[0]), np.nan if n > 1 else 1
    assert np.isfinite(
        Index(gappy, metric="euclidean", rank=rank).fill([[np.nan] + [1] * 129])
    ).all()


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("rank is 0", lambda x: complete(x, rank=0)),
        ("rank is 'low'", lambda x: knn(x, rank="low")),
        ("'pmc-w' has no rank", lambda x: complete(x, "pmc-w", rank=2)),
        ("rank needs a model", lambda x: Index(np.nan_to_num(x), "gaussian", rank=2)),
        ("at most 2,048 columns", lambda x: complete(x, rank="full")),
    ],
)
def test_refusals(message, call):
    with pytest.raises(ValueError, match=message):
        call(wide(12, 2100, 0.1)[1])


def test_the_covariance_is_nearly_that_of_the_whole_table_in_little_memory():
    truth, gappy = wide(100, 1200, 0.2)
    gappy[:, 7] = 3
    tracemalloc.start()
    with pytest.warns(simcalib.UndefinedWarning, match="column 7"):
        found = covariance(gappy, shrinkage=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * found.nbytes
    assert not found[7].any()
    truth, gappy, found = (
        np.delete(truth, 7, 1),
        np.delete(gappy, 7, 1),
        np.delete(np.delete(found, 7, 0), 7, 1),
    )
    expected = covariance(truth, shrinkage=0.1)
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)
    matrix, info = correlation(gappy, return_info=True)
    assert np.linalg.eigvalsh(matrix)[0] > 0
    assert_array_equal(matrix.diagonal(), 1)
    assert_array_equal(info.overlaps, np.isfinite(gappy).T * 1 @ np.isfinite(gappy))
    assert_allclose(info.means, truth.mean(axis=0), atol=0.15)
