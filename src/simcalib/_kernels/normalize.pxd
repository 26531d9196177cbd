from .reports cimport Report


cdef bint normalize_row(double *row, Py_ssize_t d, Report *report) noexcept nogil
cdef double scaled_norm(const double *items, Py_ssize_t count, double *scale) noexcept nogil
