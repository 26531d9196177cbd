import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import masked_cosine

from .. import oracles
from ..problems import hide

nan = np.nan


@pytest.mark.parametrize(("x_missing", "y_missing"), [(0, 0), (0.5, 0), (0, 0.5), (0.8, 0.8)])
def test_matches_the_oracle(x_missing, y_missing, dtype, rng):
    X, Y = (
        np.where(rng.random((n, 9)) < missing, nan, rng.integers(-2, 3, (n, 9))).astype(dtype)
        for n, missing in ((40, x_missing), (70, y_missing))
    )
    found = masked_cosine(X, Y)
    assert found.dtype == dtype
    assert_allclose(found, oracles.masked_cosine(X, Y), atol=10 * np.finfo(dtype).eps)
    assert np.abs(found).max() <= 1


def test_one_matrix_is_exactly_symmetric_with_a_unit_diagonal(dtype, rng):
    X = hide(rng.normal(size=(900, 7)), 0.4, rng).astype(dtype)
    X[5], X[6] = nan, 0
    found = masked_cosine(X)
    assert_array_equal(found, found.T)
    assert_array_equal(found.diagonal(), ~np.isin(np.arange(900), [5, 6]))
    assert_allclose(found, oracles.masked_cosine(X, X), atol=10 * np.finfo(dtype).eps)


def test_extreme_scales():
    X = np.array([[3e300, 4e300, nan], [4e-300, 3e-300, 1e-299]])
    assert_allclose(masked_cosine(X), [[1, 0.96], [0.96, 1]])


def test_shapes_and_types():
    rows, vector = np.ones((3, 2), np.float32), [1, nan]
    assert masked_cosine(vector, rows).shape == masked_cosine(rows, vector).shape == (3,)
    assert masked_cosine(vector, vector) == 1
    assert masked_cosine(rows[:0], rows).shape == (0, 3)
    assert masked_cosine(rows, rows[:0]).shape == (3, 0)
    assert masked_cosine(rows, rows.astype(float)).dtype == np.float64
    with pytest.raises(ValueError, match="X has 3 columns, but Y has 2"):
        masked_cosine(np.ones((2, 3)), rows)
    with pytest.raises(ValueError, match="X has no columns"):
        masked_cosine(rows[:, :0])


def test_columns_match_by_name_and_labels_stay():
    X = pd.DataFrame({"a": [3, 1], "b": [4, nan]}, ["p", "q"])
    Y = pd.DataFrame({"b": [3], "a": [4]}, ["r"])
    expected = pd.DataFrame({"r": [0.96, 1]}, X.index)
    pd.testing.assert_frame_equal(masked_cosine(X, Y), expected)
    pd.testing.assert_series_equal(masked_cosine(X, Y.loc["r"]), expected["r"])
    pd.testing.assert_series_equal(masked_cosine(Y.loc["r"], X), expected["r"])
    assert list(masked_cosine(X).columns) == list(masked_cosine([[1, 2]], X).columns) == ["p", "q"]
