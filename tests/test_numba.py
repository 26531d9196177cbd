import gc
import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib.numba import STATUSES, embed, fill, prepare, search

from .memory import least_peak_bytes
from .problems import INDEX_KINDS, index_of_kind, regime
from .processes import run


@numba.njit(parallel=True)
def search_all(kernel, queries, k):
    scores, ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    statuses = np.empty(len(queries), np.int64)
    for q in numba.prange(len(queries)):
        statuses[q] = search(kernel, queries[q], np.empty(kernel.workspace_size), scores[q], ids[q])
    return scores, ids, statuses


@pytest.mark.filterwarnings("ignore::simcalib.EmptyQueryWarning")
@pytest.mark.parametrize(
    "kind", [kind for kind in INDEX_KINDS if "cg" not in kind and "sparse" not in kind]
)
def test_a_prange_loop_equals_the_index(kind):
    index, candidates, queries = index_of_kind(kind)
    queries[0], queries[1] = np.nan, candidates[0]
    expected, statuses, kernel = (
        index.search(queries, 7),
        index.diagnose(queries).status,
        prepare(index),
    )
    if kind != "masked":
        out = np.empty(queries.shape[1], np.float32)
        embed(kernel, np.float32(queries[2]), np.empty(kernel.workspace_size), out)
        assert_allclose(out, index.embed(queries[2]), atol=1e-5)
    del index
    gc.collect()
    scores, ids, codes = search_all(kernel, queries, 7)
    assert_allclose(scores, expected[0], atol=1e-6)
    assert_array_equal(ids, expected[1])
    assert [STATUSES[code] for code in codes] == list(statuses)


@pytest.mark.parametrize("name", [lambda i: 7 * i, str])
def test_a_kernel_keeps_its_snapshot_and_its_filter(estimator, name):
    candidates, queries, _ = regime("tall")
    index = simcalib.Index(candidates[:120], estimator, ids=map(name, range(120)))
    index.add(candidates[120:], map(name, range(120, 130)))
    index.remove(name(4))
    index.update(name(9), candidates[4])
    ids, allow = index.ids, index.prepare_filter(map(name, [9, 11, 125]))
    kernels = prepare(index), prepare(index, allow=allow)
    expected = index.search(queries, 5), index.search(queries, 5, allow=allow)
    index.update(ids, -candidates[1:])
    index.remove(ids[:100])
    del index
    gc.collect()
    for kernel, (wanted_scores, wanted_ids) in zip(kernels, expected, strict=True):
        scores, found, _ = search_all(kernel, queries, 5)
        assert_allclose(scores, wanted_scores, atol=1e-12)
        assert_array_equal(np.append(ids, None)[found] if name is str else found, wanted_ids)


def test_infinity_gets_a_status_and_the_other_rows_their_answers(estimator):
    candidates, queries, _ = regime("tall")
    index = simcalib.Index(candidates, estimator)
    expected_scores, expected_ids = index.search(queries, 3)
    bad = [0, 7, 15]  # in the share of each thread
    queries[bad, 2], expected_scores[bad], expected_ids[bad] = np.inf, np.nan, -1
    kernel = prepare(index)
    scores, ids, codes = search_all(kernel, queries, 3)
    assert_allclose(scores, expected_scores, atol=1e-12)
    assert_array_equal(ids, expected_ids)
    assert_array_equal(np.flatnonzero(codes == STATUSES.index("infinite")), bad)
    if estimator != "masked":
        out = np.zeros(12)
        call = numba.njit(nogil=True)(lambda function, *arguments: function(*arguments))
        status = call(embed, kernel, queries[0], np.empty(kernel.workspace_size), out)
        assert STATUSES[status] == "infinite"
        assert np.isnan(out).all()


@numba.njit(parallel=True)
def search_with_a_short_last_query(kernel, queries):
    statuses = np.full(len(queries), -1)
    for q in numba.prange(len(queries)):
        query = queries[q, : queries.shape[1] - (q == len(queries) - 2)]
        workspace = np.empty(kernel.workspace_size)
        statuses[q] = search(kernel, query, workspace, np.empty(1), np.empty(1, np.int64))
    return statuses


@pytest.mark.skipif(numba.get_num_threads() < 2, reason="needs a second thread")
def test_misuse_on_a_thread_of_prange_is_not_lost():
    statuses = search_with_a_short_last_query(prepare(simcalib.Index(np.eye(4))), np.ones((64, 4)))
    assert [STATUSES[code] for code in statuses] == ["complete"] * 62 + ["misused", "complete"]


@numba.njit(parallel=True)
def search_past_max_k(kernel, queries):
    statuses = np.zeros(len(queries), np.int64)
    for q in numba.prange(len(queries)):
        workspace = np.empty(kernel.workspace_size)
        statuses[q] = search(kernel, queries[q], workspace, np.empty(3), np.empty(3, np.int64))
    return statuses


def test_misuse_on_the_main_thread_of_prange_is_not_lost():
    statuses = search_past_max_k(prepare(simcalib.Index(np.eye(4)), 2), np.ones((64, 4)))
    assert {STATUSES[code] for code in statuses} == {"misused"}


def test_a_kernel_that_numba_froze_says_to_pass_it():
    kernel = prepare(simcalib.Index(np.eye(4)))

    @numba.njit
    def frozen(query):
        return embed(kernel, query, np.empty(kernel.workspace_size), np.empty(4))

    with pytest.raises(ValueError, match="pass it as an argument"):
        frozen(np.ones(4))


def test_a_search_never_takes_the_gil():
    """This thread keeps the GIL, in one C call, until the other has searched and woken it."""
    printed = run("""
        import ctypes, os, threading, numba, numpy as np, simcalib
        from simcalib.numba import prepare, search

        libc = ctypes.PyDLL(None)  # its calls hold the GIL
        read, write = libc.read, libc.write
        read.argtypes = write.argtypes = ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t
        (wait_for_start, start), (wait_for_end, end) = os.pipe(), os.pipe()

        @numba.njit(nogil=True)
        def work(kernel, query, byte):
            workspace, ids = np.empty(kernel.workspace_size), np.empty(1, np.int64)
            write(end, byte.ctypes.data, 1)
            read(wait_for_start, byte.ctypes.data, 1)
            search(kernel, query, workspace, np.empty(1), ids)
            write(end, byte.ctypes.data, 1)

        rows, byte = np.random.default_rng(0).random((99, 4)), np.zeros(1, np.uint8)
        for estimator in "masked", "projection", "gaussian", "local":
            for dtype in "f4", "f8":
                kernel = prepare(simcalib.Index(rows, estimator, dtype=dtype))
                threading.Thread(target=work, args=(kernel, np.r_[np.nan, 1, 2, 3], byte)).start()
                os.read(wait_for_end, 1)
                write(start, byte.ctypes.data, 1)
                print(read(wait_for_end, byte.ctypes.data, 1), end="")
    """)
    assert printed == "1" * 8


def test_the_released_statuses_keep_their_numbers():
    released = "raw empty complete interior boundary max_iter estimated taylor handed_over"
    assert " ".join(STATUSES[:9]) == released


@pytest.fixture
def arguments():
    kernel = prepare(simcalib.Index(np.eye(4) + 1), 3)
    return {
        "kernel": kernel,
        "query": np.array([1, np.nan, 2, 3]),
        "workspace": np.empty(kernel.workspace_size),
        "scores": np.empty(2),
        "ids": np.empty(2, np.int64),
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": np.ones(4, int)}, "query is .* pass a contiguous 1-D float32 or float64"),
        ({"query": np.ones(8)[::2]}, "strided; pass contiguous"),
        ({"ids": np.ones(2, np.int32)}, "ids is .* int64"),
        ({"scores": np.frombuffer(bytes(16))}, "output is .* writable"),
        ({"query": np.ones(5)}, "wrong length"),
        ({"scores": np.ones(3)}, "wrong length"),
        ({"scores": np.ones(4), "ids": np.ones(4, int)}, "max_k"),
        ({"workspace": np.ones(9)}, "workspace is too small"),
        ({"query": np.full(4, np.inf)}, "infinity"),
    ],
)
def test_a_wrong_type_layout_or_length_is_an_error(change, message, arguments):
    with pytest.raises((ValueError, numba.TypingError), match=message):
        search(**arguments | change)


def test_infinity_is_an_error_in_compiled_code_that_holds_the_gil(arguments):
    arguments["query"][0] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        numba.njit(lambda *given: search(*given))(*arguments.values())


def test_a_copied_kernel_and_an_unfit_index_are_refused(arguments):
    with pytest.raises(ValueError, match="copied or pickled"):
        search(**pickle.loads(pickle.dumps(arguments)))
    for kind in "cg", "sparse":
        with pytest.raises(ValueError, match="numba needs dense candidates"):
            prepare(index_of_kind(kind)[0])


def test_a_call_allocates_no_scratch(arguments):
    assert least_peak_bytes(search, *arguments.values()) < 1000  # a sweep's scratch is over 2,000


def test_a_users_function_is_cached(tmp_path):
    (tmp_path / "user.py").write_text(
        "import numba, numpy as np, simcalib.numba as sn\n"
        "@numba.njit(cache=True)\n"
        "def best(kernel, query):\n"
        "    ids = np.empty(1, np.int64)\n"
        "    sn.search(kernel, query, np.empty(kernel.workspace_size), np.empty(1), ids)\n"
        "    return ids[0]\n"
    )
    code = f"""
        import sys; sys.path.insert(0, {str(tmp_path)!r})
        import numpy as np, simcalib, user
        kernel = simcalib.numba.prepare(simcalib.Index(np.eye(3)))
        print(user.best(kernel, np.array([0, np.nan, 1])), len(user.best.stats.cache_hits))
    """
    assert [run(code), run(code)] == ["2 0\n", "2 1\n"]


def test_the_kernels_run_with_the_compiler_turned_off():
    printed = run(
        """
        import numba, numpy as np, simcalib
        from simcalib.numba import prepare, search
        kernel, ids = prepare(simcalib.Index(np.eye(3))), np.empty(1, np.int64)
        for query in np.array([0, 2, np.nan]), np.arange(3):
            try:
                numba.njit(search)(kernel, query, np.empty(kernel.workspace_size), np.empty(1), ids)
                print(ids)
            except numba.errors.TypingError:
                print("refused")
        """,
        NUMBA_DISABLE_JIT="1",
    )
    assert printed.split() == ["[1]", "refused"]


@numba.njit(parallel=True)
def fill_all(kernel, rows):
    filled, statuses = np.empty_like(rows), np.empty(len(rows), np.int64)
    for i in numba.prange(len(rows)):
        statuses[i] = fill(kernel, rows[i], np.empty(kernel.workspace_size), filled[i])
    return filled, statuses


@pytest.mark.parametrize("make", [simcalib.Imputer, simcalib.Index])
def test_a_prange_loop_fills_as_python_does(make, learned, dtype):
    candidates, queries, _ = regime("tall")
    fitted, queries = make(candidates, learned), queries.astype(dtype)
    queries[0], queries[1], queries[2, 0] = np.nan, candidates[0], np.inf
    filled, codes = fill_all(prepare(fitted), queries)
    assert [STATUSES[code] for code in codes[:4]] == ["empty", "complete", "infinite", "estimated"]
    assert_allclose(np.delete(filled, 2, 0), fitted.fill(np.delete(queries, 2, 0)), 1e-6)


def test_a_call_that_the_kernel_lacks_is_an_error(arguments):
    kernel = prepare(simcalib.Imputer(np.eye(4)))
    with pytest.raises(ValueError, match="an imputer only fills"):
        search(**arguments | {"kernel": kernel, "workspace": np.empty(kernel.workspace_size)})
