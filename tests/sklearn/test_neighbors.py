import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.impute import KNNImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import simcalib
from simcalib._search.snapshot import Snapshot
from simcalib.sklearn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

from .. import problems
from ..problems import hide


@pytest.fixture
def rows(rng):
    """Training rows, and new ones."""
    return np.split(problems.table(rng), [220])


@pytest.mark.parametrize("asks_itself", [False, True])
@pytest.mark.parametrize(
    ("metric", "radius", "container"),
    [
        ("minkowski", 5, np.asarray),
        ("euclidean", 5, csr_array),
        ("cosine", 0.01, np.asarray),
        ("cosine", 0.01, csr_array),
        ("correlation", 0.03, np.asarray),
    ],
)
def test_complete_rows_get_scikit_learns_neighbours(metric, radius, container, asks_itself, rows):
    known, new = map(container, rows)
    new = None if asks_itself else new
    ours, theirs = (
        kind(metric=metric, radius=radius).fit(known)
        for kind in (NearestNeighbors, neighbors.NearestNeighbors)
    )
    for found, expected in zip(ours.kneighbors(new), theirs.kneighbors(new), strict=True):
        assert_allclose(found, expected, atol=1e-9)
    within = [model.radius_neighbors(new, sort_results=True) for model in (ours, theirs)]
    assert sum(map(len, within[1][1])) > 20
    for found, expected in zip(*within, strict=True):
        assert list(map(len, found)) == list(map(len, expected))
        assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-9)
    for name in "kneighbors_graph", "radius_neighbors_graph":
        for mode in "connectivity", "distance":
            found, expected = (getattr(model, name)(new, mode=mode) for model in (ours, theirs))
            assert type(found) is type(expected)
            assert_allclose(found.toarray(), expected.toarray(), atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("offset", [0, 10**6])
def test_distances_between_integers_are_exact_and_a_radius_is_inclusive(offset, container, rng):
    rows = rng.integers(4, size=(300, 3)) + float(offset)
    model, truth = NearestNeighbors().fit(container(rows)), cdist(rows, rows)
    assert_array_equal(model.kneighbors(rows, 30)[0], np.sort(truth)[:, :30])
    for radius in 0, 1, 2**0.5, 3:
        assert_array_equal(model.radius_neighbors_graph(rows, radius).toarray(), truth <= radius)
        among = model.radius_neighbors_graph(radius=radius).toarray()
        assert_array_equal(among + np.eye(300), truth <= radius)


@pytest.mark.parametrize("n_outputs", [(), (2,)])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_complete_rows_get_scikit_learns_predictions(kind, weights, n_outputs, rows, rng):
    known, new = rows
    y = rng.integers(3, size=(len(known), *n_outputs))
    ours = kind(4, weights=weights, n_jobs=-1).fit(known, y)
    theirs = getattr(neighbors, kind.__name__)(4, weights=weights).fit(known, y)
    for asked in np.r_[new, known[:9]], None:
        assert_allclose(ours.predict(asked), theirs.predict(asked), atol=1e-9)
        if kind is KNeighborsClassifier:
            assert_allclose(ours.predict_proba(asked), theirs.predict_proba(asked), atol=1e-9)


def test_standardize_is_a_scaler_in_front(rows, rng):
    known, new = rows
    y = rng.random(len(known))
    scaled = make_pipeline(StandardScaler(), neighbors.KNeighborsRegressor()).fit(known, y)
    assert_allclose(
        KNeighborsRegressor(standardize=True).fit(known, y).predict(new), scaled.predict(new)
    )


def test_nan_euclidean_is_scikit_learns(rows, rng):
    known, new = (hide(part, 0.1, rng) for part in rows)
    found, expected = (
        kind(metric="nan_euclidean").fit(known).kneighbors(new)
        for kind in (NearestNeighbors, neighbors.NearestNeighbors)
    )
    assert_allclose(found, expected, atol=1e-9)


def test_gappy_rows_find_truer_neighbours_than_after_knn_imputer(rows, rng):
    known, new = (hide(part, 0.4, rng) for part in rows)
    imputer, plain = KNNImputer().fit(known), neighbors.NearestNeighbors()
    truth = plain.fit(rows[0]).kneighbors_graph(rows[1])
    theirs = plain.fit(imputer.transform(known)).kneighbors_graph(imputer.transform(new))
    ours = NearestNeighbors().fit(known).kneighbors_graph(new)
    assert ours.multiply(truth).sum() > 1.2 * theirs.multiply(truth).sum()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_empty_row_has_no_neighbours_and_gets_the_usual_target(metric, rows):
    y, empty = np.arange(220) < 55, np.full((1, 10), np.nan)
    classifier = KNeighborsClassifier(2, metric=metric, weights="distance").fit(rows[0], y)
    with pytest.warns(simcalib.EmptyQueryWarning):
        found = classifier.kneighbors(empty), classifier.predict_proba(empty)
    assert_array_equal(found[0], [[[np.inf, np.inf]], [[-1, -1]]])
    assert_allclose(found[1], [[0.75, 0.25]])
    with pytest.warns(simcalib.EmptyQueryWarning):
        assert KNeighborsRegressor(metric=metric).fit(rows[0], y).predict(empty) == 0.25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"p": 1}, "only p=2"),
        ({"metric_params": {"p": 3}}, "only p=2"),
        ({"metric_params": {"w": [1]}}, "metric_params has 'w'"),
        ({"metric": "manhattan"}, "metric is 'manhattan'; choose from"),
        ({"algorithm": "magic"}, "algorithm is 'magic'"),
        ({"radius": -1}, "radius"),
        ({"n_neighbors": 221}, "needs 221 training rows"),
    ],
)
def test_what_is_not_offered_is_refused(options, message, rows):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(**options).fit(rows[0]).kneighbors(rows[1])


def test_complete_rows_get_their_model_once_when_a_gap_needs_it(rows, rng, monkeypatch):
    fits, build = [], Snapshot.build
    monkeypatch.setattr(
        Snapshot, "build", lambda *given: fits.append(given[1].name) or build(*given)
    )
    training, gappy = rows[0].copy(), hide(rows[1], 0.3, rng)
    model = NearestNeighbors().fit(training)
    training[:] = 0
    model.kneighbors(rows[1])
    model = pickle.loads(pickle.dumps(model))
    assert fits == ["masked"]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model.kneighbors, [gappy] * 4))
    assert fits == ["masked", "local"]
    expected = simcalib.Index(rows[0], "local", metric="euclidean", variance_weight="auto").search(
        gappy, 5
    )
    assert_array_equal(found, [expected] * 4)


def test_n_jobs_counts_after_fitting(rows, monkeypatch):
    model, seen = NearestNeighbors(n_jobs=2).fit(rows[0]), []
    top_k = Snapshot.neighbors
    monkeypatch.setattr(
        Snapshot, "neighbors", lambda *given: seen.append(given[3]) or top_k(*given)
    )
    model.set_params(n_jobs=1).kneighbors()
    assert seen == [1]


def test_each_query_may_have_its_own_radius(rows, rng):
    distances = cdist(rows[1], rows[0])
    radii = np.quantile(distances, 0.1) * rng.uniform(0.5, 1.5, len(distances))
    found = NearestNeighbors().fit(rows[0]).radius_neighbors_graph(rows[1], radii)
    assert_array_equal(found.toarray(), distances <= radii[:, None])


@pytest.mark.filterwarnings("ignore::simcalib.EmptyQueryWarning")
@pytest.mark.parametrize("radius", [0.9, 1, 1.1])
@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_a_query_of_zeros_is_at_a_cosine_distance_of_1(rows, radius, kind):
    queries = kind(np.r_[rows[1][:2], np.zeros_like(rows[1][:2])])
    found, expected = (
        own(metric="cosine").fit(kind(rows[0])).radius_neighbors_graph(queries, radius).toarray()
        for own in (NearestNeighbors, neighbors.NearestNeighbors)
    )
    assert_array_equal(found, expected)


def test_a_warning_names_the_callers_line():
    model = NearestNeighbors(n_neighbors=1).fit([[0, 0], [1, 1], [2, 3]])
    with pytest.warns(simcalib.EmptyQueryWarning) as caught:
        model.kneighbors([[np.nan, np.nan]])
    assert [warning.filename for warning in caught] == [__file__]


def test_a_model_that_is_fitted_later_has_the_arguments_of_fit(rng):
    rows = problems.table(rng, 300)
    found, queries = [], hide(rows[:9], 0.3, rng)
    for is_changed in False, True:
        given, state, weights = rows.copy(), np.random.RandomState(0), np.ones(rows.shape[1])
        model = NearestNeighbors(random_state=state, metric_params={"column_weights": weights})
        model.fit(given)
        if is_changed:
            given[:], weights[:3] = state.rand(), 0
        found.append(model.kneighbors(queries))
    assert_array_equal(*found)


def test_looking_at_an_estimator_fits_nothing(rng, monkeypatch):
    model = NearestNeighbors().fit(rng.normal(size=(50, 3)))
    with monkeypatch.context() as patch:
        patch.setattr(Snapshot, "build", lambda *_: pytest.fail("it was fitted"))
        dir(model), repr(model), model._repr_html_()
    assert model.index_.estimator == "local"
    assert not hasattr(NearestNeighbors(), "index_")
