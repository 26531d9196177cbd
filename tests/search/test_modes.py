"""What the data decides, an argument can set and the result reports."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib import Index, cosine_similarity, knn

from .. import oracles
from ..problems import hide, table


@pytest.fixture
def rows(rng):
    return table(rng)


@pytest.mark.parametrize(
    ("missing", "options", "is_scale_free"),
    [
        (0, {}, True),
        (0, {"estimator": "local"}, True),
        (0, {"estimator": "gaussian", "scale_free": True}, True),
        (0.2, {"estimator": "masked"}, True),
        (0, {"scale_free": False}, False),
        (0.2, {}, False),
        (0, {"standardize": True}, False),
        (0, {"metric": "correlation"}, False),
    ],
)
def test_scale_free_says_whether_a_querys_scale_matters(
    missing, options, is_scale_free, rows, rng, tmp_path
):
    index = Index(np.where(rng.random(rows.shape) < missing, np.nan, rows), **options)
    queries = hide(rows[:9], 0.4, rng)
    index.refit()
    index.save(tmp_path / "index")
    assert index.scale_free == Index.load(tmp_path / "index").scale_free == is_scale_free
    assert np.allclose(index.similarity(queries), index.similarity(5 * queries)) == is_scale_free


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "local", "scale_free": True}, r"\[3, 1\] is missing, and scale_free=True"),
        ({"metric": "euclidean", "scale_free": True}, 'needs metric="cosine"'),
        ({"estimator": "masked", "scale_free": False}, 'choose estimator="local"'),
    ],
)
def test_a_model_that_cannot_be_had_is_refused(options, message, rows):
    rows[3, 1] = np.nan
    with pytest.raises(ValueError, match=message):
        Index(rows, **options)


def test_knn_searches_as_an_index_of_that_estimator(estimator, rows, rng):
    queries = hide(rows[:20], 0.4, rng)
    found = knn(queries, rows[20:], 5, estimator=estimator)
    assert_array_equal(found, Index(rows[20:], estimator).search(queries, 5))
    assert np.array_equal(found, knn(queries, rows[20:], 5)) == (estimator == "local")


def test_knn_refuses_an_estimator_that_does_not_suit(rows, rng):
    with pytest.raises(ValueError, match="'projection' needs complete candidates"):
        knn(hide(rows, 0.2, rng), estimator="projection")
    with pytest.raises(ValueError, match="estimator is 'best'; choose from"):
        knn(rows, estimator="best")


@pytest.mark.parametrize("n", [30, 260])
def test_cosine_similarity_takes_the_estimator_that_it_is_given(n, rows, rng):
    gappy, truth = hide(rows[:n], 0.4, rng), oracles.cosine(rows[:n], rows[:n])
    found = {
        name: cosine_similarity(gappy, estimator=name)
        for name in (None, "projection", "gaussian", "local")
    }
    repaired = simcalib.nearest_correlation(simcalib.masked_cosine(gappy))
    assert_allclose(found["projection"], repaired, atol=1e-9)
    assert_array_equal(found[None], found["projection" if n < 100 else "gaussian"])
    assert min(np.linalg.eigvalsh(matrix)[0] for matrix in found.values()) > -1e-10
    if n > 100:
        assert np.abs(found["local"] - found["gaussian"]).max() > 1e-3
        assert np.sum((found["local"] - truth) ** 2) < np.sum((repaired - truth) ** 2)


def test_cosine_similarity_learns_from_a_complete_side(valid_estimator, rows, rng):
    queries = hide(rows[:20], 0.4, rng)
    found = cosine_similarity(queries, rows[20:], estimator=valid_estimator)
    assert_allclose(found, Index(rows[20:], valid_estimator).similarity(queries), atol=1e-9)


def test_cosine_similarity_refuses_what_it_cannot_do():
    wide = scipy.sparse.csr_array(([1, np.nan], ([0, 1], [0, 1])), (2, 5000))
    with pytest.raises(ValueError, match="5,000 sparse columns dense"):
        cosine_similarity(wide, estimator="local")
    with pytest.raises(ValueError, match="estimator is 'masked'; choose from"):
        cosine_similarity(wide, estimator="masked")


def test_complete_says_whether_em_converged(learned, rng):
    # Too wide for the extra steps of a narrow table.
    truth = rng.normal(size=(2000, 2)) @ rng.normal(size=(2, 48)) + rng.normal(0, 0.3, (2000, 48))
    easy = np.where(rng.random(truth.shape) < 0.05, np.nan, truth)
    # Only their small values were observed, so EM creeps towards the rest.
    hard = np.where((np.arange(48) < 24) & (truth > np.quantile(truth, 0.1, axis=0)), np.nan, truth)
    quick, slow = (simcalib.complete(rows, learned, True)[1] for rows in (easy, hard))
    assert (quick.converged, slow.converged) == (True, False)
    assert 0 < quick.iterations < slow.iterations
