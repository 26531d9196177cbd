"""`save`, `load` and pickling."""

import errno
import json
import os
import pickle
import signal
import stat
import struct
import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index
from simcalib._estimators import ESTIMATORS
from simcalib._io import container
from simcalib._stores import STORES

from .. import oracles
from ..problems import INDEX_KINDS, hide, index_of_kind, regime
from ..processes import run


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
        pd.MultiIndex.from_tuples([("a",), ("b",), (np.nan,)], names=[("x", 1)]),
        pd.Index([("a", 1), ("b", 2), ("c", 3)], tupleize_cols=False),
        pd.Index([("a",), ("b",), ("c",)], tupleize_cols=False, name="one"),
        pd.Index([("a", 1), "b", ()], tupleize_cols=False),
        pd.Index(["a", np.nan, "c"]),
        pd.Index([None, np.nan, -np.inf], dtype=object),
        pd.Index([1, 2.5, True], dtype=object),
        pd.Index([1, 2, 10**30], name=np.inf),
    ],
)
def test_labels_come_back(labels, path):
    frame = pd.DataFrame([[1, 2], [3, 1], [0, 1]], labels, ["u", 5])
    Index(frame).save(path)
    found = Index.load(path).similarity(frame[[5, "u"]])
    pd.testing.assert_frame_equal(found, Index(frame).similarity(frame))
    data = path.read_bytes()
    json.loads(data[24 : 24 + int.from_bytes(data[16:24], "little")], parse_constant=pytest.fail)


def test_a_labelled_index_serves_without_pandas(path):
    Index(pd.DataFrame([[1, 2], [3, 1]], ["a", "b"], ["u", "v"])).save(path)
    printed = run(f"""
        import sys
        sys.modules["pandas"] = None
        import simcalib
        index = simcalib.Index.load({str(path)!r})
        index.add([0, 1])
        index.save({str(path)!r})
        print(index.search([3, 1], 1)[1], index.similarity([0, 2]).round(1))
        try:
            index.matrix([1, 1])
        except ImportError as error:
            print(error)
    """)
    assert printed.startswith("[1] [0.9 0.3 1. ]\nthis feature needs pandas")
    assert list(Index.load(path).similarity(pd.Series({"u": 1, "v": 0})).index) == ["a", "b", 2]


def test_a_label_that_cannot_be_saved_is_refused(path):
    with pytest.raises(TypeError, match="cannot be saved"):
        Index(pd.DataFrame([[1]], [frozenset()])).save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("estimator", ["projection", "local"])
def test_a_file_of_format_1_still_opens(estimator):
    candidates = np.cos(np.arange(200.0).reshape(40, 5) ** 2)
    queries = np.array([[1, np.nan, -2, 0.5, np.nan]])
    index = Index.load(Path(__file__).parents[1] / "data" / f"{estimator}-v1.simcalib")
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


@pytest.mark.parametrize("mode", [0o600, 0o666, 0o400])
def test_saving_keeps_the_mode_and_syncs_the_folder_last(mode, path, monkeypatch):
    path.touch()
    path.chmod(mode)
    synced = []
    monkeypatch.setattr("os.fsync", lambda fd: synced.append((os.fstat(fd), path.stat().st_size)))
    Index(np.eye(2)).save(path)
    (file, size_before), (folder, size_after) = synced
    assert stat.S_IMODE(file.st_mode) == stat.S_IMODE(path.stat().st_mode) == mode
    assert os.path.samestat(folder, path.parent.stat())
    assert size_before == 0 < size_after


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("no/index", FileNotFoundError),
        ("file/index", NotADirectoryError),
        ("folder", IsADirectoryError),
    ],
)
def test_a_failure_to_save_names_the_users_path(name, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    Path("folder").mkdir()
    with pytest.raises(error, match=f": '{name}'$"):
        Index(np.eye(2)).save(name)
    assert sorted(os.listdir()) == ["file", "folder"]


@pytest.mark.parametrize("damage", [np.nan, np.inf])
@pytest.mark.parametrize("feature", [0, 1])
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "cg", "max_iter": 10**6},
        {"solver": "taylor", "max_iter": 10**6},
        {},
        {"estimator": "gaussian"},
        {"estimator": "local"},
    ],
    ids=str,
)
def test_a_mapped_candidate_that_is_not_finite_is_an_error(options, feature, damage, path):
    candidates, _, (query, *_) = regime("wide")
    query[0] = np.nan
    Index(candidates, **options).save(path)
    header, arrays, _ = container.read(path, False, ())
    arrays["candidates"][0, feature, 3] = damage
    container.write(path, header, arrays)
    index = Index.load(path, mmap=True)
    for queries in query, [query, query]:
        with pytest.raises(ValueError, match=r"holds NaN or infinity.*file is damaged"):
            index.search(queries)
    for call in index.similarity, index.matrix, partial(index.matrix, joint=True):
        with pytest.raises(ValueError, match="file is damaged"):
            call(query)
    with pytest.raises(ValueError, match="file is damaged"):
        index.save(path)


def test_the_file_holds_the_given_weights_and_the_number_of_neighbours(path):
    index, _, queries = index_of_kind("local", ridge=0.3, neighbor_weight=1)
    index.save(path)
    Index.load(path).save(path)
    header, arrays, _ = container.read(path, False, ())
    assert (header["given_weights"], header["most_neighbors"]) == (
        {"ridge": 0.3, "neighbor_weight": 1},
        31,
    )
    container.write(path, header | {"most_neighbors": 3}, arrays)
    assert np.abs(Index.load(path).embed(queries) - index.embed(queries)).max() > 1e-6


@pytest.mark.parametrize("part", ["estimator", "store", "metric"])
def test_an_unknown_kind_of_part_is_an_error(part, path):
    Index(np.eye(2)).save(path)
    header, arrays, _ = container.read(path, False, ())
    container.write(path, header | {part: "new"}, arrays)
    with pytest.raises(ValueError, match=f"cannot load .*{part} is 'new'; choose"):
        Index.load(path)


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_loading_repeats_no_decision_of_fitting(kind, path, monkeypatch):
    index, _, queries = index_of_kind(kind)
    index.save(path)
    for name in "fit", "check":
        monkeypatch.setattr(ESTIMATORS[index.estimator], name, None)
    for store in STORES.values():
        monkeypatch.setattr(store, "subset", None)
    for name in "resolve", "eigenbasis_of", "gram_of_store":
        monkeypatch.setattr(f"simcalib._estimators.projection.{name}", None)
    monkeypatch.setattr("simcalib._estimators.scale_free.second_moment", None)
    assert_array_equal(Index.load(path).similarity(queries), index.similarity(queries))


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
        (lambda data: data[:8] + b"\5" + data[9:], "format version 5.*upgrade simcalib"),
        (lambda data: data.replace(b"projection", b"protection"), "header is damaged"),
        (lambda data: data[:-1] + b"\1", "array 'basis' is damaged"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(damage, message, mmap, path):
    Index(regime("tall")[0], "projection").save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"cannot load .*index.simcalib: .*{message}"):
        Index.load(path, mmap)


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_shapes_that_disagree_never_reach_a_kernel(kind, path):
    index_of_kind(kind)[0].save(path)
    header, arrays, _ = container.read(path, False, ())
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


def test_a_gappy_index_whose_parts_disagree_is_refused(path, rng):
    rows = hide(rng.random((50, 9)), 0.3, rng)
    rows[7] = np.nan
    with pytest.warns(UserWarning, match="row 7"):
        Index(rows, metric="euclidean", neighbor_weight=1).save(path)
    header, arrays, _ = container.read(path, False, ())
    broken = [(header | {"most_neighbors": 2.5}, arrays), (header | {"unit": 0}, arrays)]
    broken += [(header, arrays | {name: arrays[name][..., :-1]}) for name in arrays]
    for name in "gram", "pool", "scale", "placing", "mean", "residuals":
        broken.append((header, arrays | {name: arrays[name] * np.nan}))
    for parts in broken:
        container.write(path, *parts)
        with pytest.raises(ValueError, match="cannot load"):
            Index.load(path)


def test_the_file_is_what_the_manual_says(path):
    Index(sp.eye_array(3), "masked").save(path)
    data = path.read_bytes()
    assert data[:12] == b"\x89SIMCAL\n\4\0\0\0"
    text = data[24 : 24 + int.from_bytes(data[16:24], "little")]
    assert zlib.crc32(text) == int.from_bytes(data[12:16], "little")
    assert json.loads(text)["arrays"][-1]["name"] == "candidates.values"
    assert_array_equal(np.frombuffer(data[-24:], "<f8"), 1)
    assert (len(data) - 24) % 128 == 0


@pytest.mark.skipif(not hasattr(os, "getuid") or os.getuid() != 0, reason="only root gives files")
def test_saving_keeps_the_owner_and_the_group(tmp_path):
    Index(np.eye(3)).save(path := tmp_path / "index")
    os.chown(path, 1234, 5678)
    Index(np.eye(4)).save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_saving_refuses_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(OSError, match="a pipe or a device"):
        Index(np.eye(3)).save(path)
    assert path.is_fifo()


def test_verify_finds_damaged_ids_in_a_mapped_file(tmp_path):
    Index(np.eye(3), ids=["first", "second", "third"]).save(path := tmp_path / "index")
    assert Index.load(path, mmap=True, verify=True).ids[1] == "second"
    path.write_bytes(path.read_bytes().replace(b"second", b"sekond"))
    with pytest.raises(ValueError, match="'ids' is damaged"):
        Index.load(path, mmap=True, verify=True)


def set_access_list(path, kind="access"):
    """The owner and the user 1234 may read and write. The group and the others may do nothing."""
    entries = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    rights = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", rights)
    except (OSError, AttributeError):
        pytest.skip("this file system has no access lists")
    return rights


def refuse(*_):
    raise OSError(errno.EINVAL, "as for an id that a user namespace lacks")


def test_saving_keeps_the_access_list_or_else_gives_only_the_owner_access(path, monkeypatch):
    Index(np.eye(3)).save(path)
    rights = set_access_list(path)
    Index(np.eye(3)).save(path)
    assert os.getxattr(path, "system.posix_acl_access") == rights
    monkeypatch.setattr("os.setxattr", refuse)
    Index(np.eye(3)).save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_saving_again_takes_no_access_list_from_the_folder(path):
    Index(np.eye(3)).save(path)
    set_access_list(path.parent, "default")
    Index(np.eye(3)).save(path)
    assert "system.posix_acl_access" not in os.listxattr(path)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize(("before", "after"), [(0o660, 0o600), (0o664, 0o644), (0o604, 0o600)])
def test_a_group_that_cannot_be_kept_gives_no_one_more_access(before, after, path, monkeypatch):
    Index(np.eye(3)).save(path)
    os.chown(path, -1, 4321)
    path.chmod(before)
    monkeypatch.setattr("os.chown", refuse)
    Index(np.eye(4)).save(path)
    assert (len(Index.load(path)), stat.S_IMODE(path.stat().st_mode)) == (4, after)
