"""`add`, `embedder`, and many threads on one index."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index

from .problems import INDEX_KINDS, hide, index_of_kind, regime


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_adding_equals_a_fresh_fit_with_the_same_weights(kind):
    index, candidates, queries = index_of_kind(kind, slice(5))
    for rows in slice(5, 6), slice(6, 6), slice(6, 20), slice(20, None):
        index.add(candidates[rows])
    fresh = index_of_kind(kind, **index.weights)[0]
    atol = 1e-5 if kind == "float32" else 1e-10
    assert_allclose(index.similarity(queries), fresh.similarity(queries), atol=atol)


def test_adding_reads_only_the_new_rows(valid_estimator, monkeypatch):
    candidates, _, complete = regime("tall")
    index, read = Index(candidates, valid_estimator), []
    monkeypatch.setattr("simcalib._moments.add_gram", lambda rows, _: read.append(len(rows)))
    index.add(complete)
    assert read == [len(complete)]


def test_a_sketch_is_added_to_and_saved(monkeypatch, tmp_path):
    monkeypatch.setattr("simcalib._moments.MAX_DENSE_FEATURES", 5)
    candidates, queries, _ = regime("tall")
    index = Index(candidates[:50], "gaussian")
    index.add(candidates[50:])
    index.save(tmp_path / "index")
    expected = Index(candidates, "gaussian", **index.weights).embed(queries)
    assert_allclose(Index.load(tmp_path / "index").embed(queries), expected, atol=1e-9)


@pytest.mark.parametrize(("old", "new"), [(np.array, sp.csr_array), (sp.csr_array, np.array)])
def test_added_rows_take_the_form_of_the_index(old, new):
    index = Index(old([[1.0, 0]]))
    index.add(new([[3.0, 4]]))
    assert_allclose(index.similarity([1, 0]), [1, 0.6])


def test_added_frames_are_matched_and_labelled():
    index = Index(pd.DataFrame({"a": [1], "b": [0]}, ["p"]))
    index.add(pd.DataFrame({"b": [4], "a": [3]}, ["q"]))
    index.add([0, 1])
    found = index.similarity(pd.Series({"a": 1, "b": 0}))
    assert found.round(9).to_dict() == {"p": 1, "q": 0.6, 2: 0}


@pytest.mark.parametrize(
    ("rows", "message"),
    [([[1, 2], [1, np.nan]], r"rows\[1, 1\] is missing"), ([1, 2, 3], "rows has 3 columns")],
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


def test_an_embedder_leaves_the_candidates_behind(valid_estimator, rng):
    candidates, queries = rng.random((5000, 8)), hide(rng.random((9, 8)), 0.5, rng)
    index = Index(candidates, valid_estimator, sample=100)
    saved = pickle.dumps(index.embedder())
    assert len(saved) < candidates.nbytes / 10
    assert_array_equal(pickle.loads(saved).embed(queries), index.embed(queries))
    with pytest.raises(ValueError, match=r"reads all the candidates.*sample"):
        Index(candidates[:9]).embedder()
