from .reports cimport Report


cdef class MetricKernel:
    cdef int encode_row(self, double *row, Py_ssize_t d, Report *report) except -1 nogil
    cdef int to_scores(
        self, const double *query, void *products, Py_ssize_t count, int itemsize
    ) except -1 nogil
