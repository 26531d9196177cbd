import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn.neighbors import KNeighborsTransformer

import simcalib
from simcalib.sklearn import CalibratedNeighborsTransformer

from .. import oracles, problems
from ..problems import curve, hide, regime


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_on_complete_rows_the_transformer_is_scikit_learns(mode):
    candidates, _, complete = regime("tall")
    ours = CalibratedNeighborsTransformer(mode=mode, n_neighbors=4).fit(candidates)
    theirs = KNeighborsTransformer(mode=mode, n_neighbors=4, metric="cosine").fit(candidates)
    for rows in complete, candidates:
        found, expected = ours.transform(rows), theirs.transform(rows)
        assert_array_equal(found.indices, expected.indices)
        assert_allclose(found.data, expected.data, atol=1e-12)
        assert found.data.min() >= 0


def test_the_transformer_completes_sparse_training_rows_too(rng):
    rows = hide(curve(rng, 30), 0.2, rng)
    dense, sparse = (
        CalibratedNeighborsTransformer().fit_transform(given) for given in (rows, csr_array(rows))
    )
    assert_array_equal(dense.indices[::6], np.arange(30))
    assert_array_equal(sparse.toarray(), dense.toarray())


def test_the_transformer_calibrates_gappy_queries():
    candidates, queries, _ = regime("tall")
    queries[0] = np.nan
    transformer = CalibratedNeighborsTransformer(n_neighbors=3, estimator="projection")
    with pytest.warns(simcalib.EmptyQueryWarning):
        graph = transformer.fit(candidates).transform(queries)
    scores, ids = oracles.top_k(oracles.projection(queries, candidates), 4)
    assert_array_equal(graph.indices, ids.ravel())
    assert_allclose(graph.data, 1 - scores.ravel(), atol=1e-9)


@pytest.mark.parametrize("metric", ["correlation", "euclidean"])
def test_other_metrics_are_scikit_learns_on_complete_rows(metric, rng):
    rows = problems.table(rng)
    found = CalibratedNeighborsTransformer(metric=metric).fit_transform(rows)
    expected = KNeighborsTransformer(metric=metric).fit_transform(rows)
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.data, expected.data, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"metric": "euclidean"}, {"estimator": "projection"}, {"standardize": True}]
)
def test_a_gappy_training_row_is_its_own_nearest_however_it_is_asked(options, rng):
    rows = hide(problems.table(rng), 0.2, rng)
    model = CalibratedNeighborsTransformer(**options)
    at_once, later = model.fit_transform(rows), model.fit(rows).transform(rows)
    assert_array_equal(at_once.indices, later.indices)
    assert_array_equal(at_once.data, later.data)
    assert_array_equal(later.indices[::6], np.arange(len(rows)))


@pytest.mark.filterwarnings("ignore::simcalib.EmptyQueryWarning")
@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_a_row_of_zeros_is_its_own_neighbour(container, rng):
    rows = rng.random((20, 4))
    rows[13] = 0
    graph = CalibratedNeighborsTransformer(n_neighbors=2).fit_transform(container(rows))
    assert_array_equal(graph.indices[::3], np.arange(20))
    assert_allclose(graph.data[::3], 0, atol=1e-12)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="too old for it")
@pytest.mark.parametrize(("name", "kind"), [("sparray", csr_array), ("spmatrix", csr_matrix)])
def test_the_sparse_interface_is_honoured(name, kind, rng):
    with sklearn.config_context(sparse_interface=name):
        assert type(CalibratedNeighborsTransformer().fit_transform(rng.random((9, 3)))) is kind
