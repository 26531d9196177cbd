"""explain, information, rows, upsert and the neighbours of some ids."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index

from .conftest import make_homes, squared_terms, with_gaps


@pytest.mark.parametrize("compare", ["all", "given"])
def test_contributions_add_up_to_the_squared_distance(compare, index, gappy):
    for _, query in pd.concat([with_gaps(make_homes(8, 5), 0.4), gappy[:4]]).iterrows():
        parts = index.explain(query, range(30), compare=compare)
        sums = parts.groupby("id")["contribution"].sum()
        assert_allclose(sums, index.distance(query, compare=compare)[:30] ** 2, 1e-9, 1e-12)


def test_an_observed_pair_contributes_its_term_of_the_definition(index, gappy):
    query = with_gaps(make_homes(1, 5), 0.3).assign(district="centre")
    terms = squared_terms(query, gappy)
    for part in index.explain(query, [4, 2, 9]).itertuples():
        assert part.query_observed == query[part.column].notna().item()
        assert part.candidate_observed == pd.notna(gappy[part.column][part.id])
        assert pd.notna([part.query, part.candidate]).all()
        if part.query_observed and part.candidate_observed:
            assert part.contribution == pytest.approx(terms[part.column][0, part.id])
            assert part.query == query[part.column].item()


@pytest.mark.parametrize("kind", [np.asarray, pl.DataFrame, lambda x: pa.table(pl.DataFrame(x))])
def test_a_numeric_index_explains_in_its_own_units_and_kind(kind, gappy_estimator, rng):
    rows = np.where(rng.random((80, 4)) < 0.1, np.nan, rng.normal(0, 50, (80, 4)))
    index = Index(table := kind(rows), gappy_estimator, metric="euclidean", variance_weight=0)
    distances, ids = index.search(query := [1, np.nan, 30, 4], 3)
    parts = index.explain(query, np.r_[ids, -1])
    assert type(parts) is (dict if kind is np.asarray else type(table))
    assert_allclose(np.reshape(parts["contribution"], (3, 4)).sum(axis=1), distances**2)


def test_information_is_the_share_of_the_variance_that_a_column_removes(rng):
    loadings = rng.normal(size=(3, 6))
    covariance = loadings.T @ loadings + np.diag(rng.uniform(0.1, 2, 6))
    index = Index(
        rng.multivariate_normal(np.zeros(6), covariance, 8000), "gaussian", metric="euclidean"
    )
    given = np.linalg.inv(np.linalg.inv(covariance)[2:, 2:])
    expected = np.sum(given**2, axis=0) / given.diagonal() / given.trace()
    found = index.information([0.5, -1, *[np.nan] * 4])
    assert sorted(found["column"]) == [2, 3, 4, 5]
    assert (np.diff(found["share"]) <= 0).all()
    assert_allclose(found["share"], expected[found["column"] - 2], atol=0.03)


def test_information_on_records(index, homes):
    shares = index.information({"area": 100, "rooms": 4}).set_index("column")["share"]
    assert set(shares.index) == set(homes.columns) - {"area", "rooms"}
    assert shares["district"] > 2 * shares["roof"] > 4 * shares["built"] > 0
    assert index.information(homes.iloc[0].drop("roof"))["share"].tolist() == pytest.approx([1])
    assert len(index.information(homes.iloc[0])) == 0


def test_refusals(index, gappy):
    for message, call in {
        "takes one query": lambda: index.explain(gappy[:2], [0]),
        "not in the index": lambda: index.explain({"area": 1}, [300]),
        "nothing observed": lambda: index.explain({}, [0]),
        "squared distance": lambda: Index(np.eye(3)).explain([1, 2, 3], [0]),
        "needs a model": lambda: Index(np.eye(3), "projection").information([1, np.nan, 3]),
        "filled=True needs": lambda: Index(np.eye(3), "projection").rows(filled=True),
        "numbers its rows itself": lambda: Index(np.eye(3)).upsert([0, 3], np.ones((2, 3))),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_rows_come_back_in_their_types(index, gappy, homes):
    pd.testing.assert_frame_equal(index.rows(), gappy, rtol=1e-14)
    pd.testing.assert_frame_equal(index.rows([5, 2, 5]), gappy.iloc[[5, 2, 5]], rtol=1e-14)
    assert index.rows()["area"].equals(gappy["area"])
    pd.testing.assert_frame_equal(index.rows(filled=True), index.fill(gappy), rtol=1e-6)
    labelled = homes.set_axis([f"home {i}" for i in range(300)])
    single = Index(labelled, metric="mixed", dtype=np.float32)
    pd.testing.assert_frame_equal(single.rows([9, 1]), labelled.iloc[[9, 1]], rtol=1e-6)
    assert index.rows([]).shape == (0, 9)


def test_numeric_rows_come_back_in_their_units(metric, gappy_estimator, dtype, rng):
    rows = np.where(rng.random((60, 4)) < 0.2, np.nan, rng.normal(5, 3, (60, 4)).round(2))
    rows[:, 0] = np.arange(60) % 7
    index = Index(rows.astype(dtype), gappy_estimator, metric=metric, standardize=True)
    assert index.rows().dtype == dtype
    assert_allclose(index.rows(), rows, atol=20 * np.finfo(dtype).eps)


def test_sparse_and_scale_free_rows(rng):
    rows = rng.normal(size=(20, 4)).clip(0) + np.eye(4)[0]
    sparse = Index(scipy.sparse.csr_array(rows), metric="euclidean").rows([3, 1])
    assert_allclose(sparse.toarray(), rows[[3, 1]])
    assert_allclose(Index(rows).rows(), rows / np.linalg.norm(rows, axis=1, keepdims=True))


def test_upsert_is_an_update_and_an_add(estimator, rng):
    rows, ids = rng.normal(size=(44, 5)), [f"r{i}" for i in range(40)]
    both, each = (Index(rows[:40], estimator, ids=ids) for _ in range(2))
    both.upsert(["b", "r7", "a", "r2"], rows[40:])
    each.update(["r7", "r2"], rows[[41, 43]])
    each.add(rows[[40, 42]], ["b", "a"])
    assert_array_equal(both.ids, each.ids)
    assert_array_equal(both.similarity(rows), each.similarity(rows))


def test_the_neighbors_of_some_ids(index):
    distances, ids = index.neighbors(4)
    assert_array_equal(index.neighbors(4, ids=[9, 2]), (distances[[9, 2]], ids[[9, 2]]))
    assert_array_equal(index.neighbors(4, ids=9), (distances[9], ids[9]))
