"""The C core for aarch64, cross-compiled and run under QEMU."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simcalib._stores.quantized import with_copy

from .. import oracles
from .screening import (
    BOUNDS,
    HEAD_BOUNDS,
    ROWS,
    hard_searches,
    head_searches,
    headed,
    searches_of_every_remainder,
)

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
CSRC = Path(__file__).parents[2] / "csrc"

pytestmark = pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)), reason="run `make test-arm`"
)


@pytest.fixture(scope="module", params=["armv8-a", "armv8.2-a+dotprod"])
def programs(request, tmp_path_factory):
    """The folder of this folder's C programs, built."""
    folder = tmp_path_factory.mktemp("arm")
    flags = ["-O2", "-static", "-fno-math-errno", "-ffp-contract=fast", f"-march={request.param}"]
    command = [COMPILER, *flags, "-I", CSRC]
    subprocess.run([*command, "-c", *CSRC.rglob("*.c")], cwd=folder, check=True)
    for source in Path(__file__).parent.glob("*.c"):
        link = [source, *folder.glob("*.o"), "-o", folder / source.stem, "-lm"]
        subprocess.run([*command, *link], check=True)
    return folder


def test_the_core_agrees_with_plain_loops(programs):
    done = subprocess.run([EMULATOR, "-cpu", "max", programs / "check_core"], capture_output=True)
    assert done.returncode == 0, done.stdout
    assert int(done.stdout) > 10_000


def as_bytes(search, n_axes):
    panels, vectors, source, k = search
    hidden = np.empty(0) if panels.hidden is None else panels.hidden
    sizes = panels.dtype.itemsize, source, len(vectors), k, panels.data.nbytes, hidden.nbytes
    frame = with_copy(panels).frame
    direction = oracles.unit(frame[:, :-1])
    parts = [np.array([*panels.shape, *sizes, n_axes]), panels.data, frame, direction, vectors]
    parts += [hidden, headed(panels, n_axes).head.axes] if n_axes else [hidden]
    return b"".join(part.tobytes() for part in parts)


@pytest.mark.parametrize("bound", BOUNDS)
def test_the_screen_gives_the_hits_of_the_full_sweep(programs, bound, dtype):
    searches = [search for kind in ROWS for search in hard_searches(kind, bound, dtype)]
    searches += searches_of_every_remainder(bound, dtype)
    cases = [(search, 0) for search in searches]
    if bound in HEAD_BOUNDS:
        cases += [case for kind in ROWS for case in head_searches(kind, bound, dtype)]
    searches, given = [search for search, _ in cases], b"".join(as_bytes(*case) for case in cases)
    output = subprocess.check_output(
        [EMULATOR, "-cpu", "max", programs / "run_screen"], input=given
    )
    hits = np.frombuffer(output, [("score", "f8"), ("id", "i8")])
    sizes = [2 * len(search.vectors) * search.k for search in searches]
    assert len(hits) == sum(sizes)
    for both in np.split(hits, np.cumsum(sizes)[:-1]):
        assert_array_equal(*np.split(both, 2))
