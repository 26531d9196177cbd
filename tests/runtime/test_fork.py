"""Forked children. Each would hang, so an alarm ends it."""

import pytest

from ..processes import run

PROBLEM = """
        import os, signal, threading, numpy as np
        rng = np.random.default_rng(0)
        rows = rng.random((5000, 64))
        queries = np.where(rng.random((64, 64)) < 0.5, np.nan, rows[:64])

        def exit_code_of_child(works):
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(0 if works() else 1)
            return os.wait()[1]
"""


def test_a_child_forked_after_a_parallel_search_does_not_hang():
    printed = run(f"""{PROBLEM}
        import simcalib
        index = simcalib.Index(rows, n_threads=2)
        ids = index.search(queries)[1]
        print(exit_code_of_child(lambda: np.array_equal(index.search(queries)[1], ids)))
    """)
    assert printed == "0\n"


def test_a_child_forked_during_an_add_can_add():
    printed = run(f"""{PROBLEM}
        import simcalib
        index = simcalib.Index(rows)
        entered, forked = threading.Event(), threading.Event()

        class SlowRows:
            def __array__(self, dtype=None, copy=None):
                entered.set()
                forked.wait()
                return rows[:2]

        adder = threading.Thread(target=index.add, args=[SlowRows()])
        adder.start()
        entered.wait()
        code = exit_code_of_child(lambda: index.add(rows[:7]) or len(index) == 5007)
        forked.set()
        adder.join()
        print(code, len(index))
    """)
    assert printed == "0 5002\n"


def test_a_child_may_import_simcalib_after_its_parent_used_openmp():
    pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    printed = run(
        f"""{PROBLEM}
        import numba
        numba.njit(parallel=True)(lambda items: items.sum())(rows)

        def search():
            import simcalib
            return list(simcalib.Index(rows, n_threads=2).search(queries)[1][:, 0]) == [*range(64)]

        print(exit_code_of_child(search))
        """,
        NUMBA_THREADING_LAYER="omp",
        NUMBA_NUM_THREADS="2",
    )
    assert printed == "0\n"


def test_a_child_of_a_parent_without_openmp_keeps_its_threads():
    threads = "__import__('simcalib')._kernels.parallel.available_threads()"
    expected = run(f"print({threads})").strip()
    assert (
        run(f"""{PROBLEM}
        print(exit_code_of_child(lambda: {threads} == {expected}))
    """)
        == "0\n"
    )
