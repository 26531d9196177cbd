import pytest
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from simcalib.sklearn import (
    PCA,
    CalibratedNeighborsTransformer,
    CompletionImputer,
    GappyCovariance,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    TransductiveClassifier,
)


def expected_failures(estimator):
    if isinstance(estimator, TransductiveClassifier):
        return {"check_classifiers_classes": "it uses -1, the mark of no label, as a class"}
    return {}


@pytest.mark.filterwarnings("ignore::simcalib.EmptyQueryWarning")
@pytest.mark.filterwarnings("ignore::simcalib.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::simcalib.UndefinedWarning")
@parametrize_with_checks(
    [
        CalibratedNeighborsTransformer(),
        CompletionImputer(),
        CompletionImputer("local", add_indicator=True, sample_posterior=True),
        GappyCovariance(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        NearestNeighbors(),
        PCA(),
        TransductiveClassifier(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::simcalib.ConvergenceWarning")
@pytest.mark.parametrize(
    ("steps", "grid"),
    [
        (
            [
                CalibratedNeighborsTransformer(),
                neighbors.KNeighborsClassifier(metric="precomputed"),
            ],
            {"calibratedneighborstransformer__estimator": ["projection", "local"]},
        ),
        (
            [CompletionImputer(), neighbors.KNeighborsClassifier()],
            {"completionimputer__width": [1, 3]},
        ),
        ([KNeighborsClassifier()], {"kneighborsclassifier__standardize": [False, True]}),
        ([KNeighborsRegressor()], {"kneighborsregressor__weights": ["uniform", "distance"]}),
        ([TransductiveClassifier()], {"transductiveclassifier__method": ["pmc-s", "kfmc"]}),
    ],
)
def test_grid_search_over_a_pipeline_on_gappy_rows(steps, grid, iris):
    search = GridSearchCV(make_pipeline(*steps), grid, cv=2, error_score="raise").fit(*iris)
    assert search.best_score_ > 0.85


@pytest.mark.filterwarnings("ignore::simcalib.ConvergenceWarning")
@pytest.mark.parametrize(
    ("parent", "fixed"),
    [
        (CompletionImputer, {"max_iter": 7}),
        (TransductiveClassifier, {"max_iter": 7}),
        (CalibratedNeighborsTransformer, {"estimator": "local"}),
    ],
)
def test_a_subclass_may_have_parameters_of_its_own(parent, fixed, iris):
    class Child(parent):
        def __init__(self, colour="red"):
            super().__init__(**fixed)
            self.colour = colour

    method = "predict" if parent is TransductiveClassifier else "transform"
    found, expected = (
        getattr(model.fit(*iris), method)(iris[0][:9]) for model in (Child(), parent(**fixed))
    )
    assert (found != expected).sum() == 0
