"""What a default fit promises: no bias, exact relations, and no care for units or order."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_wine
from threadpoolctl import threadpool_info

import simcalib
from simcalib import Index, complete, knn
from simcalib.sklearn import CompletionImputer

from .. import oracles
from ..problems import hide, table

FILLS = {
    "complete": complete,
    "index": lambda rows: Index(rows, metric="euclidean").fill(rows),
    "imputer": lambda rows: CompletionImputer().fit_transform(rows),
}
COLUMNS = {
    "skewed": lambda x, rng: (0.5 + x) * rng.lognormal(0, 0.8, len(x)),
    "counts": lambda x, rng: rng.poisson(rng.gamma(0.5, 0.2 + 0.2 * x)),
    "binary": lambda x, rng: rng.random(len(x)) < 0.03 + 0.06 * x,
}


@pytest.fixture(params=FILLS)
def fill(request):
    return FILLS[request.param]


@pytest.mark.parametrize("dependence", [0, 1])
@pytest.mark.parametrize("kind", COLUMNS)
def test_fills_keep_a_columns_mean(kind, dependence, fill, rng):
    """With dependence, the rows that lack it have a mean that is far above the others'."""
    totals = np.zeros(2)
    for _ in range(8):
        z = rng.gamma(2, size=3000)
        truth = np.c_[COLUMNS[kind](z, rng), z, z[:, None] + rng.normal(size=(3000, 3))]
        gaps, rows = rng.random(3000) < expit(dependence * (z - 2) - 0.7), truth.copy()
        rows[gaps, 0] = np.nan
        totals += fill(rows)[gaps, 0].sum(), truth[gaps, 0].sum()
    assert totals[0] == pytest.approx(totals[1], rel=0.06)


@pytest.mark.parametrize("levels", [2, 5])
def test_a_column_of_a_few_whole_numbers_is_filled_within_its_range(levels, fill, rng):
    z = rng.normal(size=(600, 1)) + rng.normal(0, 0.3, (600, 4))
    z[:, 0] = np.clip(np.round(2 * z[:, 0]), 1, levels)
    filled = fill(hide(z, 0.3, rng))[:, 0]
    assert_allclose([filled.min(), filled.max()], [1, levels])


def test_a_nearly_exact_relation_has_the_error_of_its_noise(rng):
    start = rng.uniform(0, 30_000, 1000)
    truth = np.c_[start, start + 5 + rng.normal(size=1000), rng.normal(size=(1000, 2))]
    gaps, rows = rng.random(1000) < 0.3, truth.copy()
    rows[gaps, 1] = np.nan
    filled, std = complete(rows, return_std=True)
    assert np.sqrt(np.mean((filled - truth)[gaps, 1] ** 2)) < 1.15
    assert 0.85 < std[gaps, 1].mean() < 1.15


@pytest.mark.parametrize("method", ["auto", "local"])
@pytest.mark.parametrize(
    ("seed", "n", "sigma"), [*((seed, 1000, 1) for seed in (0, 1, 5, 13, 14)), (12, 500, 1.5)]
)
def test_parts_and_their_total_follow_exactly_even_past_their_range(seed, n, sigma, method):
    """The heavier tail takes EM over 40 steps."""
    rng = np.random.default_rng(seed)
    parts = np.round(rng.lognormal(4, sigma, (n, 3)))
    truth = np.c_[parts, parts.sum(axis=1)]
    gaps = rng.random(truth.shape) < 0.15
    errors = (complete(np.where(gaps, np.nan, truth), method) - truth) / truth.std(axis=0)
    assert np.abs(errors[gaps.sum(axis=1) == 1]).max() < 1e-4


def test_a_copied_column_and_a_constant_one_are_exact(fill, rng):
    truth = np.c_[table(rng, 300, 5), np.full(300, 7.0)]
    truth[:, 1] = 3 - 2 * truth[:, 0]
    rows = hide(truth, 0.2, rng)
    filled, is_known = fill(rows), np.isfinite(rows[:, :2]).any(axis=1)
    assert_allclose(filled[is_known, :2], truth[is_known, :2], atol=1e-3)
    assert_array_equal(filled[:, 5], 7)


def test_two_rows_are_enough(fill):
    assert_allclose(fill(np.array([[1, 5, np.nan], [3, np.nan, 2]])), [[1, 5, 2], [3, 5, 2]])


def test_the_order_of_the_rows_and_the_units_of_the_columns_do_not_matter(rng):
    wine = load_wine(as_frame=True)
    frame = wine.data.assign(kind=wine.target_names[wine.target])
    frame = frame.mask(rng.random(frame.shape) < 0.2)
    filled, numbers = complete(frame), wine.data.columns
    pd.testing.assert_frame_equal(
        complete(frame.sample(frac=1, random_state=0)).sort_index(), filled
    )
    units = 10.0 ** rng.uniform(-6, 6, len(numbers))
    frame[numbers] *= units
    assert_allclose(complete(frame)[numbers] / units, filled[numbers], rtol=1e-6)


def test_the_order_of_the_rows_does_not_change_what_an_index_learns(rng):
    rows = hide(table(rng, 500), 0.3, rng)
    one, other = (Index(own, metric="euclidean") for own in (rows, rng.permutation(rows)))
    assert one.weights == other.weights
    assert_allclose(one.fill(rows), other.fill(rows), atol=1e-6)


@pytest.mark.parametrize("step", [7, 990])
def test_an_index_that_grows_is_as_good_as_a_fresh_one(step, rng):
    truth = table(rng, 1200, 20)
    rows, queries = np.split(hide(truth, 0.3, rng), [1000])
    grown = Index(rows[:10], metric="euclidean")
    for first in range(10, 1000, step):
        grown.add(rows[first : first + step])
    nearest = oracles.top_k(-oracles.scores("euclidean", truth[1000:], truth[:1000]), 10)[1]
    ours, fresh = (
        oracles.recall(index.search(queries)[1], nearest)
        for index in (grown, Index(rows, metric="euclidean"))
    )
    assert ours > fresh - 0.03


def test_a_scale_free_index_of_a_few_long_rows_learns_as_it_grows(rng):
    truth = rng.normal(size=(340, 8)) @ rng.normal(size=(8, 2200)) + rng.normal(size=(340, 2200))
    grown, queries = Index(truth[:4]), hide(truth[300:], 0.9, rng)
    for first in range(4, 300, 74):
        grown.add(truth[first : first + 74])
    nearest = oracles.top_k(oracles.cosine(truth[300:], truth[:300]), 10)[1]
    ours, fresh = (
        oracles.recall(index.search(queries)[1], nearest) for index in (grown, Index(truth[:300]))
    )
    assert ours > fresh - 0.03


@pytest.mark.parametrize("n", [1500, 9000])
def test_smooth_rows_among_rough_ones_get_the_weights_of_a_student_t(n, rng):
    smooth = 1 + 0.1 * rng.normal(size=(n + 100, 4)) @ rng.normal(size=(4, 32))
    truth = rng.normal(smooth, np.where(rng.random((n + 100, 1)) < 0.2, 1, 0.003))
    queries, nearest = (
        hide(truth[n:], 0.7, rng),
        oracles.top_k(oracles.cosine(truth[n:], truth[:n]), 10)[1],
    )
    chosen, plain = (Index(truth[:n], "gaussian", degrees_of_freedom=own) for own in (None, np.inf))
    assert chosen.weights["degrees_of_freedom"] == 8
    ours, theirs = (oracles.recall(own.search(queries)[1], nearest) for own in (chosen, plain))
    assert ours > theirs + 0.05
    assert Index(rng.normal(size=(n, 32))).weights["degrees_of_freedom"] == np.inf


@pytest.mark.parametrize("share", [0, 0.3])
def test_an_index_gives_what_knn_gives(share, rng):
    rows, queries = table(rng), hide(table(rng, 30), 0.4, rng)
    rows = hide(rows, share, rng) if share else rows
    assert_array_equal(Index(rows).search(queries), knn(queries, rows))


def test_a_table_that_is_not_curved_gets_no_polynomial_trial(rng, monkeypatch):
    monkeypatch.delattr("simcalib._completion.choice.warm_start")
    rows = hide(rng.normal(size=(1000, 8)), 0.3, rng)
    assert_array_equal(complete(rows), complete(rows, "local"))


def test_nothing_is_measured_for_a_std_that_is_not_asked_for(rng, monkeypatch):
    rows = hide(table(rng), 0.3, rng)
    expected = complete(rows, "local", return_std=True)[0]
    monkeypatch.delattr("simcalib._model.holdout.split.widening")
    assert_array_equal(complete(rows, "local"), expected)
    assert Index(rows, metric="euclidean", variance_weight=0).fill(rows).shape == rows.shape


def test_n_threads_holds_blas_too_and_changes_no_fill(rng, monkeypatch):
    rows, seen = hide(table(rng, 40, 300), 0.2, rng), []
    expected, before, qr = complete(rows, n_threads=2), threadpool_info(), np.linalg.qr

    def watched(matrix):
        seen.extend(own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas")
        seen.append(simcalib._runtime.threads.default_threads())
        return qr(matrix)

    monkeypatch.setattr(np.linalg, "qr", watched)
    assert_allclose(complete(rows, n_threads=1), expected, atol=1e-6)
    assert set(seen) == {1}
    assert threadpool_info() == before
