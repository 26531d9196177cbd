cimport cython
cimport numpy as cnp

from .native cimport sc_sparse


@cython.final
cdef class SparseRows:
    cdef readonly cnp.ndarray features, starts, rows, values
    cdef sc_sparse matrix
