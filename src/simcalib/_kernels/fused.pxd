cimport cython

from .panels cimport Panels
from .projection cimport EigenSolver
from .reports cimport Report
from .sweeps cimport Team


@cython.final
cdef class FusedProjection:
    cdef Panels rows
    cdef EigenSolver solver
    cdef Panels basis  # the solver's, in the type of the rows
    cdef const double[::1] leading  # the eigenvector of the largest eigenvalue
    cdef readonly double work_per_query

    cdef Py_ssize_t scratch_items(self) noexcept nogil
    cdef int embed_queries(
        self, double *queries, Py_ssize_t m, double *scratch, Report *reports, Team team
    ) except -1 nogil
    cdef int find_z_in_float32(
        self, const double *g, Py_ssize_t m, double *z, double *rest, Report *reports, Team team
    ) except -1 nogil
