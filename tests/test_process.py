"""How the library behaves in the process that embeds it."""

import os
import subprocess
import sys
import textwrap

import pytest

import simcalib
from simcalib._kernels import native
from simcalib._threads import MAX_THREADS, quota_cores


def run(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=120)


def test_import_loads_only_numpy_and_scipy():
    loaded = run("""
        import sys, numpy, scipy.linalg, scipy.sparse
        before = set(sys.modules)
        import simcalib
        print(*{name.split(".")[0] for name in set(sys.modules) - before})
    """)
    others = set(loaded.split()) - sys.stdlib_module_names - {"simcalib", "numpy", "scipy"}
    assert {name for name in others if "cython" not in name} == set()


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


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, MAX_THREADS),
        ({"cpu.max": "max 100000\n"}, MAX_THREADS),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, MAX_THREADS),
        ({"cpu/cpu.cfs_quota_us": "20000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_a_containers_quota_limits_the_threads(files, cores, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert quota_cores(str(tmp_path)) == cores


LONG_CALLS = {
    "search": "index = simcalib.Index(rng.random((50_000, 64))); q = gappy(100_000, 64); "
    "call = lambda: index.search(q)",
    "cg": "S = np.diag(np.logspace(0, -12, 1500)); c = simcalib.Calibrator(S, 'cg', 1e-14, 10**5); "
    "call = lambda: c.calibrate(np.tile(S.diagonal() ** 0.5 / 30, (99, 1)))",
    "eigendecomposition": "A = np.cos(np.outer(*[np.arange(3000.0)] * 2)); "
    "call = lambda: simcalib.nearest_correlation(A)",
    "complete": "X = gappy(900, 20); call = lambda: simcalib.complete(X, max_iter=10**4)",
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_ends_a_call_that_would_take_minutes(name):
    printed = run(f"""
        import os, signal, threading, numpy as np, simcalib
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        gappy = lambda *shape: np.where(rng.random(shape) < 0.5, np.nan, rng.random(shape))
        {LONG_CALLS[name]}
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            call()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        os._exit(0)
    """)
    assert printed == "interrupted\n"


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


def test_a_child_forked_after_a_parallel_search_does_not_hang():
    exit_code = run("""
        import os, signal, numpy as np, simcalib
        rng = np.random.default_rng(0)
        index = simcalib.Index(rng.random((5000, 64)), n_threads=2)
        queries = np.where(rng.random((64, 64)) < 0.5, np.nan, rng.random((64, 64)))
        ids = index.search(queries)[1]
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if np.array_equal(index.search(queries)[1], ids) else 1)
        print(os.wait()[1])
    """)
    assert exit_code.strip() == "0"
