"""The struct of simcalib.h: through ctypes, and from the example in C."""

import ctypes
import gc
import re
import shlex
import subprocess
import sys
import sysconfig
from ctypes import c_int, c_ssize_t, c_void_p
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib import Imputer, Index
from simcalib._kernels.reports import STATUS_NAMES

from .memory import least_peak_bytes
from .problems import hide, table

HEADER = Path(simcalib.get_include(), "simcalib.h")


class Vector(ctypes.Structure):
    _fields_ = ("data", c_void_p), ("size", c_ssize_t), ("itemsize", c_ssize_t)


CALL = c_int, c_void_p, Vector, Vector, Vector


class Struct(ctypes.Structure):
    _fields_ = (
        ("version", c_ssize_t),
        ("context", c_void_p),
        *(
            (name, c_ssize_t)
            for name in ("n_features", "embedding_size", "max_k", "workspace_size")
        ),
        ("search", ctypes.CFUNCTYPE(*CALL, c_void_p)),
        ("embed", ctypes.CFUNCTYPE(*CALL)),
        ("fill", ctypes.CFUNCTYPE(*CALL)),
    )


class Kernel:
    """As C sees a capsule. Its workspace is dirty, and exactly as large as was asked for."""

    def __init__(self, given, **options):
        self.capsule = simcalib.capsule(given, **options)
        get = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = get(("PyCapsule_GetPointer", ctypes.pythonapi))(self.capsule, b"simcalib.kernel")
        self.struct = Struct.from_address(address)
        self.workspace = np.full(self.struct.workspace_size, np.nan)

    def bind(self, name, row, out, ids=None, workspace=None):
        """The caller keeps the arrays alive."""
        arrays = row, self.workspace if workspace is None else workspace, out
        vectors = [Vector(own.ctypes.data, own.size, own.itemsize) for own in arrays]
        more = [None if ids is None else ids.ctypes.data] if name == "search" else []
        return partial(getattr(self.struct, name), self.struct.context, *vectors, *more)

    def call(self, *arguments, **options):
        return STATUS_NAMES[self.bind(*arguments, **options)()]

    def fill(self, rows):
        filled = np.empty_like(rows)
        for row, out in zip(rows, filled, strict=True):
            assert self.call("fill", row, out) in ("estimated", "complete", "empty")
        return filled


@pytest.fixture
def rows(rng):
    rows = hide(table(rng, 2500), 0.3, rng)
    rows[0], rows[1] = np.nan, np.arange(10)
    return rows


def test_the_header_has_the_statuses_of_numba():
    listed = re.search(r"typedef enum {(.*?)}", HEADER.read_text(), re.DOTALL)[1]
    assert re.findall(r"^ +SIMCALIB_(\w+)", listed, re.MULTILINE) == [*map(str.upper, STATUS_NAMES)]


@pytest.mark.parametrize(
    "options",
    [{}, {"ignore": [0, 4], "bounds": (0.1, 9.7)}, {"rank": 3}, {"transform": {2: "log"}}],
)
def test_an_imputer_fills_as_in_python(rows, learned, dtype, options):
    rows = rows.astype(dtype)
    imputer = Imputer(rows, learned, **options)
    kernel, expected = Kernel(imputer), imputer.fill(rows[:50])
    del imputer
    gc.collect()
    assert (kernel.struct.version, kernel.struct.n_features, kernel.struct.max_k) == (1, 10, 0)
    rounding = np.finfo(dtype).eps * (1e3 if "rank" in options else 1)
    assert_allclose(kernel.fill(rows[:50]), expected, rounding + 1e-9, rounding)


@pytest.mark.filterwarnings("ignore::simcalib.EmptyQueryWarning")
@pytest.mark.parametrize("is_complete", [False, True])
@pytest.mark.parametrize("partitions", [None, 8])
def test_an_index_answers_as_in_python(rows, rng, learned, metric, is_complete, partitions):
    candidates = table(rng, 2500) if is_complete else rows[1:]
    ids = 3 * np.arange(len(candidates))
    index = Index(candidates, learned, metric=metric, ids=ids, partitions=partitions)
    index.remove(ids[5:20])
    allow = index.prepare_filter(ids[20::2])
    kernel, queries = Kernel(index, max_k=5, allow=allow), rows[:20]
    assert_allclose(kernel.fill(queries), index.fill(queries), 1e-6, 1e-6)
    scores, found, vector = np.empty(5), np.empty(5, int), np.empty(kernel.struct.embedding_size)
    for query in queries[1:]:
        kernel.call("search", query, scores, found)
        assert_array_equal([scores, found], index.search(query, 5, allow=allow))
        kernel.call("embed", query, vector)
        assert_array_equal(vector, index.embed(query))


@pytest.mark.parametrize("make", [Imputer, Index])
@pytest.mark.parametrize("bad", [np.inf, -np.inf])
def test_infinity_is_a_status(rows, make, bad):
    row = rows[2].copy()
    row[3] = bad
    assert Kernel(make(rows[1:300])).call("fill", row, row) == "infinite"
    assert np.isnan(row).all()


def test_misuse_is_a_status_and_writes_nothing(rows):
    index, imputer = Kernel(Index(rows[1:300]), max_k=3), Kernel(Imputer(rows[:300]))
    masked, row = Kernel(Index(rows[1:300], "masked")), rows[2]
    out, ids = np.full(10, 7.0), np.full(10, 7)
    statuses = {
        imputer.call("search", row, out[:1], ids),
        imputer.call("embed", row, out),
        masked.call("embed", row, out),
        masked.call("fill", row, out),
        index.call("search", row, out[:4], ids),
        index.call("search", row, out[:0], ids),
        index.call("search", row, out[:3], None),
        index.call("embed", row, out[:9]),
        imputer.call("fill", row[:9], out),
        imputer.call("fill", row, out[:9]),
        imputer.call("fill", np.ones(10, np.float16), out),
        imputer.call("fill", row, out, workspace=imputer.workspace[1:]),
        imputer.call("fill", row, out, workspace=np.float32(imputer.workspace)),
    }
    assert statuses == {"misused"}
    assert_array_equal([out, ids], 7)


def test_the_calls_allocate_nothing(rows):
    """The kernels take all their memory through Python's allocator."""
    index = Index(rows[1:], "local", metric="euclidean", neighbor_weight=1, partitions=8)
    of_index, of_imputer = Kernel(index), Kernel(Imputer(rows, "local"))
    calls = [
        (of_index, "search", np.empty(100), np.empty(100, int)),
        (of_index, "embed", np.empty(11), None),
        (of_index, "fill", np.empty(10), None),
        (of_imputer, "fill", np.empty(10), None),
    ]
    for kernel, name, out, ids in calls:
        # The short row is refused before any work, so its peak is that of ctypes.
        worked, refused = (kernel.bind(name, row, out, ids) for row in (rows[2], rows[2, :9]))
        assert [STATUS_NAMES[worked()], STATUS_NAMES[refused()]] == ["estimated", "misused"]
        assert least_peak_bytes(worked) == least_peak_bytes(refused)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda rows: Imputer(rows, "lrmc"), 'method "gaussian" or "local"'),
        (lambda rows: Imputer(rows, detection_limit="min"), "no detection_limit"),
        (lambda rows: Imputer(pd.DataFrame(rows).assign(kind="a")), "'kind' is of the kind 'categ"),
        (lambda rows: Index(pd.DataFrame(rows), metric="mixed"), "takes records"),
        (lambda rows: rows, "pass a simcalib.Index or Imputer"),
    ],
)
def test_what_has_no_compiled_form_is_refused(rows, make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        simcalib.capsule(make(rows[1:60]))


def test_an_imputer_takes_no_filter(rows):
    with pytest.raises(ValueError, match="allow and probes are for an index"):
        simcalib.capsule(Imputer(rows[:60]), allow=[1])


def test_the_example_answers_on_two_threads(rows, tmp_path):
    index, imputer = Index(rows[1:], metric="euclidean"), Imputer(rows, "local")
    index.save(tmp_path / "index")
    imputer.save(tmp_path / "imputer", include_rows=True)
    flags = "-L{LIBDIR} -L{LIBPL} -Wl,-rpath,{LIBDIR} -lpython{LDVERSION} {LIBS} {SYSLIBS} "
    flags = (flags + "{LINKFORSHARED} -I{INCLUDEPY}").format_map(sysconfig.get_config_vars())
    source = Path(__file__).parents[1] / "examples" / "11_serve_from_c.c"
    build = ["cc", source, "-o", "serve", "-pthread", "-Wall", "-Werror", f"-I{HEADER.parent}"]
    subprocess.run([*build, *shlex.split(flags)], cwd=tmp_path, check=True)

    queries = rows[1:400]
    text = " ".join(map(str, [*queries.ravel().tolist(), *[np.inf] * 10]))
    command = ["./serve", sys.executable, "index", "imputer"]
    *lines, last = subprocess.check_output(
        command, input=text, cwd=tmp_path, text=True
    ).splitlines()
    ids, filled = np.hsplit(np.loadtxt(lines), [3])
    assert_array_equal(ids, [index.search(query, 3)[1] for query in queries])
    assert_array_equal(filled, [imputer.fill(query) for query in queries])
    assert last == f"status {STATUS_NAMES.index('infinite')}"
