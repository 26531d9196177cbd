cimport cython
cimport numpy as cnp

from ..scanning.panels cimport Panels
from ..parallel cimport Team
from ..reports cimport Report
from .secular cimport Secular


@cython.final
cdef class EigenSolver:
    cdef readonly cnp.ndarray eigenvalues
    cdef readonly Panels basis
    cdef readonly str method
    cdef Secular problem

    cdef int find_z(
        self, const double *g, Py_ssize_t m, double *z, Report *reports, Team team
    ) except -1 nogil
