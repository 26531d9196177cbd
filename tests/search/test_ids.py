"""The forms that ids come in, and how they label results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from simcalib import Index

ROWS = np.array([[1.0, 0], [1, 1], [0, 1]])
WORDS = ["b", "é\0", ""]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (range(9, 0, -3), [9, 6, 3]),
        (np.array([7, 0, 2**63 - 1], np.uint64), [7, 0, 2**63 - 1]),
        (pd.Series([5, 1, 3], [2, 1, 0], "Int64"), [5, 1, 3]),
        (pd.Categorical([5, 1, 3]), [5, 1, 3]),
        (dict.fromkeys(WORDS), WORDS),
        (pd.Index(WORDS), WORDS),
        (pd.Series(WORDS, dtype="category"), WORDS),
        (np.array(["07", "7", "7 "]), ["07", "7", "7 "]),
    ],
)
def test_ids_come_back_as_they_were_given(given, wanted, tmp_path):
    built = Index(ROWS, ids=given)
    built.save(tmp_path / "index")
    for index in built, Index.load(tmp_path / "index", mmap=True):
        assert index.ids.tolist() == index.search([1, 0], 3)[1].tolist() == wanted
        assert all(each in index for each in wanted)
        assert not any(each in index for each in (-1, 4, 2.5, "x", None, True, wanted))
        assert_array_equal(index.vectors(wanted[::-2]), ROWS[::-2])


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ([4, 9, 4], ValueError, "holds 4 more than once"),
        (["a", "b", "a"], ValueError, "holds 'a' more than once"),
        ([1, 2], ValueError, "one id for each of 3 rows"),
        ([1, -1, 2], ValueError, "holds -1"),
        ([1, 2, 2**63], ValueError, "pass such ids as strings"),
        (np.array([1.0, 2, 3]), TypeError, r"float64.*astype\(int\)"),
        (pd.Series([1, None, 3], dtype="Int64"), TypeError, "missing"),
        (pd.Series(["a", None, "c"]), TypeError, "at position 1"),
        (["a", 2, "c"], TypeError, "holds 2, at position 1"),
        ({"a", "b", "c"}, TypeError, "no order"),
    ],
)
def test_unfit_ids_are_refused(given, error, message):
    with pytest.raises(error, match=message):
        Index(ROWS, ids=given)


def test_strings_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr("zlib.crc32", len)
    index = Index(ROWS, ids=["a", "b", "cc"])
    index.add([0, 2], "d")
    index.update("a", [0, 3])
    index.remove("b")
    assert [each in index for each in ("a", "b", "cc", "d", "e")] == [1, 0, 1, 1, 0]
    assert_array_equal(index.vectors(["a", "d"]), [[0, 1], [0, 1]])


def test_a_frame_has_row_numbers_unless_its_labels_are_passed():
    frame = pd.DataFrame(ROWS, [30, 20, 10])
    assert Index(frame).search([0, 1], 1)[1] == 2
    assert Index(frame, ids=frame.index).search([0, 1], 1)[1] == 10


@pytest.mark.parametrize("n", [5, 90])
@pytest.mark.parametrize("has_ids", [False, True])
def test_labels_follow_their_rows(n, has_ids, rng, tmp_path):
    """So few rows are compacted by each write, and so many by none."""
    labels = [f"row {i}" for i in range(n)]
    frame = pd.DataFrame(rng.random((n, 2)), labels)
    index = Index(frame, ids=frame.index if has_ids else None)
    ids = index.ids
    index.remove(ids[1])
    index.update(ids[2], [1, 0])
    index.add(pd.DataFrame([[0, 1]], ["new"]), "new" if has_ids else None)
    index.save(tmp_path / "index")
    for each in index, Index.load(tmp_path / "index"):
        found = each.similarity(pd.Series([1.0, 0]))
        assert list(found.index) == [labels[0], *labels[2:], "new"]
        assert (found["row 2"], found["new"]) == (1, 0)


def test_a_removed_number_is_never_used_again(tmp_path):
    index = Index(ROWS)
    index.remove([0, 1, 2])
    index.save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    index.add(ROWS[:2])
    assert index.ids.tolist() == [3, 4]
