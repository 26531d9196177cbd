"""The forms of `allow` and `exclude`, and the limits of `within` and `pairs`."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from simcalib import EmptyQueryWarning, Index
from simcalib._search import matches

IDS = list("abcdef")
QUERY = [0.0, 0]


@pytest.fixture
def index():
    """Its rows lie 1 to 6 from the query."""
    return Index(np.c_[np.arange(1, 7), np.zeros(6)], "masked", metric="euclidean", ids=IDS)


@pytest.mark.parametrize(
    "allow",
    [
        ["e", "b", "e"],
        {"b", "e"},
        pd.Index(["b", "e"]),
        [False, True, False, False, True, False],
        pd.Series([0, 1, 0, 0, 1, 0], IDS, "boolean"),
        pd.Series(IDS).isin(["b", "e"]),
    ],
)
def test_the_forms_of_allow(index, allow):
    for each in allow, pickle.loads(pickle.dumps(index.prepare_filter(allow))):
        distances, ids = index.search(QUERY, 3, allow=each)
        assert (distances.tolist(), ids.tolist()) == ([2, 5, np.inf], ["b", "e", None])


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"allow": np.ones(5, bool)}, r"shape \(5,\), but the index has 6 rows"),
        ({"allow": ["a", "z"]}, "allow holds 'z'"),
        ({"allow": [["a"], ["b"]]}, "one set of ids for all the queries"),
        ({"allow": pd.Series(True, IDS[::-1])}, "not in their order"),
        ({"allow": pd.Series(True, ["gone", *IDS[:-1]])}, "not in their order"),
        ({"allow": pd.Series([None, 1, 0, 0, 1, 0], IDS, "boolean")}, "mask with missing entries"),
        ({"exclude": ["a", "b"]}, "a list for each"),
        ({"exclude": [["a"]]}, "one for each of 2"),
        ({"exclude": [[0], [1]]}, "the ids of this index are strings"),
    ],
)
def test_an_unfit_filter_is_refused(index, filters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        index.search([QUERY, QUERY], 1, **filters)


def test_a_mask_over_row_numbers_is_not_misread():
    frame = pd.DataFrame(np.eye(6), IDS)
    index, mask = Index(frame), frame[1] > 0
    assert index.search(np.ones(6), 1, allow=mask)[1] == 1
    with pytest.raises(ValueError, match="not in their order"):
        index.search(np.ones(6), 1, allow=mask[::-1])
    with pytest.raises(ValueError, match=r"astype\(bool\)"):
        index.search(np.ones(6), 1, allow=mask.astype(int))


def test_excluding_earlier_results_turns_the_page(index):
    first = index.search([QUERY, [7, 0]], 4, allow=list("abf"))[1]
    index.remove("a")
    assert index.search([QUERY, [7, 0]], 2, exclude=first)[1].tolist() == [["c", "d"], ["e", "d"]]


def test_a_filter_follows_its_ids(index):
    allow = index.prepare_filter(["b", "e"])
    index.update("e", [0.5, 0])
    index.remove("b")
    index.add([0, 0], "g")
    assert index.search(QUERY, 2, allow=allow)[1].tolist() == ["e", None]
    index.add([9, 0], "b")
    assert index.search(QUERY, 2, allow=allow)[1].tolist() == ["e", "b"]


def test_a_threshold_is_inclusive_and_an_empty_query_has_no_results(index):
    with pytest.warns(EmptyQueryWarning):
        starts, distances, ids = index.within([QUERY, [np.nan, np.nan], [6, 0]], 2)
    assert starts.tolist() == [0, 2, 2, 5]
    assert (distances.tolist(), "".join(ids)) == ([1, 2, 0, 1, 2], "abfed")


def test_max_results_is_exact(index):
    for call in partial(index.pairs, 1), partial(index.within, QUERY, 5):
        assert len(call(max_results=5)[2]) == 5
        with pytest.raises(ValueError, match="max_results=4 results; lower the threshold"):
            call(max_results=4)


def test_a_sweep_that_outgrows_its_room_loses_nothing(monkeypatch, rng):
    index = Index(rng.normal(size=(700, 3)))
    wanted = index.pairs(0.9)
    monkeypatch.setattr(matches, "LEAST_ROOM", 1)
    assert_array_equal(index.pairs(0.9), wanted)


def test_too_many_pairs_are_refused_before_they_are_held():
    index = Index(np.ones((20_000, 2), np.float32))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="raise the threshold, or raise max_results"):
            index.pairs(0.5, max_results=1000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize("progress", [False, True])
def test_progress(index, progress, capsys):
    index.pairs(1, progress=progress)
    index.within(QUERY, 1, progress=progress)
    shown = capsys.readouterr().err
    assert ("pairs" in shown, "within" in shown) == (progress, progress)
