cimport numpy as cnp

from ..native cimport sc_filter, sc_hit, sc_panels, sc_source, sc_sweep
from .operators cimport Operator
from ..parallel cimport Team
from .filter cimport RowFilter


cdef class StoreKernel:
    cdef sc_panels rows  # the shape and item size; only `Panels` has the data
    cdef const sc_panels *panels  # NULL, or those that hold the rows in turn
    cdef readonly Py_ssize_t n_items  # what a scan reads
    cdef readonly double scan_work  # for each vector, in float32 multiply-adds
    cdef readonly object scan_dtype  # the widest type that it can score in
    cdef readonly bint calls_python
    cdef readonly cnp.ndarray hidden  # None, or a bit for each row: see sc_filter
    cdef sc_filter filter
    cdef readonly bint has_head
    cdef size_t extra_workspace  # what one vector's scan needs, besides a screened sweep's
    cdef bint allocates  # even if its Team has a workspace

    cdef hide(self, hidden)
    cdef int scan(self, sc_sweep sweep, Team team) except -1 nogil
    cdef Operator as_operator(self) except *
    cdef sc_sweep sweep(self, sc_source source, const double *vectors, Py_ssize_t m) noexcept nogil
    cdef sc_sweep checked(
        self, cnp.ndarray vectors, sc_source source, RowFilter row_filter=*
    ) except *
    cdef int store_values(self, sc_sweep sweep, void *values, Team team) except -1 nogil
    cdef int combine_rows(
        self, sc_sweep sweep, double *sums, bint precisely, Team team
    ) except -1 nogil
    cdef int find_best(self, sc_sweep sweep, sc_hit *hits, Py_ssize_t k, Team team) except -1 nogil
    cdef int rank_all(self, sc_sweep sweep, sc_hit *hits, Py_ssize_t k, Team team) except -1 nogil
