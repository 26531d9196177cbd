"""A float32 index conditions in float32 only where that keeps its similarities within 1e-4."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index

from ..problems import hide, learned_by, with_spectrum

pytestmark = pytest.mark.usefixtures("instruction_set")

D = 140
MODELS = {
    "plain": lambda rng: with_spectrum(rng, 400, D, 1 / np.arange(1, D + 1) ** 0.5),
    "nearly low rank": lambda rng: with_spectrum(rng, 400, D, np.r_[np.ones(9), [1e-3] * 60]),
    "smooth": lambda rng: 5 + rng.normal(size=(400, D)).cumsum(axis=1),
    "crowded": lambda rng: 30 + with_spectrum(rng, 400, D, 1 / np.arange(1, D + 1)),
    "a pair of equal columns": lambda rng: rng.normal(size=(400, D))[:, np.r_[0, : D - 1]],
    "collinear first columns": lambda rng: np.hstack(
        [with_spectrum(rng, 400, 15, np.full(5, 3)), rng.normal(size=(400, D - 15))]
    ),
    "mostly zero": lambda rng: rng.random((400, D)) * (rng.random((400, D)) < 0.2),
}


def gappy(rows, rng):
    """From one gap to nearly all, at random and in runs, on both sides of a panel's edge."""
    counts = [1, 15, 16, 17, 31, 32, 33, 64, 65, 80, 81, 91, 92, 130]
    runs = np.where(np.arange(D) < np.array(counts)[:, None], np.nan, rows[: len(counts)])
    at_random = np.where(np.isnan(rng.permuted(runs, axis=1)), np.nan, rows[: len(counts)])
    return np.vstack([runs, at_random])


@pytest.mark.parametrize("ridge", [1, 1e-2, 1e-3, 1e-4, 1e-8])
@pytest.mark.parametrize("weight", [0, 0.1, 20])
@pytest.mark.parametrize("model", MODELS)
def test_it_stays_near_float64(model, ridge, weight, rng, monkeypatch):
    rows = MODELS[model](rng).astype(np.float32)
    queries = gappy(rows, rng)
    options = {"ridge": ridge, "shrinkage": 1, "neighbor_weight": weight}
    found = Index(rows[20:], "local", **options).embed(queries)
    monkeypatch.setattr("simcalib._model.gaussian.covariance.LEAST_ROUNDED_FEATURES", D + 1)
    expected = Index(rows[20:], "local", **options).embed(queries)
    assert np.linalg.norm(found - expected, axis=1).max() < 1e-4
    if ridge == 1 and weight < 1 and model == "plain":
        assert (found != expected).any()


@pytest.mark.parametrize("weight", [0, 0.5])
def test_both_types_match_the_oracle_at_every_number_of_gaps(weight, dtype, rng):
    rows = MODELS["plain"](rng)
    queries = gappy(rows, rng)
    index = Index(rows[20:], "local", dtype=dtype, ridge=0.1, shrinkage=1, neighbor_weight=weight)
    expected = learned_by(index, queries, rows[20:])
    assert_allclose(index.embed(queries), expected, atol=2e-5 if dtype == np.float32 else 1e-7)


def test_a_query_at_the_mean_does_not_hide_a_singular_model(rng):
    rows = rng.normal(size=(400, D)).astype(np.float32)
    rows[:, :30], rows[:, 60:] = rows[:, :1], 0
    query = np.where(np.arange(D) < 60, np.nan, 0)
    index = Index(rows, "gaussian", metric="euclidean", ridge=1e-8)
    assert_allclose(index.embed(query), index.embed(index.fill(query)), atol=1e-5)


def test_queries_that_share_a_mask_each_get_their_own_type(rng):
    """In a table's units, a far query needs float64 and its neighbour in the batch does not."""
    rows = MODELS["plain"](rng).astype(np.float32)
    index = Index(rows, "gaussian", metric="euclidean", ridge=0.1)
    gaps = np.isnan(hide(rows[:1], 0.4, rng))
    queries = np.where(gaps, np.nan, rows[:4] * np.array([[1], [1e3], [1], [1e3]]))
    assert_array_equal(index.embed(queries), [index.embed(query) for query in queries])
    filled = index.embed(index.fill(queries))
    assert_allclose(index.embed(queries), filled, atol=1e-4, rtol=1e-6)
