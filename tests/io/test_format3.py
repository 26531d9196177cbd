"""Files that the release 2ad64ab saved open whole, with the answers that it gave."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index

from ..data.format3 import write
from .released import released_answers

FOLDER = Path(write.__file__).parent
GAPPY = "gappy_scores", "fills"


def assert_answers_as_released(index, name):
    released = released_answers(FOLDER, name)
    found = write.answers_of(index, released.pop("whole"), released.pop("gappy"))
    assert found.keys() == released.keys()
    for part, expected in released.items():
        if part == "weights":
            saved = eval(str(expected), {"np": np})
            assert saved.items() <= index.weights.items()
        elif expected.dtype.kind == "U":
            assert_array_equal(found[part], expected, err_msg=part)
        elif part in GAPPY:
            changes = np.abs(found[part] - expected) / np.abs(expected).clip(1e-9)
            assert np.median(changes) < 0.01, part
            assert np.quantile(changes, 0.9) < 0.05, part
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


@pytest.mark.parametrize("name", write.INDEXES)
def test_an_index_takes_every_write(name, tmp_path):
    index, released = (
        Index.load(FOLDER / f"{name}.simcalib", mmap=True),
        released_answers(FOLDER, name),
    )
    whole, gappy = released["whole"], released["whole" if "projection" in name else "gappy"]
    if index.metric == "mixed":
        whole, gappy = write.as_records(whole), write.as_records(gappy)
    first, _, third, *_ = ids = index.ids.tolist()
    index.remove(first)
    index.update([third], whole[:1])
    index.add(gappy[1:])
    for step in lambda: None, index.refit:
        step()
        index.save(tmp_path / "index")
        index = Index.load(tmp_path / "index")
        assert (index.ids[:-7].tolist(), index.search(whole[:1], 1)[1]) == (ids[1:], third)
