cimport numpy as cnp

from ..native cimport sc_axes, sc_panels
from .store cimport StoreKernel


cdef class Panels(StoreKernel):
    cdef readonly cnp.ndarray data, terms, keys
    cdef sc_axes axes

    cdef Panels take_axes(self, terms, keys)
