cimport cython

from ..interface cimport Vector
from ..parallel cimport Team
from ..scanning.metric cimport MetricKernel
from .coding cimport CodingKernel
from .conditioner cimport Conditioner


@cython.final
cdef class Filler:
    cdef CodingKernel coding
    cdef MetricKernel metric
    cdef Conditioner model
    cdef object bounds
    cdef const double *ends
    cdef Py_ssize_t n_items  # of the memory that a row takes

    cdef int fill_one(self, Vector row, double *memory, Vector out, Team team) except -1 nogil
    cdef int condition(self, double *x, Team team) except -1 nogil
