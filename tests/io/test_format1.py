"""Files that the release 80ce5ec saved open whole, with the answers that it gave."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from simcalib import Index

from ..data.format1 import write

FOLDER = Path(write.__file__).parent


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", write.INDEXES)
def test_an_index_gives_its_released_answers(name, mmap):
    with np.load(FOLDER / "answers.npz") as answers:
        queries, released, truth, description = (
            answers[f"{name}.{part}"] for part in ("queries", "similarity", "truth", "description")
        )
    index = Index.load(FOLDER / f"{name}.simcalib", mmap)
    weights = dict(index.weights)
    if weights:  # these two were implied
        assert (weights.pop("degrees_of_freedom"), weights.pop("variance_weight")) == (np.inf, 0)
    found = repr((index, index.solver, weights))
    assert re.sub(", metric='cosine'.*>", ">", found) == description  # repr says more now
    found = index.similarity(queries)
    assert found.dtype == released.dtype
    if index.estimator in ("masked", "projection"):
        assert_allclose(found, released, atol=1e-5 if found.dtype == np.float32 else 1e-9)
    else:
        assert np.sum((found - truth) ** 2) <= 1.0001 * np.sum((released - truth) ** 2)

    index.add(np.nan_to_num(queries[:1]))
    assert index.search(np.nan_to_num(queries[0]), 1)[1] == released.shape[1]


@pytest.mark.parametrize("name", write.INDEXES)
def test_an_index_takes_every_write(name, tmp_path):
    index = Index.load(FOLDER / f"{name}.simcalib", mmap=True)
    n, d = index.shape
    row = np.arange(d) - 2.5
    index.remove(0)
    index.update(3, row)
    index.refit()
    index.save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    assert (index.ids.tolist(), index.search(row, 1)[1]) == (list(range(1, n)), 3)


@pytest.mark.parametrize("name", write.LABELS)
def test_labels_come_back(name):
    query = pd.Series({5: 2, "u": 1})
    found = Index.load(FOLDER / f"labels-{name}.simcalib").similarity(query)
    saved = write.LABELS[name].as_unit("us") if name == "dates" else write.LABELS[name]
    pd.testing.assert_index_equal(found.index, saved)
    assert_allclose(found, [1, 0.5**0.5, 0.8**0.5])
