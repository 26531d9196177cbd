"""`save`, `load` and pickling."""

import errno
import json
import pickle
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index
from simcalib._storage import container

from . import oracles
from .problems import INDEX_KINDS, index_of_kind, regime


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.simcalib"


@pytest.mark.parametrize("kind", INDEX_KINDS)
@pytest.mark.parametrize("how", ["read", "mmap", "pickle"])
def test_an_index_comes_back_whole(kind, how, path):
    index, candidates, queries = index_of_kind(kind)
    index.save(path)
    loaded = (
        pickle.loads(pickle.dumps(index)) if how == "pickle" else Index.load(path, how == "mmap")
    )
    assert (repr(loaded), loaded.solver, loaded.weights) == (
        repr(index),
        index.solver,
        index.weights,
    )
    assert_array_equal(loaded.similarity(queries), index.similarity(queries), strict=True)
    for each in index, loaded:
        each.add(candidates[:3])
    loaded.save(path)
    assert_array_equal(Index.load(path).similarity(queries), index.similarity(queries))


@pytest.mark.parametrize(
    "labels",
    [
        pd.RangeIndex(5, 11, 2, name="id"),
        pd.Index([7, 1, 3]),
        pd.Index(["a", "b", "é"], name="word"),
        pd.date_range("2020", periods=3, freq="h")._with_freq(None),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["x", None]),
    ],
)
def test_labels_come_back(labels, path):
    frame = pd.DataFrame([[1, 2], [3, 1], [0, 1]], labels, ["u", 5])
    Index(frame).save(path)
    found = Index.load(path).similarity(frame[[5, "u"]])
    pd.testing.assert_frame_equal(found, Index(frame).similarity(frame))


def test_a_label_that_cannot_be_saved_is_refused(path):
    with pytest.raises(TypeError, match="cannot be saved"):
        Index(pd.DataFrame([[1]], [frozenset()])).save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("estimator", ["projection", "local"])
def test_a_file_of_format_1_still_opens(estimator):
    candidates = np.cos(np.arange(200.0).reshape(40, 5) ** 2)
    queries = np.array([[1, np.nan, -2, 0.5, np.nan]])
    index = Index.load(Path(__file__).parent / "data" / f"{estimator}-v1.simcalib")
    expected = oracles.projection(queries, candidates)
    if estimator == "local":
        expected = oracles.learned(queries, candidates, 0.1, 1, 0.5) @ oracles.unit(candidates).T
    assert_allclose(index.similarity(queries), expected, atol=1e-10)


def test_a_full_disk_leaves_the_previous_index(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Index(np.eye(2)).save(path)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        Index(np.eye(3)).save(path)
    assert Index.load(path).shape == (2, 2)
    assert list(path.parent.iterdir()) == [path]


def test_a_kill_in_mid_write_leaves_the_previous_index(path):
    Index(np.eye(2)).save(path)
    code = (
        "import resource, signal, sys, numpy, simcalib; index = simcalib.Index(numpy.eye(99));"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)); index.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGXFSZ
    assert Index.load(path).shape == (2, 2)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a saved simcalib index"),
        (lambda data: pickle.dumps(np.eye(9)), "not a saved simcalib index"),
        (lambda data: data[:10], "truncated"),
        (lambda data: data[:100], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:8] + b"\2" + data[9:], "format version 2.*upgrade simcalib"),
        (lambda data: data.replace(b"projection", b"protection"), "header is damaged"),
        (lambda data: data[:-1] + b"\1", "array 'basis' is damaged"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(damage, message, mmap, path):
    Index(regime("tall")[0]).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"cannot load .*index.simcalib: .*{message}"):
        Index.load(path, mmap)


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_shapes_that_disagree_never_reach_a_kernel(kind, path):
    index_of_kind(kind)[0].save(path)
    header, arrays = container.read(path, False, ())
    n, d = header["shape"]
    more_rows = [] if "sparse" in kind else [[n + 999, d]]  # sparse rows may be empty
    for shape in *more_rows, [n, d - 30], [1, d], [n, "d"]:
        container.write(path, header | {"shape": shape}, arrays)
        with pytest.raises(ValueError, match="cannot load"):
            Index.load(path)
    for name in arrays:
        container.write(path, header, arrays | {name: arrays[name][:-1]})
        with pytest.raises(ValueError, match="cannot load"):
            Index.load(path)


def test_the_file_is_what_the_manual_says(path):
    Index(sp.eye_array(3), "masked").save(path)
    data = path.read_bytes()
    assert data[:12] == b"\x89SIMCAL\n\1\0\0\0"
    text = data[24 : 24 + int.from_bytes(data[16:24], "little")]
    assert zlib.crc32(text) == int.from_bytes(data[12:16], "little")
    assert json.loads(text)["arrays"][-1]["name"] == "candidates.values"
    assert_array_equal(np.frombuffer(data[-24:], "<f8"), 1)
    assert (len(data) - 24) % 128 == 0
