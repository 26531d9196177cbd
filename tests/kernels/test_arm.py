"""The searches of test_screen.py in the NEON version, cross-compiled and run under QEMU."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simcalib._stores.narrow import with_copy

from .. import oracles
from .screening import BOUNDS, ROWS, hard_searches, searches_of_every_remainder

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
CSRC = Path(__file__).parents[2] / "csrc"

pytestmark = pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)), reason="run `make test-arm`"
)


@pytest.fixture(scope="module", params=["armv8-a", "armv8.2-a+dotprod"])
def program(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("arm") / "run_screen"
    sources = [Path(__file__).with_name("run_screen.c"), *CSRC.rglob("*.c")]
    flags = ["-O2", "-static", "-fno-math-errno", "-ffp-contract=fast", f"-march={request.param}"]
    subprocess.run([COMPILER, *flags, "-I", CSRC, *sources, "-o", path, "-lm"], check=True)
    return path


def as_bytes(search):
    panels, vectors, source, k = search
    hidden = np.empty(0) if panels.hidden is None else panels.hidden
    sizes = panels.dtype.itemsize, source, len(vectors), k, panels.data.nbytes, hidden.nbytes
    frame = with_copy(panels).frame
    direction = oracles.unit(frame[:, :-1])
    parts = np.array([*panels.shape, *sizes]), panels.data, frame, direction, vectors, hidden
    return b"".join(part.tobytes() for part in parts)


@pytest.mark.parametrize("bound", BOUNDS)
def test_the_screen_gives_the_hits_of_the_full_sweep(program, bound, dtype):
    searches = [search for kind in ROWS for search in hard_searches(kind, bound, dtype)]
    searches += searches_of_every_remainder(bound, dtype)
    given = b"".join(map(as_bytes, searches))
    output = subprocess.check_output([EMULATOR, "-cpu", "max", program], input=given)
    hits = np.frombuffer(output, [("score", "f8"), ("id", "i8")])
    sizes = [2 * len(search.vectors) * search.k for search in searches]
    assert len(hits) == sum(sizes)
    for both in np.split(hits, np.cumsum(sizes)[:-1]):
        assert_array_equal(*np.split(both, 2))
