"""The asv suite leaves out no public call."""

import pytest

from benchmarks.public_calls import CASES

from ..public import public_calls


def test_every_public_call_has_a_case():
    covered = {name for case in CASES for name in case.partition(":")[0].split()}
    assert covered == set(public_calls())


# The errors are shares of the raw estimate's, or of what could be missed. By the start of a case's
# name, the most that each may have; the projection's is 0.73, and it misses 0.47 of the neighbours.
MOST_ERRORS = {
    ("Index.diagnose", "Calibrator.diagnose", "Index.pairs", "sklearn.Transductive"): 0.02,
    ("Index.similarity: return_std", "Index.vectors", "Index.information"): 0.05,
    ("Index.explain",): 1e-6,
    ("complete: lrmc", "Index.fill", "Index.rows", "Index: gaussian", "Index: local", "knn"): 0.25,
    ("Imputer", "numba.prepare numba.fill", "multiple_imputation"): 0.3,
    ("complete", "sklearn.CompletionImputer", "pool"): 0.12,
    ("evaluate_fills",): 0.45,
    ("Index.neighbors", "Index.distance", "Index.embedder: refine", "evaluate"): 0.18,
    ("Index.search: gaussian", "Index.search: local", "Index.prepare_filter"): 0.28,
    ("sklearn.KNeighbors", "sklearn.NearestNeighbors"): 0.28,
    ("Index.search", "Index.within", "sklearn.Calibrated", "numba.prepare numba.search"): 0.5,
    ("nearest_", "correlation", "sklearn.GappyCovariance"): 0.6,
    ("masked_cosine",): 1 + 1e-9,  # which is the raw estimate
    ("",): 0.77,
}


@pytest.mark.filterwarnings("ignore:Implicitly cleaning up:ResourceWarning")
@pytest.mark.parametrize("name", CASES)
def test_a_case_runs_and_beats_the_raw_estimate(name):
    call, error_of = CASES[name]()
    result = call()
    most = next(most for starts, most in MOST_ERRORS.items() if name.startswith(starts))
    assert result is None if error_of is None else 0 <= error_of(result) < most
