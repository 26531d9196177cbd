cimport cython
cimport numpy as cnp

from .native cimport sc_panels
from .store cimport StoreKernel


@cython.final
cdef class Panels(StoreKernel):
    cdef readonly cnp.ndarray data


cdef void copy_row(const sc_panels *rows, Py_ssize_t row, double *out) noexcept nogil
