"""The compiled form of a metric."""

from .reports import blank_reports

cimport numpy as cnp
from libc.stdint cimport int64_t

from .arrays cimport output_data
from .reports cimport report_data

cnp.import_array()


cdef class MetricKernel:
    cdef int encode_row(self, double *row, Py_ssize_t d, Report *report) except -1 nogil:
        """Turn a user's row into a stored row, and report it as complete, raw (it has gaps, which
        stay NaN), empty or infinite. The last two become all zeros."""
        raise NotImplementedError("this metric cannot encode a row")

    cdef int to_scores(
        self, const double *query, void *products, Py_ssize_t count, int itemsize
    ) except -1 nogil:
        """Turn a query's products with stored rows into its scores."""
        raise NotImplementedError("this metric has no scores")

    def __reduce__(self):
        return type(self), ()

    def encode(self, cnp.ndarray rows):
        """Encode each row in place, and return the reports."""
        cdef double *items = <double *>output_data(rows, cnp.NPY_DOUBLE, -1, -1)
        cdef Py_ssize_t d = rows.shape[1], i
        reports = blank_reports(rows.shape[0])
        cdef Report *report_items = report_data(reports, -1)
        with nogil:
            for i in range(rows.shape[0]):
                self.encode_row(items + i * d, d, report_items + i)
        return reports

    def encode_segments(self, double[::1] values not None, const int64_t[::1] starts not None):
        """Encode values[starts[i]:starts[i + 1]] in place: the rows of a sparse matrix."""
        cdef Report report
        cdef Py_ssize_t i
        for i in range(starts.shape[0] - 1):
            if not 0 <= starts[i] <= starts[i + 1] <= values.shape[0]:
                raise ValueError("the segments are out of order or range")
            if starts[i] < starts[i + 1]:
                self.encode_row(&values[starts[i]], starts[i + 1] - starts[i], &report)
