"""The labels of rows, as rows are added."""

import numpy as np
import pandas as pd
import pytest

from simcalib import Index


def labels_of(index):
    return list(index.similarity(pd.Series([1.0, 2])).index)


def test_added_frames_are_matched_and_labelled():
    index = Index(pd.DataFrame({"a": [1], "b": [0]}, ["p"]))
    index.add(pd.DataFrame({"b": [4], "a": [3]}, ["q"]))
    index.add([0, 1])
    found = index.similarity(pd.Series({"a": 1, "b": 0}))
    assert found.round(9).to_dict() == {"p": 1, "q": 0.6, 2: 0}


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ([1, 2], [3, 4, 5, 6]),
        ([0, 1], [2, 3, 4, 5]),
        ([5, 0], [2, 3, 4, 6]),
        ([3.0, 0.5], [2, 4, 5, 6]),
        (["a", 2], [3, 4, 5, 6]),
        (pd.RangeIndex(2, 4), [4, 5, 6, 7]),
        (pd.to_datetime([2, 3]), [2, 3, 4, 5]),
        (pd.MultiIndex.from_tuples([(2, 3), (3, 2)]), [2, 3, 4, 5]),
    ],
)
def test_a_row_without_a_label_gets_one_not_in_use_and_keeps_it(given, added, tmp_path):
    index = Index(pd.DataFrame(np.eye(2), given))
    assert list(index.matrix(np.ones((4, 2))).index) == [*given, *added]
    index.add(pd.Series([1, 1]))
    assert labels_of(index) == [*given, added[0]]
    index.save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    index.add(np.ones((3, 2)))
    index.add(pd.DataFrame([[1, 2]], ["last"]))
    assert labels_of(index) == [*given, *added, "last"]
