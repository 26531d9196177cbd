"""The four metrics and `standardize`, against SciPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.preprocessing import StandardScaler

from simcalib import Index, knn

from .. import oracles
from ..problems import hide, scores_of, table


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("standardize", [False, True])
def test_complete_rows_give_scipys_scores(offset, standardize, metric, gappy_estimator, dtype, rng):
    rows = (table(rng, 90) + offset).astype(dtype)
    index = Index(rows[:70], gappy_estimator, metric=metric, standardize=standardize)
    seen = (
        StandardScaler().fit(np.float64(rows[:70])).transform(np.float64(rows))
        if standardize
        else rows
    )
    expected = oracles.scores(metric, seen[60:], seen[:70])
    found = scores_of(index, rows[60:])
    assert found.dtype == dtype
    # A column's mean is itself known only to a rounding of the offset.
    tolerance = 50 * np.finfo(dtype).eps + standardize * offset * np.finfo(float).eps
    assert_allclose(found, expected, tolerance, tolerance * np.abs(expected).max())
    sign = -1 if metric == "euclidean" else 1
    best, _ = oracles.top_k(sign * found, 5)
    assert_array_equal(index.search(rows[60:], 5)[0], sign * best)
    if metric != "inner_product":
        assert_allclose(
            index.distance(rows[60:]), cdist(seen[60:], seen[:70], metric), atol=50 * tolerance
        )


def test_close_rows_far_from_the_centre_keep_their_distances(gappy_estimator, rng):
    rows = np.float32(rng.normal(size=(60, 8)) + 1e4 * (np.arange(60) % 2)[:, None])
    found = Index(rows, gappy_estimator, metric="euclidean").distance(rows)
    assert_array_equal(found.diagonal(), 0)
    assert_allclose(found, cdist(rows, rows), rtol=1e-3)


@pytest.mark.parametrize("share", [0, 0.6])
def test_masked_scores_use_the_shared_features(share, metric, rng):
    rows = table(rng, 60, 6)
    candidates, queries = (
        np.where(rng.random((50, 6)) < share, np.nan, rows[:50]),
        hide(rows[50:], 0.6, rng),
    )
    candidates[:, 0] = np.where(np.isnan(candidates).all(axis=1), 1, candidates[:, 0])
    index = Index(candidates, "masked", metric=metric)
    expected = oracles.masked_scores(metric, queries, candidates)
    assert_allclose(scores_of(index, queries), expected, atol=1e-10)
    assert_array_equal(index.search(queries, 50)[1] < 0, np.isnan(np.sort(expected)))
    if metric == "euclidean":
        assert np.isnan(expected).any() == (share > 0)
        assert_allclose(index.distance(queries), nan_euclidean_distances(queries, candidates))


@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_rows_give_what_dense_ones_do(standardize, metric, rng):
    rows = (table(rng, 60, 20) * (rng.random((60, 20)) < 0.4)).astype(float)
    rows[1], rows[2] = 0, 3
    queries = np.r_[hide(rows[50:55], 0.3, rng), rows[55:]]
    options = {"metric": metric, "standardize": standardize}
    if standardize and metric != "euclidean":
        with pytest.raises(ValueError, match="would centre the sparse candidates"):
            Index(sp.csr_array(rows), **options)
        return
    sparse, dense = (
        Index(kind(rows[:40]), "masked", **options) for kind in (sp.csr_array, np.array)
    )
    for index in sparse, dense:
        index.add(rows[40:50])
    assert_allclose(scores_of(sparse, queries), scores_of(dense, queries), atol=1e-9)
    if metric != "cosine":  # under which the row of zeros is empty
        assert_allclose(sparse.neighbors(3)[0], dense.neighbors(3)[0], atol=1e-6)


@pytest.mark.filterwarnings("ignore:column 1 of candidates spreads")
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e4), ("f8", 1.7e9)])
def test_sparse_rows_around_an_offset_keep_their_digits(dtype, offset, rng):
    rows = (rng.normal(size=(60, 8)) + offset).astype(dtype)
    rows[:5, 1] = 0
    tolerance = 1e-6 if dtype == "f4" else 1e-9
    for metric in "euclidean", "correlation":
        found = Index(sp.csr_array(rows), metric=metric).distance(rows)
        centred = rows - (metric == "correlation") * np.float64(offset)
        assert_allclose(found, cdist(centred, centred, metric), tolerance, tolerance)


def test_scores_out_of_the_types_range_are_refused(rng):
    with pytest.raises(ValueError, match="underflow float32"):
        knn(np.float32(table(rng) * 1e-25), metric="inner_product")
    with pytest.raises(ValueError, match="too large"):
        Index(table(rng) * 1e40, metric="euclidean", dtype="f4")


def test_with_standardize_no_columns_unit_or_origin_matters(metric, gappy_estimator, rng):
    rows = hide(table(rng), 0.3, rng)
    other = rows * 10 ** rng.uniform(-6, 6, 10) + 10 ** rng.uniform(-6, -2, 10)
    other[:, 0] = rows[:, 0] - 1e6
    first, second = (
        scores_of(Index(X[:200], gappy_estimator, metric=metric, standardize=True), X[200:])
        for X in (rows, other)
    )
    assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("is_whole_numbers", [False, True])
def test_a_shift_changes_no_euclidean_result(is_whole_numbers, gappy_estimator, rng):
    rows = hide(np.round(table(rng), 0 if is_whole_numbers else 9), 0.3, rng)
    first, second = (
        Index(X[:200], gappy_estimator, metric="euclidean").distance(X[200:])
        for X in (rows, rows + rng.uniform(-1e5, 1e5, 10))
    )
    assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "euclidean"])
def test_a_table_of_any_magnitude(scale, metric, gappy_estimator, rng):
    rows = hide(table(rng, 100), 0.2, rng)
    usual, scaled = (
        scores_of(Index(X[:90], gappy_estimator, metric=metric), X[90:])
        for X in (rows, rows * scale)
    )
    assert_allclose(scaled / (scale if metric == "euclidean" else 1), usual, atol=1e-8)


def test_zeros_are_empty_only_under_the_raw_cosine(gappy_estimator):
    rows = [[3, 4], [1, 0], [0, 0]]
    assert_array_equal(
        Index(rows, gappy_estimator, metric="euclidean").search([0, 0], 3), [[0, 1, 5], [2, 1, 0]]
    )
    for metric in "inner_product", "correlation":
        assert_array_equal(
            Index(rows, gappy_estimator, metric=metric).search([0, 0], 2), [[0, 0], [0, 1]]
        )


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_an_entry_whose_square_would_overflow_is_refused(metric, gappy_estimator, rng):
    rows = np.float32(table(rng, 50))
    index = Index(rows, gappy_estimator, metric=metric)
    rows[7, 2] = 9.97e36
    with pytest.raises(ValueError, match="row 7 of queries has an entry too large"):
        index.search(rows)
    with pytest.raises(ValueError, match=r"^queries has an entry too large"):
        index.search(rows[7])
    for given in rows, sp.csr_array(rows):
        with pytest.raises(ValueError, match="row 7 of candidates has an entry too large"):
            Index(given, "masked", metric=metric)


def test_one_warning_names_a_column_that_dwarfs_the_rest(rng):
    frame = pd.DataFrame(table(rng, 60, 3) * [1, 1e4, 1], columns=["age", "income", "height"])
    for call in lambda: Index(frame, metric="euclidean"), lambda: knn(frame):
        with pytest.warns(UserWarning, match="column 'income' .* standardize=True") as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]
    Index(frame, metric="euclidean", standardize=True)
    Index(frame)  # as it was released
    frame["income"] /= 1e4
    frame.loc[3, "age"] = 1e9  # for which standardize is no remedy
    Index(frame, metric="euclidean")


def test_the_default_estimator():
    rows, gappy = np.eye(3), [[1, np.nan], [2, 1]]
    assert Index(rows).estimator == "local"
    assert Index(sp.csr_array(rows)).estimator == Index(rows, solver="cg").estimator == "projection"
    assert Index(gappy).estimator == Index(rows, standardize=True).estimator == "local"
    assert Index(sp.csr_array(rows), metric="correlation").estimator == "masked"
    assert Index(rows, metric="euclidean").estimator == "local"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: Index(X, metric="l2"), "metric is 'l2'; choose from"),
        (lambda X: Index(X, "projection", metric="euclidean"), 'choose estimator="local"'),
        (lambda X: Index(X, "projection", standardize=True), "standardize=False"),
        (
            lambda X: Index(X, "projection").add([1, np.nan, 0]),
            r'rows\[1\] is missing.*estimator="local"',
        ),
        (lambda X: Index(sp.csr_array(X * np.nan), "masked"), "a sparse index needs complete"),
        (lambda X: Index(X, metric="euclidean").similarity(X), "call `distance`"),
        (lambda X: Index(X, metric="inner_product").distance(X), "call `similarity`"),
        (lambda X: Index(X, metric="euclidean").matrix(X), "unit diagonal"),
        (lambda X: Index(X, metric="correlation").matrix(X, True), "joint=True needs"),
        (lambda X: Index(X, metric="euclidean", shrinkage=1), "shrinkage is only for"),
        (lambda X: Index(X, "projection").fill(X), "fill needs a model"),
        (lambda X: Index(X, "masked").similarity(X, return_std=True), "return_std needs a model"),
        (lambda X: Index(X * np.nan), "no observed entry"),
        (lambda X: Index(X).vectors([3]), "ids holds 3"),
    ],
)
def test_what_does_not_go_together_says_what_does(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.eye(3))


def test_standardize_must_be_a_boolean():
    with pytest.raises(TypeError, match="standardize is 'no'"):
        Index(np.eye(3), standardize="no")
