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


def test_a_child_forked_during_a_refit_can_refit():
    printed = run(f"""{PROBLEM}
        import simcalib
        from simcalib._model.columns.moments import Moments
        big, small = (simcalib.Index(own, "masked", metric="euclidean") for own in (rows, rows[:9]))
        entered, forked, of = threading.Event(), threading.Event(), Moments.of

        def slowly(table):
            if not entered.is_set():
                entered.set()
                forked.wait()
            return of(table)

        Moments.of = slowly
        threading.Thread(target=big.refit).start()
        entered.wait()
        print(exit_code_of_child(lambda: small.refit() is None))
        forked.set()
    """)
    assert printed == "0\n"
