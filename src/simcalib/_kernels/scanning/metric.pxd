from libc.stdint cimport uint64_t

from ..reports cimport Report


cdef class MetricKernel:
    cdef object columns, later
    cdef const double *later_levels
    cdef const double *centres  # NULL to leave the columns as they are
    cdef const double *factors
    cdef Py_ssize_t n_features  # 0 for any
    cdef double largest, unit
    cdef readonly Py_ssize_t n_lifted  # the coordinates, each 1, that end an embedding
    cdef readonly bint is_scale_free  # a row of zeros is then empty, and scores 0

    cdef uint64_t key_of(self, const double *row, Py_ssize_t d) noexcept nogil
    cdef bint scale_row(self, double *row, Py_ssize_t d, Report *report) noexcept nogil
    cdef void restore_row(self, double *row, Py_ssize_t d) noexcept nogil
    cdef double normalize_row(self, double *row, Py_ssize_t d) noexcept nogil
    cdef void match_row(self, double *row, const double *query, Py_ssize_t d) noexcept nogil
    cdef void encode_row(self, double *row, Py_ssize_t d, Report *report) noexcept nogil
    cdef void to_scores(self, void *values, Py_ssize_t count, int itemsize) noexcept nogil
