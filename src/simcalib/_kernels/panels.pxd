cimport cython
cimport numpy as cnp

from .native cimport sc_hit, sc_panels, sc_source, sc_sweep


@cython.final
cdef class Panels:
    cdef readonly cnp.ndarray data
    cdef sc_panels rows

    cdef sc_sweep sweep(self, cnp.ndarray vectors, sc_source source) except *


cdef void copy_row(const sc_panels *rows, Py_ssize_t row, double *out) noexcept nogil
cdef tuple unzip_hits(const sc_hit *hits, Py_ssize_t m, Py_ssize_t k, int score_type)
