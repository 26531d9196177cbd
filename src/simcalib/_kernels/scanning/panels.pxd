cimport numpy as cnp

from ..native cimport sc_panels
from .store cimport StoreKernel


cdef class Panels(StoreKernel):
    cdef readonly cnp.ndarray data
