"""Measures what a call allocates, to the byte."""

import tracemalloc


def least_peak_bytes(call, *arguments):
    """Other threads are traced too, and a garbage collection empties Python's free lists. Both
    only add to a peak, and only now and then, so the least of many is the call's own."""
    peaks = []
    for _ in range(100):
        tracemalloc.start()
        try:
            call(*arguments)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)
