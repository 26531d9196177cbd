"""Measures what a call allocates, to the byte."""

from functools import partial

from benchmarks.measures import peak_bytes


def least_peak_bytes(call, *arguments):
    """Other threads are traced too, and a garbage collection empties Python's free lists. Both
    only add to a peak, and only now and then, so the least of many is the call's own."""
    bound = partial(call, *arguments)
    return min(peak_bytes(bound) for _ in range(100))
