cimport cython
cimport numpy as cnp

from ..native cimport sc_filter


@cython.final
cdef class RowFilter:
    cdef readonly cnp.ndarray hidden, starts, excluded, terms, keys, arranged
    cdef readonly Py_ssize_t probes
    cdef readonly double hidden_share, probe_growth

    cdef sc_filter over(self, sc_filter own, Py_ssize_t n_rows, Py_ssize_t n_vectors) except *


cdef RowFilter copy_of(sc_filter filter, Py_ssize_t n_rows, Py_ssize_t n_vectors)
