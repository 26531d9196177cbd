"""The sweeps, in each instruction set, at sizes on both sides of every tile and block edge."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib._kernels import native
from simcalib._kernels.scanning.filter import RowFilter
from simcalib._kernels.scanning.panels import Panels
from simcalib._kernels.scanning.store import DISTANCES, MASKED_COSINES, PAIRWISE_COSINES, PRODUCTS
from simcalib._metrics import METRICS

from .. import oracles
from ..problems import hide

pytestmark = pytest.mark.usefixtures("instruction_set")

# rows, features, vectors
SHAPES = [
    (1, 1, 1),
    (15, 3, 2),
    (16, 127, 3),
    (17, 128, 1),
    (31, 129, 5),
    (32, 7, 6),
    (33, 300, 1),
    (64, 13, 11),
    (65, 260, 12),
    (100, 9, 23),
    (70, 19, 33),
    (40, 5, 107),
    (4200, 6, 1),
    (4200, 6, 25),
]


def tolerance(dtype):
    return 30 * np.finfo(dtype).eps


def unit_with_gaps(rows):
    return rows / np.sqrt(np.nansum(rows**2, axis=1, keepdims=True))


def scores_of(panels, vectors, source, n_threads=1):
    out = np.full((len(vectors), panels.shape[0]), np.nan, panels.dtype)
    panels.score(vectors, source, out, n_threads)
    return out


def test_the_forced_version_is_the_one_in_use(instruction_set):
    assert native.instruction_set() == instruction_set


@pytest.mark.parametrize(("n", "d", "m"), SHAPES)
@pytest.mark.parametrize("source", [PRODUCTS, MASKED_COSINES, PAIRWISE_COSINES])
def test_scores_and_top_k(n, d, m, source, dtype, rng):
    rows, vectors = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    rows = unit_with_gaps(hide(rows, 0.3, rng) if source == PAIRWISE_COSINES else rows)
    vectors = unit_with_gaps(vectors if source == PRODUCTS else hide(vectors, 0.5, rng))
    panels = Panels.of(rows, dtype)

    scores = scores_of(panels, vectors, source)
    assert_allclose(scores, oracles.masked_cosine(vectors, rows), atol=tolerance(dtype))
    for k in {1, min(n, 10), n}:
        assert_array_equal(panels.top_k(vectors, source, k, 1), oracles.top_k(scores, k))


@pytest.mark.parametrize(("n", "d", "m"), SHAPES[:9])
@pytest.mark.parametrize("metric", ["correlation", "inner_product", "euclidean", None])
def test_the_sources_of_the_other_metrics(n, d, m, metric, dtype, rng):
    rows, vectors = (rng.integers(-3, 4, (count, d)) / 4.0 for count in (n, m))
    rows = rows if metric is None else hide(rows, 0.5, rng)
    vectors = hide(vectors, 0.5, rng)
    expected = oracles.masked_scores(metric or "euclidean", vectors, rows)
    expected = -(expected**2) if metric in ("euclidean", None) else expected
    expected[np.isnan(expected)] = -np.inf
    source = DISTANCES if metric is None else METRICS[metric].pairwise_source
    panels = Panels.of(rows, dtype)

    scores = scores_of(panels, vectors, source)
    assert_allclose(scores, expected, tolerance(dtype), tolerance(dtype))
    best, ids = oracles.top_k(scores, n)
    assert_array_equal(
        panels.top_k(vectors, source, n, 1), (best, np.where(best > -np.inf, ids, -1))
    )


@pytest.mark.parametrize("k", [1, 4, 10, 16, 32, 48])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_bar_from_the_first_panels_loses_no_neighbour(k, is_sorted, dtype, rng):
    """Among few columns. Many rows tie at the bar, and sorted rows have the best ones first."""
    rows, vectors = (
        rng.integers(-4, 5, (3000, 3)) / 4,
        hide(rng.integers(-4, 5, (9, 3)) / 4, 0.2, rng),
    )
    vectors[0] = 0
    panels = Panels.of(rows[np.argsort(np.sum(rows**2, axis=1))] if is_sorted else rows, dtype)
    expected = oracles.top_k(scores_of(panels, vectors, DISTANCES), k)
    assert_array_equal(panels.top_k(vectors, DISTANCES, k, 1), expected)
    best = np.sort(expected[1][:, : k // 2]).ravel()
    others = RowFilter(None, k // 2 * np.arange(10), best)
    found = panels.top_k(vectors, DISTANCES, k - k // 2, 1, others)
    assert_array_equal(found, np.array(expected)[:, :, k // 2 :])


@pytest.mark.parametrize("n_threads", [1, 2])
def test_a_hidden_row_is_never_among_the_best(n_threads, dtype, rng):
    rows, vectors, hidden = (
        rng.normal(size=(5003, 9)),
        rng.normal(size=(40, 9)),
        rng.random(5003) < 0.5,
    )
    panels = Panels(Panels.of(rows, dtype).data, 5003, np.packbits(hidden, bitorder="little"))
    expected = oracles.top_k(np.where(hidden, -np.inf, scores_of(panels, vectors, PRODUCTS)), 10)
    copy = pickle.loads(pickle.dumps(panels))
    assert_array_equal(copy.top_k(vectors, PRODUCTS, 10, n_threads), expected)


@pytest.mark.parametrize(("n", "d", "m"), SHAPES[2:])
@pytest.mark.parametrize("source", [MASKED_COSINES, PAIRWISE_COSINES])
@pytest.mark.parametrize("zeros", [0.05, 0.8])
def test_an_observed_zero_counts_towards_the_norm(n, d, m, source, zeros, dtype, rng):
    rows, vectors = oracles.unit(rng.normal(size=(n, d))), hide(rng.normal(size=(m, d)), 0.5, rng)
    vectors[rng.random((m, d)) < zeros] = 0
    vectors[:, -1] = 1
    scores = scores_of(Panels.of(rows, dtype), unit_with_gaps(vectors), source)
    assert_allclose(scores, oracles.masked_cosine(vectors, rows), atol=tolerance(dtype))


@pytest.mark.parametrize("n", [1, 16, 17, 32, 33, 48, 49])
def test_a_float32_copy_rounds_the_rows_and_keeps_their_order(n, rng):
    rows = rng.normal(size=(n, 5))
    assert_array_equal(Panels.of(rows).in_float32().data, Panels.of(rows, np.float32).data)


@pytest.mark.parametrize(("n", "d", "m"), SHAPES[1:])
def test_combining_rows_gives_the_projection(n, d, m, dtype, rng):
    candidates, queries = rng.normal(size=(n, d)), hide(rng.normal(size=(m, d)), 0.5, rng)
    found = simcalib.Index(candidates, "projection", dtype=dtype).similarity(queries)
    assert_allclose(found, oracles.projection(queries, candidates), atol=1e-11 + tolerance(dtype))


@pytest.mark.parametrize("m", [1, 7, 200])
@pytest.mark.parametrize("n_threads", [2, 3, 8])
def test_threads_split_the_work_without_changing_it(m, n_threads, dtype, rng):
    rows = oracles.unit(rng.normal(size=(50, 130)))[rng.integers(50, size=int(40_000 / m**0.5))]
    panels, vectors = Panels.of(rows, dtype), oracles.unit(rng.normal(size=(m, 130)))
    scores = scores_of(panels, vectors, PRODUCTS)
    assert_array_equal(scores_of(panels, vectors, PRODUCTS, n_threads), scores)
    for k in 3, len(rows) - 1:
        assert_array_equal(panels.top_k(vectors, PRODUCTS, k, n_threads), oracles.top_k(scores, k))


@pytest.mark.parametrize("source", [MASKED_COSINES, PAIRWISE_COSINES])
def test_cosine_of_features_whose_squares_underflow(source, dtype):
    faint = np.finfo(dtype).tiny ** 0.75
    rows = np.array([[1, 3 * faint, 4 * faint], [1, 0, 0], [1, -faint, 0]], np.float64)
    scores = scores_of(Panels.of(rows, dtype), np.array([[np.nan, 0.8, 0.6]]), source)
    assert_allclose(scores, [[0.96, 0, -0.8]], atol=tolerance(dtype))


def test_cosine_that_is_faint_on_both_sides(dtype):
    faint = float(np.finfo(dtype).tiny) ** 0.75
    panels = Panels.of(np.array([[1, np.nan, 3 * faint, 4 * faint]]), dtype)
    scores = scores_of(panels, np.array([[np.nan, 1, 4 * faint, 3 * faint]]), PAIRWISE_COSINES)
    assert_allclose(scores, [[0.96]], atol=tolerance(dtype))


def test_features_are_summed_in_runs():
    bound = (128 + 200_000 / 128) * np.finfo(np.float32).eps / 2  # one long sum loses 1e-3
    rows = np.full((1, 200_000), 200_000**-0.5)
    for source in PRODUCTS, MASKED_COSINES, PAIRWISE_COSINES:
        assert_allclose(scores_of(Panels.of(rows, np.float32), rows, source), 1, atol=bound)


def test_rows_come_back_and_survive_pickling(dtype, rng):
    rows = rng.normal(size=(75, 5))
    panels = Panels.zeros(75, 5, dtype)
    for start, stop in (0, 3), (3, 70), (70, 75):
        panels.write(start, rows[start:stop])
    ids = rng.permutation(75)
    assert_array_equal(pickle.loads(pickle.dumps(panels)).take(ids), rows[ids].astype(dtype))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda p: p.top_k(np.ones((1, 4)), PRODUCTS, 1, 1),
        lambda p: p.top_k(np.ones((1, 3), np.float32), PRODUCTS, 1, 1),
        lambda p: p.top_k(np.ones((2, 6))[:, ::2], PRODUCTS, 1, 1),
        lambda p: p.top_k(None, PRODUCTS, 1, 1),
        lambda p: p.top_k(np.ones((1, 3)), PRODUCTS, 6, 1),
        lambda p: p.top_k(np.ones((1, 3)), 99, 1, 1),
        lambda p: p.score(np.ones((1, 3)), PRODUCTS, np.empty((1, 4)), 1),
        lambda p: p.write(4, np.ones((2, 3))),
        lambda p: p.take(np.array([5])),
        lambda p: Panels(p.data, 17),
        lambda p: Panels(p.data, 9, np.zeros(1, np.uint8)),
    ],
)
def test_a_kernel_refuses_arrays_that_do_not_fit(misuse):
    with pytest.raises((ValueError, IndexError)):
        misuse(Panels.zeros(5, 3, np.float64))
