"""compare="given"."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib import Index

from .conftest import make_homes, squared_terms, with_gaps


def gappy_numbers(rng, n, share):
    rows = rng.normal(size=(n, 3)) @ rng.normal(size=(3, 20)) + rng.normal(size=(n, 20))
    return np.where(rng.random(rows.shape) < share, np.nan, rows.round())


def test_it_sums_the_terms_of_the_fields_that_the_query_has(homes):
    queries = with_gaps(make_homes(30, 5), 0.5).dropna(how="all")
    expected = np.nansum([*squared_terms(queries, homes).values()], axis=0)
    found = Index(homes, metric="mixed").distance(queries, compare="given")
    assert_allclose(found**2, expected, 1e-9, 1e-12)


def test_a_fill_counts_with_its_share_of_the_rows_variance(rng):
    rows = gappy_numbers(rng, 300, 0.3)
    index = Index(rows, metric="euclidean", variance_weight=0.5)
    filled, std = index.fill(rows, return_std=True)
    shares = np.isnan(rows) * np.nanvar(rows, axis=0)
    shares /= shares.sum(axis=1, keepdims=True) + 1e-300
    terms = 0.5 * shares * np.sum(std**2, axis=1, keepdims=True)
    query = gappy_numbers(rng, 1, 0.6)[0]
    expected = np.nansum((filled - query) ** 2 + terms, axis=1)
    assert_allclose(index.distance(query, compare="given") ** 2, expected, 1e-6)


@pytest.mark.parametrize("weight", [0, 4])
def test_searches_are_the_exact_top_of_the_matrix(weight, dtype, rng):
    rows = gappy_numbers(rng, 2200, 0.9 * rng.random((2200, 1)))
    rows[:, 0] = rng.integers(2, size=2200)
    index = Index(rows, "gaussian", dtype=dtype, metric="euclidean", variance_weight=weight)
    index.remove(range(0, 100, 3))
    index.update([1, 50], rows[[7, 8]])
    queries = gappy_numbers(rng, 40, 0.8)
    queries[:, 0], queries[:5, 1:] = 1, np.nan
    matrix, ids = index.distance(queries, compare="given"), index.ids
    for k, kept in (1, slice(None)), (10, slice(None)), (600, slice(None)), (10, slice(0, None, 9)):
        allow = None if kept.step is None else ids[kept]
        distances, found = index.search(queries, k, allow=allow, compare="given")
        assert_array_equal(distances, np.sort(matrix[:, kept])[:, :k])
        assert_array_equal(distances, np.take_along_axis(matrix, ids.searchsorted(found), 1))
    assert_array_equal(found[0], ids[kept][np.argsort(matrix[0, kept], kind="stable")[:10]])
    starts, distances, found = index.within(queries, 2.5, compare="given")
    for row, own in zip(matrix, np.split(distances, starts[1:-1]), strict=True):
        assert_array_equal(own, np.sort(row[row <= 2.5]))


def test_padding_exclusions_and_an_empty_query(index):
    query = {"area": 100}
    distances, ids = index.search(query, 4, allow=[3, 5, 8], exclude=[5], compare="given")
    assert (sorted(ids), np.isinf(distances).sum()) == ([-1, -1, 3, 8], 2)
    with pytest.warns(simcalib.EmptyQueryWarning):
        assert_array_equal(index.search([{}, query], 2, compare="given")[1][0], -1)
    with pytest.warns(simcalib.EmptyQueryWarning):
        assert np.isnan(index.distance({}, compare="given")).all()


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_knn_and_complete_candidates(kind, rng):
    rows, queries = rng.normal(size=(60, 20)), gappy_numbers(rng, 5, 0.5)
    expected = np.sort(np.nansum((queries[:, None] - rows) ** 2, axis=2))[:, :3]
    assert_allclose(
        simcalib.knn(queries, kind(rows), 3, "euclidean", compare="given")[0] ** 2, expected
    )


def test_refusals(index, rng):
    rows = gappy_numbers(rng, 50, 0.2)
    for message, call in {
        'needs metric="euclidean"': lambda: Index(np.eye(3)).search([1, 2, 3], 1, compare="given"),
        "choose from 'all', 'given'": lambda: index.search({"area": 1}, compare="some"),
        "pass those as Y": lambda: simcalib.knn(rows, metric="euclidean", compare="given"),
        "whole rows": lambda: index.distance({"area": 1}, return_std=True, compare="given"),
        "gaps filled": lambda: Index(rows, "masked", metric="euclidean").search(
            rows, compare="given"
        ),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
