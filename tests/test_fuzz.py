"""Every public call, on generated shapes, types, layouts, masks and scales.

SIMCALIB_FUZZ_CASES sets the number of cases, which the tests share, and SIMCALIB_FUZZ_SEED their
seed.
"""

import os
from functools import partial
from operator import methodcaller
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib._completion.settings import METHODS, POLYNOMIAL
from simcalib._io import container
from simcalib._kernels import native
from simcalib._stores import head, quantized
from simcalib.numba import prepare, search
from simcalib.sklearn import (
    CalibratedNeighborsTransformer,
    CompletionImputer,
    KNeighborsRegressor,
    TransductiveClassifier,
)
from tests.problems import METRICS

from . import oracles
from .problems import INDEX_KINDS, index_of_kind, learned_by, scores_of, trial_of

pytestmark = [
    pytest.mark.filterwarnings("ignore:estimator .* ignores"),
    pytest.mark.filterwarnings("ignore::simcalib.EmptyQueryWarning"),
    pytest.mark.filterwarnings("ignore::simcalib.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::simcalib.UndefinedWarning"),
    pytest.mark.usefixtures("restore_instruction_set"),
]

CASES = int(os.environ.get("SIMCALIB_FUZZ_CASES", "1300"))
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    lambda rows: rows.astype(rows.dtype.newbyteorder()),
    sp.csc_array,
]
SCALES = {"f8": [1, 2.0**990, 2.0**-990], "f4": [1, 2.0**100, 2.0**-100], "f2": [1]}


class Case(NamedTuple):
    rng: np.random.Generator
    candidates: np.ndarray  # plain float64 copies, for the oracles
    queries: np.ndarray
    given_candidates: object
    given_queries: object
    atol: float


@pytest.fixture
def restore_instruction_set():
    yield
    native.use_instruction_set(native.runnable_instruction_sets()[-1])


@st.composite
def cases(draw):
    n, d, m = draw(st.integers(1, 70)), draw(st.integers(1, 40)), draw(st.integers(1, 35))
    kind, missing = draw(st.sampled_from(list(SCALES))), draw(st.sampled_from([0.5, 0.1, 0.9, 0]))
    rng = np.random.default_rng([n, d, m, draw(st.integers(0, 2**32))])
    native.use_instruction_set(str(rng.choice(native.runnable_instruction_sets())))
    rows = rng.integers(rng.choice([-9, 0]), rng.choice([2, 10]), (n + m, d)).astype(float)
    rows = (rows * (rng.random(rows.shape) < rng.choice([0.3, 1])))[rng.integers(n + m, size=n + m)]
    rows[n:][rng.random((m, d)) < missing] = np.nan
    layouts = LAYOUTS[: 4 if kind == "f2" else 5]
    dressed = [
        layouts[rng.integers(len(layouts))]((part * rng.choice(SCALES[kind])).astype(kind))
        for part in (rows[:n], rows[n:])
    ]
    return Case(rng, rows[:n], rows[n:], *dressed, 1e-3 if kind == "f4" else 1e-6)


def fuzz(share):
    def decorate(test):
        options = settings(
            max_examples=max(5, int(share * CASES)),
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        return seed(os.environ.get("SIMCALIB_FUZZ_SEED", "0"))(options(given(case=cases())(test)))

    return decorate


def assert_psd(matrix, atol):
    assert_array_equal(matrix, matrix.T)
    assert np.linalg.eigvalsh(matrix.astype(float))[0] > -atol


@fuzz(0.24)
def test_index(case):
    rng, n = case.rng, len(case.candidates)
    is_dense = not sp.issparse(case.given_candidates)
    name = str(rng.choice(["masked", "projection", "gaussian", "local"][: 4 if is_dense else 2]))
    options = {"solver": str(rng.choice(["auto", "bisection", "quasi-newton", "cg", "taylor"]))}
    if name in ("gaussian", "local") and rng.random() < 0.98:
        options = {"ridge": 10 ** rng.uniform(-6, 2), "shrinkage": rng.choice([0.0, 1.0])}
        options |= {"neighbor_weight": 10 ** rng.uniform(-2, 2)} if name == "local" else {}
    index = simcalib.Index(case.given_candidates, name, sample=rng.choice([None, 3, 33]), **options)
    if rng.random() < 0.2:
        index.add(case.given_candidates)
    found, k = index.similarity(case.given_queries), rng.integers(1, n + 1)
    assert_array_equal(index.search(case.given_queries, k)[0], oracles.top_k(found, k)[0])
    if name == "masked":
        expected = simcalib.masked_cosine(case.queries, case.candidates)
    else:
        embedded = index.embed(case.given_queries)
        assert np.linalg.norm(embedded, axis=1).max() < 1 + case.atol
        expected = embedded @ oracles.unit(case.candidates).T
    assert_allclose(found[:, :n], expected, atol=case.atol)


@fuzz(0.12)
@pytest.mark.filterwarnings("ignore:column .* spreads")
def test_gaps_on_both_sides(case):
    rng = case.rng
    metric, name = str(rng.choice(list(METRICS))), str(rng.choice(["masked", "gaussian", "local"]))
    rows = np.where(rng.random(case.candidates.shape) < rng.random(), np.nan, case.candidates)
    rows[0, 0] = 1
    dtype = np.float32 if case.atol > 1e-4 else np.float64
    standardize = bool(name != "masked" and rng.random() < 0.5)
    index = simcalib.Index(rows.astype(dtype), name, metric=metric, standardize=standardize)
    if rng.random() < 0.3:
        index.add(rows)
    found, k = scores_of(index, case.queries), rng.integers(1, len(rows) + 1)
    best, ids = index.search(case.queries, k)
    assert_array_equal(best[ids >= 0], np.take_along_axis(found, ids, 1)[ids >= 0])
    assert not np.isnan(rows[ids[ids >= 0] % len(rows)]).all(axis=1).any()
    if name == "masked":
        expected = oracles.masked_scores(metric, case.queries, rows)
        assert_allclose(found[:, : len(rows)], expected, case.atol, case.atol * 30)
    else:
        filled, std = index.fill(case.queries, return_std=True)
        assert np.isfinite(filled).all()
        assert_array_equal(np.where(np.isnan(case.queries), np.nan, filled), case.queries)
        assert (std >= 0).all()
        std = scores_of(index, case.queries[:3], return_std=True)[1]
        assert (std[np.nan_to_num(found[:3]) != 0] >= 0).all()


@fuzz(0.048)
@pytest.mark.filterwarnings("ignore:column .* spreads")
def test_the_8_bit_copy_with_filters_and_thresholds(case):
    rng, n = case.rng, len(case.candidates)
    metric, name = str(rng.choice(list(METRICS))), str(rng.choice(["masked", "gaussian"]))
    rows = case.candidates.astype(rng.choice(["f4", "f8"]))
    options = {"metric": metric} | ({"ridge": 0.1} if name == "gaussian" else {})
    plain = simcalib.Index(rows, name, narrow=False, **options)
    forced = partial(quantized.with_copy, is_forced=True)
    n_axes = rng.integers(1 + (rows.shape[1] + 1) // 4) * 4 - 1
    axes = np.linalg.qr(rng.normal(size=(rows.shape[1], max(1, n_axes))))[0].T
    limits = {"LEAST_ROWS": 1, "LARGEST_SHARE": np.inf, "with_copy": forced}
    if n_axes > 0:
        limits["with_best_head"] = partial(head.with_head, axes=axes, typical=np.arange(n))
    if name == "gaussian" and rng.random() < 0.5:
        options["partitions"] = int(rng.integers(1, 9))
    with mock.patch.multiple(quantized, **limits):
        screened = simcalib.Index(rows, name, **options)
    k, allow = rng.integers(1, n + 1), [None, rng.random(n) < 0.5][rng.integers(2)]
    found = plain.search(case.queries, k, allow=allow)
    assert_array_equal(screened.search(case.queries, k, allow=allow, probes="all"), found)
    assert_array_equal(screened.search(case.queries, k, allow=allow)[1] < 0, found[1] < 0)
    least = float(np.nan_to_num(found[0][0, -1], posinf=1, neginf=0))
    for call in methodcaller("within", case.queries, least), methodcaller("pairs", least):
        assert_array_equal(np.concatenate(call(screened)), np.concatenate(call(plain)))


@fuzz(0.02)
@pytest.mark.filterwarnings("ignore:column .* spreads")
def test_the_tree(case):
    rng = case.rng
    rows = np.vstack([case.candidates, case.queries]).astype(rng.choice(["f4", "f8"]))
    tables = [(rows,), (case.queries, rows), (case.queries, case.candidates)][rng.integers(3)]
    k = rng.integers(1, len(case.candidates) + 1)
    search = partial(simcalib.knn, *tables, k=k, metric=str(rng.choice(list(METRICS))))
    assert_array_equal(search(algorithm="kd_tree"), search(algorithm="brute"))


@fuzz(0.04)
def test_numba(case):
    name = str(case.rng.choice(["masked", "projection", "gaussian", "local"]))
    weights = {"ridge": 0.5, "shrinkage": 0.5} if name in ("gaussian", "local") else {}
    weights |= {"neighbor_weight": 0.5} if name == "local" else {}
    index = simcalib.Index(case.candidates, name, **weights)
    query, k = case.queries[:1], case.rng.integers(1, len(index) + 1)
    is_plain = np.isfinite(query).all() or not (np.nansum(query**2) and case.candidates.any())
    if name == "masked" or is_plain:
        expected = oracles.masked_cosine(query, case.candidates)
    elif name == "projection":
        expected = oracles.projection(query, case.candidates)
    else:
        unit = query / np.sqrt(np.nansum(query**2))
        expected = learned_by(index, unit, case.candidates) @ oracles.unit(case.candidates).T
    kernel, scores, ids = prepare(index, k), np.empty(k), np.empty(k, np.int64)
    search(kernel, query[0], np.empty(kernel.workspace_size), scores, ids)
    assert_allclose(scores, oracles.top_k(expected, k)[0][0], atol=1e-6)
    assert_allclose(scores, expected[0, ids], atol=1e-6)


@fuzz(0.003)
def test_scikit_learn_estimators(case):
    labels = np.r_[0, case.rng.integers(-1, 3, len(case.candidates) - 1)]
    predicted = (
        TransductiveClassifier(max_iter=4).fit(case.candidates, labels).predict(case.queries)
    )
    assert np.isin(predicted, labels[labels >= 0]).all()
    assert np.isfinite(CompletionImputer().fit(case.candidates).transform(case.queries)).all()
    transformer = CalibratedNeighborsTransformer(mode="connectivity", n_neighbors=1)
    assert transformer.fit(case.candidates).transform(case.queries).nnz == len(case.queries)


@fuzz(0.015)
@pytest.mark.filterwarnings("ignore:column .* spreads")
def test_neighbour_estimators_and_draws(case):
    rng, rows = case.rng, np.vstack([case.candidates, case.queries])
    metric, y = str(rng.choice(["euclidean", "cosine", "correlation"])), rng.random(len(rows))
    k = rng.integers(1, len(case.candidates) + 1)
    options = {"metric": metric, "weights": "distance", "standardize": bool(rng.random() < 0.5)}
    found = KNeighborsRegressor(k, **options).fit(rows, y).predict(case.queries)
    assert (y.min() - 1e-9 <= found).all()
    assert (found <= y.max() + 1e-9).all()
    drawn = CompletionImputer(sample_posterior=True, random_state=0).fit_transform(rows)
    assert np.isfinite(drawn).all()
    assert_array_equal(drawn[~np.isnan(rows)], rows[~np.isnan(rows)])
    by, lows = rng.integers(rng.integers(1, 20), size=len(rows)), rng.permuted(drawn, axis=0)
    for table in simcalib.multiple_imputation(rows, 2, by=by, bounds=(lows, None), random_state=0):
        assert all(map(np.all, map(np.isin, table.T, rows.T)))
        assert (table >= lows)[np.isnan(rows)].all()


@fuzz(0.14)
def test_masked_cosine(case):
    Y, given_Y = (case.queries, None) if case.rng.random() < 0.5 else (case[1], case[3])
    found = simcalib.masked_cosine(case.given_queries, given_Y)
    assert_allclose(found, oracles.masked_cosine(case.queries, Y), atol=case.atol)


@fuzz(0.07)
def test_calibrator(case):
    kernel, own = case.candidates @ case.candidates.T, case.rng.uniform(0.1, 50)
    raw = 20 * case.rng.normal(size=(2, len(kernel)))
    raw[case.rng.random(raw.shape) < case.rng.choice([0, 0.5])] = np.nan
    calibrator = simcalib.Calibrator(kernel, str(case.rng.choice(["newton", "cg", "taylor"])))
    assert oracles.least_bordered_eigenvalue(kernel, calibrator.calibrate(raw, own), own) > -1e-7
    assert np.isfinite(calibrator.diagnose(raw, own).moved).all()


@fuzz(0.004)
def test_matrix_and_diagnose(case):
    index = simcalib.Index(case.given_candidates)
    assert_psd(index.matrix(case.given_queries, joint=case.rng.random() < 0.2), case.atol)
    observed = np.isfinite(case.queries).sum(axis=1)
    assert_array_equal(index.diagnose(case.given_queries).n_observed, observed)


@fuzz(0.03)
def test_cosine_similarity(case):
    assert_psd(simcalib.cosine_similarity(case.given_queries), case.atol)
    found = simcalib.cosine_similarity(case.given_queries, case.given_candidates)
    assert np.abs(found).max() < 1 + case.atol


@fuzz(0.004)
def test_nearest_correlation(case):
    matrix = simcalib.masked_cosine(case.queries[:12])
    draws = np.triu(case.rng.random(matrix.shape), 1)
    fixed = (draws + draws.T > case.rng.choice([0.8, 1])) & (np.abs(matrix) < 0.08)  # so feasible
    matrix[(draws > 0) & (draws < case.rng.choice([0, 0.3]))] = np.nan
    matrix[np.isnan(matrix.T)] = np.nan
    weights = [None, draws[0], draws + draws.T][case.rng.integers(3)]
    for repair in simcalib.nearest_correlation, simcalib.nearest_covariance:
        found = repair(matrix, fixed, weights=weights, progress=False)
        assert_psd(found, 1e-10)
        assert_array_equal(found[fixed], matrix[fixed])


@fuzz(0.04)
def test_correlation(case):
    method = str(case.rng.choice(["pearson", "spearman"]))
    raw = simcalib.correlation(case.given_queries, method, "raw")
    assert_allclose(raw, pd.DataFrame(case.queries).corr(method, 2), atol=1e-12)
    estimator, shrinkage = str(case.rng.choice(["em", "pairwise"])), case.rng.choice(["auto", 0])
    options = {"max_iter": 30, "progress": False} | (
        {} if shrinkage == "auto" else {"shrinkage": 0}
    )
    found = simcalib.correlation(case.given_queries, method, estimator, **options)
    assert_psd(found, 1e-10 if "shrinkage" in options else -1e-5)
    assert_array_equal(found.diagonal(), 1)
    assert_psd(simcalib.covariance(case.queries, estimator, **options), 1e-7)


@fuzz(0.04)
def test_ratings(case):
    ratings = sp.csr_array(case.given_queries if sp.issparse(case.given_queries) else case.queries)
    rows = np.where(case.queries == 0, np.nan, case.queries)
    found = simcalib.masked_cosine(ratings, case.given_candidates, absent="missing")
    others = case.candidates
    if sp.issparse(case.given_candidates):
        others = np.where(others == 0, np.nan, others)
    assert_allclose(found, oracles.masked_cosine(rows, others), atol=case.atol)


@fuzz(0.035)
def test_complete(case):
    rows = np.vstack([case.candidates[:20], case.queries]) * case.rng.choice(SCALES["f8"])
    method, bounds = str(case.rng.choice(METHODS)), case.rng.choice([None, "observed"])
    categorical = case.rng.random(rows.shape[1]) < case.rng.choice([0, 0.2])
    options = {"max_iter": 4} if method in POLYNOMIAL else {}
    filled = simcalib.complete(rows, method, bounds=bounds, categorical=categorical, **options)
    assert all(np.isin(filled[:, j], rows[:, j]).all() for j in np.flatnonzero(categorical))
    assert not bounds or (filled <= np.nanmax(rows, axis=0)).all()
    assert np.isfinite(filled).all()
    assert_array_equal(filled[~np.isnan(rows)], rows[~np.isnan(rows)])


@fuzz(0.001)
def test_evaluate(case):
    rows = case.rng.random((len(case.candidates) + 9, case.candidates.shape[1] + 1))
    share = case.rng.uniform(0.01, 0.99)
    result = simcalib.evaluate(rows, share, 2, progress=False)
    candidates, complete, hidden = trial_of(rows, share, 2)
    truth = oracles.cosine(complete, candidates)
    raw = oracles.masked_cosine(np.where(hidden, np.nan, complete), candidates)
    filled = oracles.cosine(np.where(hidden, 0, complete), candidates)
    recall = oracles.recall(*(oracles.top_k(scores, 2)[1] for scores in (filled, truth)))
    error = np.sum((filled - truth) ** 2) / np.sum((raw - truth) ** 2)
    assert result.scores[0][:4] == ("zero fill", share, pytest.approx(error), pytest.approx(recall))
    assert len(result.scores) == 7


@pytest.fixture(scope="module")
def saved_files(tmp_path_factory):
    path, files = tmp_path_factory.mktemp("fuzz") / "index", []
    for kind in INDEX_KINDS:
        index, _, queries = index_of_kind(kind)
        index.save(path)
        rows = container.read(path, False, ())[1].get("candidates", np.empty(0)).tobytes()
        files.append((path.read_bytes(), rows, queries[:2], index))
    return lambda: (path, files)  # or Hypothesis would print all these bytes for each case


@fuzz(0.17)
def test_a_damaged_file_is_refused_or_harmless(saved_files, case):
    (path, files), rng = saved_files(), case.rng
    content, dense_rows, queries, index = files[rng.integers(len(files))]
    damaged = bytearray(content)
    start = rng.integers(rng.choice([24, 900, len(damaged)]))
    damaged[start : start + rng.choice([1, 8, 10**6])] = rng.bytes(rng.choice([0, 1, 8]))
    path.unlink()
    path.write_bytes(damaged)
    mmap = rng.random() < 0.5
    is_unchecked = mmap and dense_rows not in damaged  # a map does not read the dense candidates
    refusal = ""
    try:
        with np.errstate(all="ignore"):
            scores, ids = simcalib.Index.load(path, mmap).search(queries)
    except ValueError as error:
        refusal = str(error)
    if refusal:
        assert refusal.startswith("cannot load") or (is_unchecked and "file is damaged" in refusal)
    elif is_unchecked:
        assert np.isfinite(scores).all()
        assert ids.min() >= 0
    else:
        assert_array_equal((scores, ids), index.search(queries))
