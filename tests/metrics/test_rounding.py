"""Storing the rows must not round what their own type holds exactly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib import Index
from simcalib.sklearn import NearestNeighbors


def test_a_row_at_exactly_the_radius_is_found():
    model = NearestNeighbors(radius=1).fit([[3], [4], [-0.4], [-9], [-10]])
    assert model.radius_neighbors([[3]], return_distance=False)[0].tolist() == [0, 1]


@pytest.mark.parametrize("n_far", [4, 4000])
@pytest.mark.parametrize(("dtype", "far"), [("f4", 1e5), ("f8", 1e15)])
def test_small_entries_keep_their_digits_beside_large_ones(n_far, dtype, far):
    column = np.r_[0, 0.001, 0.003, far + np.arange(n_far)].astype(dtype)[:, None]
    distances = simcalib.knn(column, k=1, metric="euclidean")[0]
    assert_allclose(distances[:3, 0], [0.001, 0.001, 0.002], rtol=1e-6)


def test_an_offset_is_taken_off_before_rounding_to_float32(rng):
    rows = np.r_[[[0.1, 0.1]], 1e9 + rng.normal(size=(500, 2))]
    found = Index(rows, "masked", metric="euclidean", dtype="f4").distance(rows[1])
    assert_allclose(found[1:], np.linalg.norm(rows - rows[1], axis=1)[1:], atol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("estimator", ["projection", "gaussian", "masked"])
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "inner_product"])
def test_copies_that_are_added_after_a_refit_tie_in_order(rng, dtype, estimator, metric):
    rows = rng.normal(size=(10, 12)).astype(dtype)
    estimator = "local" if estimator == "projection" and metric != "cosine" else estimator
    index = Index(rows, estimator, metric=metric)
    index.refit()
    index.add(rows)
    scores, ids = index.search(rng.normal(size=(30, 12)), 20)
    assert_array_equal(scores[:, ::2], scores[:, 1::2])
    assert_array_equal(ids[:, ::2] + 10, ids[:, 1::2])
