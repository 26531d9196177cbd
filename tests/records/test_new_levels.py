"""A write with a new level fits nothing, and its rows are as exact as the others."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index
from simcalib._estimators.base import Estimator

from .conftest import make_homes, squared_terms, with_gaps

# The rows, and the options: with an 8-bit copy, a head, partitions, neighbours, factors, or gaps.
KINDS = {
    "small": (300, {}),
    "weighted": (300, {"column_weights": {"district": 3}, "dtype": "f4"}),
    "factors": (300, {"rank": 3}),
    "masked": (300, {"estimator": "masked"}),
    "neighbours": (2500, {"neighbor_weight": 1, "sample": 2100}),
    "partitioned": (17_000, {"estimator": "gaussian", "partitions": 20}),
}
NEW = {"district": ["centre", "docks", "centre", "east"], "roof": ["tile", "straw", "tin", "straw"]}


@pytest.fixture(params=KINDS)
def case(request, monkeypatch, tmp_path):
    """A mapped index after such writes, all its rows, and those that it was built from."""
    n, options = KINDS[request.param]
    whole = make_homes(n).astype({"roof": str})
    first = pd.concat([whole[:100], with_gaps(whole[100:])])
    Index(first, metric="mixed", **options).save(tmp_path / "first")
    index, more = Index.load(tmp_path / "first", mmap=True), make_homes(4, 5).assign(**NEW)
    monkeypatch.setattr(Estimator, "refit", None)
    index.add(more[:1])
    index.update(7, more.iloc[1].to_dict())
    index.add(more[2:])
    rows = pd.concat([first[:7], more[1:2], first[8:], more[:1], more[2:]], ignore_index=True)
    return index, rows, first, options.get("column_weights", {})


@pytest.mark.parametrize("how", ["itself", "saved", "pickled", "compacted"])
def test_they_are_found_compared_and_explained_exactly(case, how, tmp_path):
    index, rows, first, weights = case
    if how == "saved":
        index.save(tmp_path / "index")
        index = Index.load(tmp_path / "index")
    index = pickle.loads(pickle.dumps(index)) if how == "pickled" else index
    if how == "compacted":
        index.remove(gone := range(150, 150 + len(rows) // 10))
        rows = rows.drop(gone)
    for name in NEW:
        assert index.rows()[name].fillna("").tolist() == rows[name].fillna("").tolist()
    whole = rows.iloc[np.r_[:20, -3:0]]
    queries = pd.concat([whole, whole[-1:].assign(district="unseen")])
    terms = squared_terms(queries, whole, first)
    terms = {name: weights.get(name, 1) * own for name, own in terms.items()}
    distances = index.distance(queries).to_numpy()
    assert_allclose(distances[:, np.r_[:20, -3:0]] ** 2, sum(terms.values()), 1e-5, 1e-5)
    scores, ids = index.search(queries, 5, probes="all")
    assert_allclose(scores, np.sort(distances)[:, :5], 1e-5)
    assert_array_equal([ids[:-1, 0], index.search(whole, 1)[1][:, 0]], [whole.index] * 2)
    parts = index.explain(queries[-2:-1], 7).set_index("column")
    assert_allclose(
        parts["contribution"][[*terms]], [own[-2, 7] for own in terms.values()], 1e-5, 1e-5
    )
    assert tuple(parts.loc["district", ["query", "candidate"]]) == ("east", "docks")


def test_the_earlier_rows_keep_their_fills_and_their_identity(case):
    index, rows, first, _ = case
    gappy = first[100:130]
    assert_allclose(np.diag(index.distance(gappy).to_numpy()[:, 100:]), 0, atol=1e-6)
    if index.estimator != "masked":
        assert not index.rows(filled=True)["district"][8:-3].isin(["centre", "docks"]).any()
    assert_array_equal(index.rows().isna().to_numpy(), rows.isna())


@pytest.mark.parametrize("n_writes", [1, 300])
def test_the_model_takes_a_new_level_for_a_gap(learned, n_writes):
    """Also once it has learned from many such rows."""
    index = Index(with_gaps(make_homes(400)), learned, metric="mixed")
    index.add(make_homes(n_writes, 5).assign(district="docks"))
    query = {"area": 90.0, "price": 2e5}
    expected, found = index.fill(query), index.fill(query | {"district": "docks"})
    assert expected["district"] != found["district"] == "docks"
    assert found["rooms"] == pytest.approx(expected["rooms"], 1e-2)
    assert abs(found["commute"] - expected["commute"]) < pd.Timedelta(minutes=1)
    index.refit()
    assert index.rows()["district"].tolist()[-1] == "docks"


def test_two_gappy_rows_that_differ_in_a_new_level_are_not_one(homes):
    index = Index(homes, metric="mixed")
    records = [{"area": 80.0, "district": name} for name in ("docks", "centre")]
    for record in records:
        index.add(record)
    squares = index.distance(records)[:, -2:] ** 2
    assert_array_equal(np.diag(squares), 0)
    assert squares[0, 1] == pytest.approx(squares[1, 0], 0.05)
    assert squares[0, 1] > 2
