cimport cython

from .conditional cimport Model


@cython.final
cdef class GaussianModel:
    cdef tuple owned  # what the model points to
    cdef Model model
