"""Python's tasks on the kernels' threads."""

import threading

import pytest

from simcalib._kernels.parallel import available_threads, in_parallel


@pytest.mark.parametrize("n_threads", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 40])
def test_the_results_are_in_the_order_of_the_items(count, n_threads):
    assert in_parallel(str, [*range(count)], n_threads) == [str(i) for i in range(count)]


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt])
def test_an_error_reaches_the_caller_and_no_more_tasks_start(kind, n_threads):
    started = []

    def task(item):
        started.append(item)
        raise kind("of a task")

    with pytest.raises(kind, match="of a task"):
        in_parallel(task, [*range(100)], n_threads)
    assert len(started) <= n_threads


@pytest.mark.skipif(available_threads() < 2, reason="it needs a second thread")
def test_tasks_run_side_by_side():
    both = threading.Barrier(2, timeout=30)
    assert sorted(in_parallel(lambda _: both.wait(), [0, 1], 2)) == [0, 1]
