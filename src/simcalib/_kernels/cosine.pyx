"""The cosine: rows at unit length over their observed features, at any magnitude."""

from libc.math cimport INFINITY
from libc.string cimport memset

from .metric cimport MetricKernel
from .reports cimport COMPLETE, EMPTY, INFINITE, RAW, Report
from .vectors cimport scaled_norm


cdef class CosineKernel(MetricKernel):
    cdef int encode_row(self, double *row, Py_ssize_t d, Report *report) except -1 nogil:
        cdef Py_ssize_t j, n_observed = 0
        cdef double scale, norm = scaled_norm(row, d, &scale), factor = 1 / norm
        for j in range(d):
            n_observed += row[j] == row[j]
            row[j] = row[j] * scale * factor
        report[0] = Report(0, n_observed, 0, COMPLETE if n_observed == d else RAW)
        if norm == 0 or norm == INFINITY:
            report.status = EMPTY if norm == 0 else INFINITE
            memset(row, 0, d * sizeof(double))
        return 0

    cdef int to_scores(
        self, const double *query, void *products, Py_ssize_t count, int itemsize
    ) except -1 nogil:
        return 0  # the products are the cosines
