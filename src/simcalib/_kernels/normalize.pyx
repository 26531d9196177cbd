"""Scales rows to unit length over their observed features, at any magnitude."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from .arrays cimport output_data
from .reports cimport COMPLETE, EMPTY, RAW, empty_reports

cnp.import_array()


def normalize_rows(cnp.ndarray rows):
    """Normalise in place and report on each row, or raise OverflowError for an infinity.

    NaN stays NaN, except that an "empty" row, which has no non-zero entry, becomes all zeros.
    """
    cdef double *items = <double *>output_data(rows, cnp.NPY_DOUBLE, -1, -1)
    cdef Py_ssize_t n_rows = rows.shape[0], d = rows.shape[1], i
    cdef cnp.ndarray reports = empty_reports(n_rows)
    cdef Report *report_items = <Report *>cnp.PyArray_DATA(reports)
    cdef bint finite = True
    with nogil:
        for i in range(n_rows):
            finite &= normalize_row(items + i * d, d, report_items + i)
    if not finite:
        raise OverflowError("a row holds infinity")
    return reports


def normalize_segments(double[::1] values not None, const int64_t[::1] starts not None):
    """Normalise values[starts[i]:starts[i + 1]] in place: the finite rows of a sparse matrix."""
    cdef Report report
    cdef Py_ssize_t i
    for i in range(starts.shape[0] - 1):
        if not 0 <= starts[i] <= starts[i + 1] <= values.shape[0]:
            raise ValueError("the segments are out of order or range")
        if starts[i] < starts[i + 1]:
            normalize_row(&values[starts[i]], starts[i + 1] - starts[i], &report)


cdef bint normalize_row(double *row, Py_ssize_t d, Report *report) noexcept nogil:
    cdef Py_ssize_t j, n_observed = 0
    cdef double scale, norm = scaled_norm(row, d, &scale), factor = 1 / norm
    for j in range(d):
        n_observed += row[j] == row[j]
        row[j] = row[j] * scale * factor
    report[0] = Report(0, n_observed, 0, COMPLETE if n_observed == d else RAW)
    if norm == 0:
        report.status = EMPTY
        memset(row, 0, d * sizeof(double))
    return norm < INFINITY


cdef double scaled_norm(const double *items, Py_ssize_t count, double *scale) noexcept nogil:
    """|scale * items| without the NaNs, for a power of two that keeps the squares in range."""
    cdef double square = sum_of_squares(items, count, 1), largest = 0
    cdef Py_ssize_t j
    cdef int exponent
    scale[0] = 1
    if not 1e-200 < square < 1e200:
        for j in range(count):
            if fabs(items[j]) > largest:
                largest = fabs(items[j])
        if largest == INFINITY:
            return INFINITY
        frexp(largest, &exponent)
        scale[0] = ldexp(1, min(-exponent, 1000))
        square = sum_of_squares(items, count, scale[0])
    return sqrt(square)


cdef inline double sum_of_squares(
    const double *items, Py_ssize_t count, double scale
) noexcept nogil:
    # Independent sums, and a selection instead of a branch on NaN, let the compiler vectorise.
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef double square, total = 0
    cdef Py_ssize_t group, j
    for group in range(count // 8):
        for j in range(8):
            square = (items[8 * group + j] * scale) * (items[8 * group + j] * scale)
            sums[j] += square if square > 0 else 0
    for j in range(count - count % 8, count):
        square = (items[j] * scale) * (items[j] * scale)
        total += square if square > 0 else 0
    for j in range(8):
        total += sums[j]
    return total
