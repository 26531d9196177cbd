"""`knn` and `Index.neighbors`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors

from simcalib import EmptyQueryWarning, Index, knn

from .. import oracles
from ..problems import hide, scores_of, table


@pytest.mark.parametrize("convert", [np.array, sp.csr_array])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "euclidean"])
def test_complete_rows_get_scikit_learns_neighbours(metric, convert, rng):
    X, Y = np.split(table(rng), [60])
    exact = NearestNeighbors(n_neighbors=7, metric=metric, algorithm="brute").fit(Y)
    for found, expected in [
        (knn(convert(X), convert(Y), 7, metric), exact.kneighbors(X)),
        (knn(convert(Y), k=7, metric=metric), exact.kneighbors()),
    ]:
        assert_array_equal(found[1], expected[1])
        assert_allclose(found[0] if metric == "euclidean" else 1 - found[0], expected[0], atol=1e-9)


@pytest.mark.parametrize("gappy_sides", ["X", "Y", "XY"])
def test_with_gaps_it_is_a_default_index(gappy_sides, metric, rng):
    X, Y = np.split(table(rng), [60])
    X = hide(X, 0.3, rng) if "X" in gappy_sides else X
    Y = hide(Y, 0.3, rng) if "Y" in gappy_sides else Y
    index = Index(Y, metric=metric)
    assert_array_equal(knn(X, Y, metric=metric), index.search(X))
    fills_alone = Index(Y, metric=metric, variance_weight=0).search(X)
    assert_array_equal(knn(X, Y, metric=metric, variance_weight=0), fills_alone)
    assert_allclose(knn(X[0], Y, 3, metric), index.search(X[0], 3))
    assert_allclose(knn(Y, metric=metric), index.neighbors())


def test_neighbors_are_the_best_of_the_other_rows(gappy_estimator, metric, rng):
    X = hide(table(rng, 80), 0.2, rng)
    index = Index(X, gappy_estimator, metric=metric, standardize=True)
    sign = -1 if metric == "euclidean" else 1
    others = np.where(np.eye(80), -np.inf, sign * scores_of(index, X))
    scores, ids = index.neighbors(6)
    assert_allclose(sign * scores, oracles.top_k(others, 6)[0], atol=1e-12)
    assert_allclose(sign * scores, np.take_along_axis(others, ids, 1), atol=1e-12)


def test_a_row_is_left_out_even_among_many_copies(estimator):
    assert_array_equal(
        Index(np.ones((5, 2)), estimator).neighbors(2)[1], [[1, 2], [0, 2], *[[0, 1]] * 3]
    )


def test_crowded_float32_rows_are_ranked_in_float64(rng):
    X = np.float32(table(rng) + 1e4)
    assert_array_equal(knn(X), knn(np.float64(X)))
    assert knn(X - 1e4)[0].dtype == knn(X, metric="euclidean")[0].dtype == np.float32


def test_k_in_the_place_of_y():
    with pytest.raises(TypeError, match="pass k=2"):
        knn(np.eye(3), 2)


def test_columns_are_matched_by_name(rng):
    frame = pd.DataFrame(hide(table(rng), 0.2, rng), columns=list("abcdefghij"))
    assert_array_equal(knn(frame.iloc[:9, ::-1], frame), knn(frame.to_numpy()[:9], frame))


def test_an_empty_row_gets_one_warning(rng):
    X = table(rng, 30)
    X[4] = np.nan
    with pytest.warns(EmptyQueryWarning, match="row 4 of X") as caught:
        _, ids = knn(X, metric="euclidean")
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal((ids < 0).any(axis=1), np.arange(30) == 4)
    assert 4 not in ids


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 3}, "only 2 other rows; pass k <= 2"),
        ({"Y": np.eye(3), "k": 4}, "only 3 candidates"),
        ({"Y": np.eye(4), "k": 1}, "X has 3 columns, but Y has 4"),
        ({"Y": np.empty((0, 3))}, "Y is empty"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        knn(np.eye(3), **arguments)
