"""`algorithm`, in `knn` and the neighbour classes."""

import pickle

import joblib
import numpy as np
import pytest
import scipy.sparse
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index, knn
from simcalib._stores import dense
from simcalib.sklearn import CalibratedNeighborsTransformer, KNeighborsRegressor, NearestNeighbors

from ..records.conftest import make_homes, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore::simcalib.EmptyQueryWarning")


def awkward(rng, n, missing):
    """Small counts, which tie, and many copies. With gaps, some rows are empty or copies too."""
    rows = rng.poisson(rng.gamma(3, size=(n, 1)), (n, 4)).astype(float)
    rows[: n // 2] += rng.normal(size=(n // 2, 4))
    rows[rng.random(rows.shape) < missing] = np.nan
    rows[rng.integers(n, size=n // 5)] = rows[rng.integers(20, size=n // 5)]
    rows[[3, n - 1]] = np.nan if missing else 0
    return rows


@pytest.fixture
def trees(monkeypatch):
    """Those that are built."""
    built, build = [], dense.with_tree
    monkeypatch.setattr(dense, "with_tree", lambda *given: built.append(build(*given)) or built[-1])
    return built


def assert_same_either_way(trees, *rows, **options):
    found = knn(*rows, algorithm="kd_tree", **options)
    assert len(trees) == 1
    assert_array_equal(found, knn(*rows, algorithm="brute", **options))
    assert len(trees) == 1
    trees.clear()


@pytest.mark.parametrize("missing", [0, 0.25])
def test_the_results_are_those_of_the_full_sweep(metric, missing, dtype, rng, trees):
    rows, queries = awkward(rng, 700, missing).astype(dtype), awkward(rng, 60, 0.25)
    assert_same_either_way(trees, rows, metric=metric, variance_weight=0.5)
    assert_same_either_way(trees, np.r_[queries, rows[:30]], rows, metric=metric, standardize=True)


@pytest.mark.parametrize(
    "options",
    [
        {"column_weights": [0, 1e-6, 1, 1e4]},
        {"variance_weight": 0},
        {"compare": "given"},
        {"k": 1},
        {"k": 500},
    ],
)
def test_with_each_option(options, rng, trees):
    rows = awkward(rng, 500, 0.3)
    assert_same_either_way(trees, rows[:80], rows, metric="euclidean", **options)


def test_with_each_estimator_and_with_records(estimator, rng, trees):
    assert_same_either_way(trees, awkward(rng, 50, 0.3), awkward(rng, 500, 0), estimator=estimator)
    assert_same_either_way(trees, with_gaps(make_homes(300), 0.2), metric="mixed")


def test_auto_takes_a_tree_only_where_it_saves_reading(rng, trees):
    def chosen(rows):
        return NearestNeighbors().fit(rows).effective_algorithm_

    causes = rng.normal(size=(8000, 2))
    assert chosen(causes) == chosen(causes @ rng.normal(size=(2, 14))) == "kd_tree"
    assert chosen(rng.normal(size=(8000, 14))) == chosen(causes[:500]) == "brute"
    trees.clear()
    knn(causes[:10], causes, metric="euclidean")
    assert not trees
    knn(causes, metric="euclidean")
    assert trees


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
@pytest.mark.parametrize("metric", ["minkowski", "cosine", "correlation", "nan_euclidean"])
def test_the_classes_answer_as_without_it(algorithm, metric, rng):
    rows, gappy = awkward(rng, 400, 0), awkward(rng, 40, 0.3)
    tree, brute = (
        NearestNeighbors(algorithm=own, metric=metric).fit(rows) for own in (algorithm, "brute")
    )
    assert (tree.effective_algorithm_, brute.effective_algorithm_) == ("kd_tree", "brute")
    for queries in None, rows[:40], rows[:1], gappy:
        assert_array_equal(tree.kneighbors(queries), brute.kneighbors(queries))


def test_the_transformer_gives_the_same_graph(rng):
    rows = awkward(rng, 400, 0.2)
    tree, brute = (CalibratedNeighborsTransformer(algorithm=own) for own in ("kd_tree", "brute"))
    first, second = tree.fit_transform(rows), brute.fit_transform(rows)
    assert (tree.effective_algorithm_, brute.effective_algorithm_) == ("kd_tree", "brute")
    assert_array_equal((first.data, first.indices), (second.data, second.indices))


def test_it_agrees_with_scikit_learn_and_survives_copying(rng, tmp_path):
    rows, y = rng.normal(size=(600, 3)), rng.normal(size=600)
    model = KNeighborsRegressor(algorithm="kd_tree").fit(rows, y)
    expected = sklearn.neighbors.KNeighborsRegressor().fit(rows, y).predict(rows + 0.1)
    joblib.dump(model, tmp_path / "model")
    for copy in model, pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", "r"):
        assert copy._index._snapshot.store.kernel.tree
        assert_allclose(copy.predict(rows + 0.1), expected)


def test_the_index_of_a_class_can_be_written_to_filtered_and_saved(rng, tmp_path):
    rows, queries = awkward(rng, 400, 0.2), awkward(rng, 30, 0.2)
    found = []
    for algorithm in "kd_tree", "brute":
        index = NearestNeighbors(algorithm=algorithm).fit(rows).index_
        index.add(queries[:9])
        index.remove(np.arange(10, 30))
        index.update(5, queries[10])
        index.save(tmp_path / algorithm)
        searches = index.search(queries), index.search(queries, allow=range(100, 300))
        found.append([*searches, Index.load(tmp_path / algorithm).search(queries)])
        found[-1].append([own[:30] for own in index.neighbors()])
    assert_array_equal(*found)


def test_rows_that_can_have_no_tree(rng):
    rows = awkward(rng, 100, 0.2)
    sparse = scipy.sparse.csr_array(np.nan_to_num(rows))
    for given, options in (sparse, {}), (rows, {"estimator": "masked"}), (rows, {"partitions": 3}):
        with pytest.raises(ValueError, match='algorithm="kd_tree" needs dense rows'):
            knn(given, algorithm="kd_tree", **options)
    with pytest.raises(ValueError, match="algorithm is 'ball'"):
        knn(rows, algorithm="ball")
    for given, metric in (sparse, "cosine"), (rows, "nan_euclidean"):
        model = NearestNeighbors(algorithm="kd_tree", metric=metric).fit(given)
        assert model.effective_algorithm_ == "brute"
