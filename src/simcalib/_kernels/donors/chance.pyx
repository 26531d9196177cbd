"""Random numbers that are hashes of a seed and of a row's key. So no draw depends on the threads,
or on the other rows that are drawn with it."""

import numpy as np


def child_seed(uint64_t seed, uint64_t number):
    """One of the independent seeds that come from `seed`."""
    return mixed(seed, number)


def uniforms(const uint64_t[::1] keys, uint64_t seed, Py_ssize_t width):
    """Random numbers (n, width) between 0 and 1. A row's depend only on its key and the seed."""
    found = np.empty((len(keys), width))
    cdef double[:, ::1] out = found
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(keys.shape[0]):
            for j in range(width):
                out[i, j] = uniform(mixed(mixed(seed, keys[i]), j))
    return found
