"""How the library behaves in the process that embeds it."""

import os
import sys
import sysconfig
from pathlib import Path

import pytest

import simcalib
from simcalib._kernels import native

from ..processes import run

ROOT = Path(__file__).parents[2]


def test_import_loads_only_numpy_and_scipy():
    loaded = run("""
        import multiprocessing, sys, numpy, scipy.linalg, scipy.sparse
        before = set(sys.modules)
        from simcalib import *
        print(*{name.split(".")[0] for name in set(sys.modules) - before})
    """)
    others = set(loaded.split()) - sys.stdlib_module_names - {"simcalib", "numpy", "scipy"}
    assert {name for name in others if "cython" not in name} == set()


def test_every_extension_leaves_the_gil_off():
    """On a Python with a GIL, the declaration that the build makes for all of them stands in."""
    folder = Path(simcalib.__file__).parent
    names = [
        ".".join(path.relative_to(folder.parent).with_suffix("").parts)
        for path in folder.rglob("*.pyi")
    ]
    assert len(names) > 25
    printed = run(
        f"""
        import importlib, sys
        for name in {names}:
            importlib.import_module(name)
        loaded = [m.__file__ for name, m in sys.modules.items() if name.startswith("simcalib")]
        print(sum(not file.endswith(".py") for file in loaded))
        print(getattr(sys, "_is_gil_enabled", lambda: None)())
        """,
        PYTHON_GIL="",
    ).split()
    sources = list((ROOT / "src").rglob("*.pyx"))
    assert int(printed[0]) == len(sources)
    assert printed[1] == "False" or not sysconfig.get_config_var("Py_GIL_DISABLED")
    assert '"freethreading_compatible": True' in (ROOT / "setup.py").read_text()
    assert not any("freethreading" in source.read_text() for source in sources)


def test_a_scipy_with_wide_lapack_integers_is_refused():
    assert "cython-blas-abi=lp64" in run("""
        import scipy
        scipy.show_config("dicts")["Build Dependencies"]["blas"]["cython blas ilp64"] = True
        try:
            import simcalib
        except ImportError as error:
            print(error)
    """)


def test_the_fastest_instruction_set_is_chosen_and_shown(capsys):
    simcalib.show_config()
    shown = capsys.readouterr().out
    assert f"instruction set: {native.runnable_instruction_sets()[-1]}" in shown
    assert "BLAS:" in shown
    assert "threads:" in shown


def test_omp_num_threads_is_honoured():
    assert "threads:         1 " in run(
        "import simcalib; simcalib.show_config()", OMP_NUM_THREADS="1"
    )


@pytest.mark.parametrize(("quota", "threads"), [("", None), ("max 100000", None), ("9 100", 1)])
def test_a_containers_quota_limits_the_threads(quota, threads):
    printed = run(f"""
        import builtins, io, os, simcalib
        from simcalib._kernels.parallel import available_threads
        from simcalib._runtime.threads import default_threads
        import joblib
        real_open, real_exists = open, os.path.exists
        is_quota = lambda path: path == "/sys/fs/cgroup/cpu.max"
        os.path.exists = lambda path: is_quota(path) or "cgroup" not in path and real_exists(path)
        builtins.open = lambda p, *a: io.StringIO({quota!r}) if is_quota(p) else real_open(p, *a)
        print(default_threads() == ({threads} or available_threads()))
    """)
    assert printed == "True\n"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs a CPU affinity")
def test_the_threads_follow_the_affinity_both_ways():
    printed = run("""
        import os, joblib
        from simcalib._kernels.parallel import available_threads
        from simcalib._runtime.threads import default_threads
        cores, expected = os.sched_getaffinity(0), min(available_threads(), joblib.cpu_count())
        os.sched_setaffinity(0, {min(cores)})
        narrowed = default_threads()
        os.sched_setaffinity(0, cores)
        print(narrowed, default_threads() == expected)
    """)
    assert printed == "1 True\n"


@pytest.mark.parametrize("extra", ["numba", "sklearn"])
def test_a_missing_extra_is_named(extra):
    assert f"pip install 'simcalib[{extra}]'" in run(f"""
        import sys
        sys.modules["{extra}"] = None
        try:
            import simcalib.{extra}
        except ImportError as error:
            print(error)
    """)
