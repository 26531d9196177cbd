"""`add`, `embedder`, and many threads on one index."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import EmptyQueryWarning, Index
from simcalib._kernels.lapack import add_gram
from simcalib._model.gaussian import covariance

from .. import oracles
from ..problems import INDEX_KINDS, hide, index_of_kind, regime, with_spectrum


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_adding_equals_a_fresh_fit_with_the_same_weights(kind):
    index, candidates, queries = index_of_kind(kind, slice(5))
    for rows in slice(5, 6), slice(6, 6), slice(6, 20), slice(20, None):
        index.add(candidates[rows])
    fresh = index_of_kind(kind, **index.weights)[0]
    atol = 1e-5 if kind == "float32" else 1e-10
    assert_allclose(index.similarity(queries), fresh.similarity(queries), atol=atol)


def test_adding_reads_only_the_new_rows(valid_estimator, monkeypatch):
    candidates, queries, complete = regime("tall")
    index, read = Index(candidates, valid_estimator), []
    fresh = Index(np.vstack([candidates, complete]), valid_estimator, **index.weights)
    monkeypatch.setattr(
        covariance, "add_gram", lambda rows, gram: read.append(len(rows)) or add_gram(rows, gram)
    )
    index.add(complete)
    assert_allclose(index.similarity(queries), fresh.similarity(queries), atol=1e-10)
    assert read == [len(complete)]


@pytest.mark.parametrize(("n_first", "n_at_once"), [(3, 297), (3, 1), (270, 30), (270, 1)], ids=str)
def test_a_sketch_follows_the_rows_that_are_added(n_first, n_at_once, monkeypatch, tmp_path, rng):
    """The last rows lie in directions that the first lack. The sketch has room for all of them."""
    monkeypatch.setattr(covariance, "MAX_DENSE_FEATURES", 5)
    monkeypatch.setattr(covariance, "SKETCH_RANK", 8)
    early, late = (with_spectrum(rng, n, 60, np.ones(4)) for n in (270, 35))
    candidates, queries = np.vstack([early, late[:30]]), hide(late[30:], 0.5, rng)
    index = Index(candidates[:n_first], "gaussian", ridge=1e-3, shrinkage=1)
    for start in range(n_first, 300, n_at_once):
        index.add(candidates[start : start + n_at_once])
    index.save(tmp_path / "index")
    expected = oracles.learned(queries, candidates, 1e-3, 1)
    assert_allclose(Index.load(tmp_path / "index").embed(queries), expected, atol=1e-7)


def test_a_full_sketch_takes_up_a_direction_that_arrives_a_row_at_a_time(monkeypatch, rng):
    monkeypatch.setattr(covariance, "MAX_DENSE_FEATURES", 5)
    monkeypatch.setattr(covariance, "SKETCH_RANK", 4)
    early, late = with_spectrum(rng, 100, 60, np.ones(4)), with_spectrum(rng, 301, 60, np.ones(1))
    index = Index(early, "gaussian", ridge=1e-3, shrinkage=0)
    for row in late[1:]:
        index.add(row)
    assert index.embed(hide(late[:1], 0.5, rng)) @ oracles.unit(late[0]) > 0.999


def test_five_wide_rows_and_then_many_equal_a_fresh_fit(rng):
    rows = with_spectrum(rng, 305, 2100, np.ones(20))
    index = Index(rows[:5], "gaussian")
    index.add(rows[5:300])
    errors = index.similarity(hide(rows[300:], 0.5, rng)) - oracles.cosine(rows[300:], rows[:300])
    assert np.mean(errors**2) < 1e-9


@pytest.mark.parametrize(("old", "new"), [(np.array, sp.csr_array), (sp.csr_array, np.array)])
def test_added_rows_take_the_form_of_the_index(old, new):
    index = Index(old([[1.0, 0]]))
    index.add(new([[3.0, 4]]))
    assert_allclose(index.similarity([1, 0]), [1, 0.6])


@pytest.mark.parametrize(
    ("rows", "message"),
    [([[1, np.nan], [1, np.inf]], r"rows\[1, 1\] is infinite"), ([1, 2, 3], "rows has 3 columns")],
)
def test_a_refused_add_changes_nothing(rows, message, estimator):
    index = Index([[1, 2], [2, 1], [1, 1]], estimator)
    before = pickle.dumps(index)
    with pytest.raises(ValueError, match=message):
        index.add(rows)
    assert pickle.dumps(index) == before


def test_searches_during_adds_each_see_one_whole_state(estimator, rng):
    batch, queries = rng.random((500, 16)), hide(rng.random((40, 16)), 0.5, rng)
    index = Index(batch, estimator)
    twin, expected = pickle.loads(pickle.dumps(index)), {}
    for _ in range(7):
        expected[len(twin)] = twin.similarity(queries)
        twin.add(batch[::2])

    def work(task):
        return index.add(batch[::2]) if task % 10 == 5 else index.similarity(queries)

    with ThreadPoolExecutor(6) as pool:
        results = [found for found in pool.map(work, range(60)) if found is not None]
    assert len(index) == 2000
    for found in results:
        assert_allclose(found, expected[found.shape[1]], atol=1e-10)


@pytest.mark.filterwarnings("ignore:estimator .* ignores")
def test_an_embedder_leaves_the_candidates_behind(valid_estimator, rng):
    candidates, queries = rng.random((5000, 8)), hide(rng.random((9, 8)), 0.5, rng)
    index = Index(candidates, valid_estimator, sample=100)
    saved = pickle.dumps(index.embedder())
    assert len(saved) < candidates.nbytes / 10
    assert_array_equal(pickle.loads(saved).embed(queries), index.embed(queries))
    with pytest.raises(ValueError, match=r"reads all the candidates.*sample"):
        Index(candidates[:9], "projection").embedder()


def test_an_embedder_is_no_subclass_and_warns_its_caller():
    class Doubled(Index):
        def embed(self, queries):
            return 2 * super().embed(queries)

    embedder = pickle.loads(pickle.dumps(Doubled(np.eye(2), "gaussian").embedder()))
    with pytest.warns(EmptyQueryWarning) as caught:
        assert_allclose(embedder.embed([[3, 4], [0, 0]]), [[0.6, 0.8], [0, 0]])
    assert [warning.filename for warning in caught] == [__file__]
