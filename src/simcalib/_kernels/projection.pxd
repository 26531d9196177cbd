cimport cython
cimport numpy as cnp

from .native cimport sc_panels
from .panels cimport Panels
from .reports cimport Report
from .secular cimport Secular
from .sweeps cimport Team


@cython.final
cdef class EigenSolver:
    cdef readonly cnp.ndarray eigenvalues
    cdef readonly Panels basis
    cdef readonly str method
    cdef Secular problem

    cdef int embed_queries(
        self, const sc_panels *rows, double *queries, Py_ssize_t m, double *scratch,
        Report *reports, Team team,
    ) except -1 nogil
    cdef int find_z(
        self, const double *g, Py_ssize_t m, double *z, Report *reports, Team team
    ) except -1 nogil
    cdef int leave_basis(
        self, const double *z, Py_ssize_t m, double *out, Team team
    ) except -1 nogil
    cdef double rounding_error(self, const double *g, Py_ssize_t d, double mu) noexcept nogil
