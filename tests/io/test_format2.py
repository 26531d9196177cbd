"""Files that the release 0a228a8 saved open whole, with the answers that it gave."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index

from ..data.format2 import write
from .released import released_answers

FOLDER = Path(write.__file__).parent


def assert_answers_as_released(index, name):
    released = released_answers(FOLDER, name)
    found = write.answers_of(index, released.pop("queries"))
    assert found.keys() == released.keys()
    for part, expected in released.items():
        if expected.dtype.kind == "U":
            assert_array_equal(found[part], expected, err_msg=part)
        elif part.endswith("_std"):  # which is now measured in another way
            assert_array_equal(found[part] > 0, expected > 0, err_msg=part)
            is_finite = (expected > 0) & (expected < np.inf)
            assert 0.4 < np.median(found[part][is_finite] / expected[is_finite]) < 2.5, part
        else:
            tolerance = 1e-4 if index.dtype == np.float32 else 1e-8
            assert_allclose(found[part], expected, tolerance, tolerance, err_msg=part)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", write.INDEXES)
def test_an_index_gives_its_released_answers(name, mmap):
    assert_answers_as_released(Index.load(FOLDER / f"{name}.simcalib", mmap), name)


@pytest.mark.parametrize("name", write.INDEXES)
def test_saving_it_again_loses_nothing(name, tmp_path):
    Index.load(FOLDER / f"{name}.simcalib").save(tmp_path / "index")
    assert_answers_as_released(Index.load(tmp_path / "index"), name)


@pytest.mark.parametrize("name", [name for name in write.INDEXES if "vacant" not in name])
def test_an_index_takes_every_write(name, tmp_path):
    index = Index.load(FOLDER / f"{name}.simcalib", mmap=True)
    first, _, third, *rest = ids = index.ids.tolist()
    row = 3 * np.arange(index.shape[1]) - 7.5
    row[2] = np.nan if "empty" in name else row[2]
    index.remove(first)
    index.update(third, row)
    index.add(np.tile(-row, (9, 1)), [2 * id for id in rest[:9]] if "ids" in repr(index) else None)
    index.refit()
    index.save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    assert (index.ids[:-9].tolist(), index.search(row, 1)[1]) == (ids[1:], third)


def test_labels_come_back():
    index = Index.load(FOLDER / "local-euclidean-frame.simcalib")
    found = index.distance(pd.Series({"c": 1.0, "a": 2.0}))
    assert found.index.tolist() == [f"r{i}" for i in range(80)]
    assert_array_equal(found, index.distance([2, np.nan, 1, np.nan, np.nan, np.nan]))
