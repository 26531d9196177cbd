"""Files that the release 2ad64ab saved open whole, with the answers that it gave."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index

from ..data.format3 import write, write_tables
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


def test_its_default_probes_grow_in_proportion_to_k():
    assert Index.load(FOLDER / "partitions.simcalib")._snapshot.store.partitions.growth == 1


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


def test_rows_that_the_release_could_not_give_back(tmp_path):
    """It kept an interval only as text, and no more of a decimal or a date than a float does."""
    index, table = Index.load(FOLDER / "table-types.simcalib"), write_tables.TYPES
    for _ in range(2):
        rows = index.rows()
        for name in "x", "cents", "zoned", "sparse", "day", "count":
            assert rows[name].dropna().tolist() == table[name].dropna().tolist(), name
        assert rows["interval"].tolist() == list(map(str, table["interval"]))
        assert rows["until"][1:].tolist() == table["until"][1:].tolist()
        assert str(rows["until"][0]).startswith("9999-12-31 23:59:5")
        assert_array_equal(index.search(table, 1)[1][:, 0], np.arange(12))
        index.refit()
        index.save(tmp_path / "index")
        index = Index.load(tmp_path / "index")


@pytest.mark.parametrize("name", ["row-numbers", "row-numbers-mixed", "separator"])
def test_a_saved_column_stays_a_feature_whatever_its_name(name):
    index, table = Index.load(FOLDER / f"table-{name}.simcalib"), write_tables.TABLES[name][0]
    index.add(table[:1] + 100)
    index.refit()
    assert index.columns == tuple(table)
    assert_array_equal(index.search(table, 1)[1][:, 0], np.arange(12))
    pd.testing.assert_frame_equal(index.rows(range(12)), table, check_dtype=False)


def test_the_limit_on_all_the_levels_spares_an_index_that_was_past_it(monkeypatch):
    table = pd.DataFrame({name: list("xy") * 4 for name in "abcd"})
    index = Index(table, metric="mixed")
    monkeypatch.setattr("simcalib._metrics.mixed.MOST_LEVELS", 3)
    index.add({"a": "z"})
    assert index.rows([8])["a"].item() == "z"
    with pytest.raises(ValueError, match="and all the columns 8"):
        Index(table, metric="mixed")


def test_an_index_whose_covariance_only_its_ridge_made_regular_learns_from_more_rows():
    index, table = Index.load(FOLDER / "table-types.simcalib"), write_tables.TYPES
    index.add(table[1:4].assign(x=None))
    assert_allclose(index.rows([12, 13, 14], filled=True)["x"], table["x"][1:4], atol=0.1)
