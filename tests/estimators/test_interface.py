"""An estimator is one class and its entry in the table."""

import pickle
from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index
from simcalib._estimators import ESTIMATORS
from simcalib._estimators.base import Estimator
from simcalib.numba import prepare

from .. import oracles
from ..problems import regime


@dataclass(frozen=True)
class MeanFill(Estimator):
    name = "mean fill"

    means: np.ndarray

    @classmethod
    def fit(cls, store, options, n_threads):
        return cls(options, store.take(np.arange(store.shape[0])).mean(axis=0))

    def embed(self, store, queries, reports, n_threads):
        queries[:] = oracles.unit(np.where(np.isnan(queries), self.means, queries))

    def state(self):
        return {"means": self.means}

    @classmethod
    def restore(cls, state, store, options):
        return cls(options, state["means"])


@pytest.fixture(autouse=True)
def in_the_table(monkeypatch):
    monkeypatch.setitem(ESTIMATORS, MeanFill.name, MeanFill)


def mean_filled_cosines(queries, candidates):
    unit = queries / np.sqrt(np.nansum(queries**2, axis=1, keepdims=True))
    means = oracles.unit(candidates).mean(axis=0)
    return oracles.cosine(np.where(np.isnan(unit), means, unit), candidates)


@pytest.mark.parametrize(
    "convert", [np.asarray, scipy.sparse.csr_array, lambda rows: da.from_array(rows, chunks=50)]
)
def test_it_searches_every_store(convert):
    candidates, queries, complete = regime("tall positive")
    queries[::3] = complete[::3]
    index = Index(convert(candidates), "mean fill")
    expected = mean_filled_cosines(queries, candidates)
    assert_allclose(index.similarity(queries), expected, atol=1e-12)
    assert_array_equal(index.search(queries, 5)[1], oracles.top_k(expected, 5)[1])
    assert_array_equal(index.search(queries[1], 5)[1], oracles.top_k(expected, 5)[1][1])
    assert list(index.diagnose(queries[:3]).status) == ["complete", "estimated", "estimated"]


@pytest.mark.parametrize("how", ["read", "mmap", "pickle"])
def test_it_is_added_to_saved_and_loaded(how, tmp_path, monkeypatch):
    candidates, queries, _ = regime("tall positive")
    index = Index(candidates[:50], "mean fill")
    index.add(candidates[50:])
    index.save(tmp_path / "index")
    monkeypatch.setattr(MeanFill, "fit", None)
    if how == "pickle":
        loaded = pickle.loads(pickle.dumps(index))
    else:
        loaded = Index.load(tmp_path / "index", how == "mmap")
    assert loaded.estimator == "mean fill"
    assert_allclose(
        loaded.similarity(queries), mean_filled_cosines(queries, candidates), atol=1e-12
    )


def test_its_error_reaches_the_caller(monkeypatch):
    monkeypatch.delattr(MeanFill, "embed")
    with pytest.raises(NotImplementedError, match="neither `embed` nor `kernel`"):
        Index(np.eye(3), "mean fill").search([1, np.nan, 0], 1)


def test_numba_refuses_it_as_it_has_no_compiled_form():
    with pytest.raises(ValueError, match="numba needs"):
        prepare(Index(np.eye(3), "mean fill"))


def test_its_state_cannot_overwrite_the_files_own(tmp_path, monkeypatch):
    monkeypatch.setattr(MeanFill, "state", lambda _: {"shape": 2})
    with pytest.raises(TypeError, match="multiple values for keyword argument 'shape'"):
        Index(np.eye(3), "mean fill").save(tmp_path / "index")
