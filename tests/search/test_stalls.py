"""What the writer and `load` prepare, and what a request therefore never does."""

import gc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from simcalib import Filter, Index
from simcalib._estimators.learned import Learned
from simcalib._io import container
from simcalib._search import names
from simcalib._search.snapshot import Snapshot

from ..problems import hide, table
from ..records.conftest import make_homes, with_gaps

WRITES = {
    "add": lambda index, rows: index.add(rows[0], "new"),
    "add many": lambda index, rows: index.add(rows[:290], [f"new {i}" for i in range(290)]),
    "update": lambda index, rows: index.update("4", rows[9]),
    "remove": lambda index, rows: index.remove("6"),
    "compact": lambda index, rows: index.remove(index.ids[-100:]),
    "refit": lambda index, rows: index.refit(),
}


def forbid_preparing(monkeypatch):
    for kind in Learned.__subclasses__():
        for name in "update", "kernel", "filler":
            monkeypatch.setattr(kind, name, None)
    monkeypatch.setattr(Filter, "_laid_on", None)
    monkeypatch.setattr(names.Run, "of", None)


@pytest.mark.parametrize("write", [*WRITES, "load"])
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_the_first_request_prepares_nothing(learned, metric, write, rng, tmp_path, monkeypatch):
    rows = table(rng, 300)
    index = Index(rows, learned, metric=metric, ids=map(str, range(300)), partitions=4)
    query, allow = hide(rows[2:3], 0.3, rng)[0], index.prepare_filter(map(str, range(0, 300, 2)))
    if write == "load":
        index.add(rows[0], "new")
        index.save(tmp_path / "index")
        index, allow = Index.load(tmp_path / "index", mmap=True), None
    else:
        WRITES[write](index, rows)
    forbid_preparing(monkeypatch)
    assert index.search(query, 1, allow=allow, probes="all")[1] == ["2"]
    assert "2" not in index.search(query, 5, allow=allow, exclude=["2"])[1]
    assert np.isfinite(index.fill(query)).all()


def test_a_filter_that_is_dropped_costs_the_writer_nothing(rng, monkeypatch):
    index = Index(table(rng), metric="euclidean")
    index.prepare_filter([1, 2])
    gc.collect()
    monkeypatch.setattr(Filter, "_laid_on", None)
    index.remove(1)
    assert len(index) == 259


@pytest.mark.parametrize("share", [0.01, 0.1, 0.7])
def test_a_prepared_filter_on_partitions_follows_every_write(share, rng):
    """A mask takes another route through the partitions, and is the oracle."""
    rows = table(rng, 3001)
    index = Index(rows, "gaussian", metric="euclidean", ids=range(3001), partitions=30)
    members = np.flatnonzero(rng.random(3001) < share)
    allow, queries = index.prepare_filter(members), hide(rows[:8], 0.3, rng)
    for step in range(40):
        ids = rng.choice(members if step % 2 else 3100, 6, replace=False)
        if step % 3:
            index.upsert(ids, rows[rng.integers(3001, size=6)])
        else:
            index.remove([own for own in ids if own in index])
        for probes in 3, "all":
            found = index.search(queries, 9, allow=allow, probes=probes)
            expected = index.search(queries, 9, allow=np.isin(index.ids, members), probes=probes)
            assert_array_equal(found, expected)


def test_a_narrow_filter_on_partitions_is_exact(rng):
    rows = rng.normal(size=(4000, 12))
    index, queries = Index(rows, "gaussian", metric="euclidean", partitions=100), rows[:200]
    allow = index.prepare_filter(range(0, 4000, 20))
    found, exact = (index.search(queries, allow=allow, probes=probes)[1] for probes in (3, "all"))
    assert_array_equal(found, exact)


def test_one_request_reads_no_table(monkeypatch):
    homes = with_gaps(make_homes()).drop(columns=["built", "commute"])
    index = Index(homes, metric="mixed", ids=map(str, range(300)), partitions=4)
    allow, query = index.prepare_filter(map(str, range(200))), {"area": 90, "district": "docks"}
    calls = [
        lambda asked: index.search(asked, exclude=["3", None, "gone"])[1],
        lambda asked: index.search(asked, allow=allow)[1],
        index.embed,
    ]
    expected = [call([query]) for call in calls]
    monkeypatch.setattr(Snapshot, "read_queries", None)
    for call, (wanted,) in zip(calls, expected, strict=True):
        assert_array_equal(call(query), wanted)
        assert_array_equal(call(pd.Series(query)), wanted)
        assert_array_equal(call(pd.DataFrame([query])), [wanted])
    assert index.fill(query)["district"] == "docks"


def test_an_iterator_of_ids_is_excluded_on_the_slow_path_too(rng):
    rows = table(rng)
    assert 5 not in Index(rows).search(np.int64(rows[5] * 1000), 3, exclude=iter([5]))[1]


@pytest.mark.parametrize("part", ["ids.codes", "ids.slots", "ids.starts"])
@pytest.mark.parametrize("damage", [-(2**62), -1, 2**62])
def test_a_damaged_id_table_finds_no_wrong_row(part, damage, tmp_path):
    Index(np.eye(9), ids=list("abcdefghi")).save(path := tmp_path / "index")
    header, arrays, _ = container.read(path, False, ())
    arrays[part][2:6] = damage
    container.write(path, header, arrays)
    index = Index.load(path, mmap=True)
    found = [(row, own) for row, own in enumerate("abcdefghi") if own in index]
    assert 0 < len(found) < 9
    assert all(index.vectors(own).argmax() == row for row, own in found)
