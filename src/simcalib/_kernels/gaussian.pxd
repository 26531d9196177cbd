cimport cython

from .conditional cimport Model


@cython.final
cdef class GaussianModel:
    cdef tuple arguments
    cdef Model model
