"""The compiled forms of the metrics.

A row is encoded in two steps, between which a model may fill its gaps. *Scaling* shifts and
multiplies each column, and *normalising* works on the row as a whole.
"""

import numpy as np

from ..reports import blank_reports

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, fabs, isnan, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from ..arrays cimport matrix_data, output_data, vector_data
from ..reports cimport COMPLETE, EMPTY, INFINITE, RAW, report_data
from ..vectors cimport dot, scaled_norm

cnp.import_array()


cdef class MetricKernel:
    """The inner product. `columns` is a row of centres over a row of factors. A scaled entry may
    be at most `largest`, and a length between scaled rows is `unit` in the user's units.
    `later` is as in `Mixed`."""

    def __cinit__(
        self, cnp.ndarray columns=None, double largest=DBL_MAX, double unit=1, later=None
    ):
        if columns is not None:
            self.centres = <double *>matrix_data(columns, cnp.NPY_DOUBLE, 2, -1)
            self.n_features = columns.shape[1]
            self.factors = self.centres + self.n_features
        self.later_levels = <double *>vector_data(later, cnp.NPY_DOUBLE, self.n_features)
        self.columns, self.later = columns, later
        self.largest = largest
        self.unit = unit

    def __reduce__(self):
        return type(self), (self.columns, self.largest, self.unit, self.later)

    cdef uint64_t key_of(self, const double *row, Py_ssize_t d) noexcept nogil:
        """A hash of a row as it was given, without the dropped columns. 0 if it has no gap.
        A later level counts only in the rows that have it, so that adding one changes no key."""
        cdef uint64_t key = 0, bits
        cdef bint has_gaps = False
        cdef double entry
        cdef Py_ssize_t j
        if not isnan(dot(row, row, d)):  # which vectorises, as a hash cannot
            return 0
        for j in range(d):
            if self.centres != NULL and self.factors[j] == 0:
                continue
            has_gaps |= isnan(row[j])
            entry = NAN if isnan(row[j]) else row[j] + 0.0  # which has one zero
            if self.later_levels != NULL and self.later_levels[j]:
                if entry != 1:
                    continue
                entry = self.later_levels[j]
            memcpy(&bits, &entry, sizeof(bits))
            key = (key ^ bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL
            key ^= key >> 29
        return key | 1 if has_gaps else 0

    def keys(self, cnp.ndarray rows):
        cdef const double *items = <double *>matrix_data(
            rows, cnp.NPY_DOUBLE, -1, self.n_features or -1
        )
        cdef uint64_t[::1] keys = np.empty(rows.shape[0], np.uint64)
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            keys[i] = self.key_of(items + i * rows.shape[1], rows.shape[1])
        return keys.base

    cdef bint scale_row(self, double *row, Py_ssize_t d, Report *report) noexcept nogil:
        """Report the row as complete, raw (it has gaps, which stay NaN), empty, or infinite (or too
        large). The last two become all zeros. Returns whether an observed entry is not 0."""
        cdef Py_ssize_t n_observed = 0, n_zeros = 0, n_large = 0, n_dropped = 0, j
        if self.centres != NULL:
            for j in range(d):
                n_large += fabs(row[j]) == INFINITY  # which a factor of 0 would make a gap
                n_dropped += (self.factors[j] == 0) & (row[j] == row[j])
                row[j] = (row[j] - self.centres[j]) * self.factors[j]
        for j in range(d):
            n_observed += row[j] == row[j]
            n_zeros += row[j] == 0
            n_large += fabs(row[j]) > self.largest
        report[0] = Report(0, n_observed, 0, COMPLETE if n_observed == d else RAW, 0, 0)
        if n_large or n_observed == n_dropped:
            report.status = INFINITE if n_large else EMPTY
            memset(row, 0, d * sizeof(double))
        return n_zeros < n_observed

    cdef void restore_row(self, double *row, Py_ssize_t d) noexcept nogil:
        """The inverse of scaling. A dropped column gives its centre."""
        cdef Py_ssize_t j
        for j in range(0 if self.centres == NULL else d):
            row[j] = (row[j] / self.factors[j] if self.factors[j] else 0) + self.centres[j]

    cdef double normalize_row(self, double *row, Py_ssize_t d) noexcept nogil:
        """Returns the factor by which it scaled the row."""
        return 1

    cdef void match_row(self, double *row, const double *query, Py_ssize_t d) noexcept nogil:
        """Give a normalised row what it lost, as a scaled query has it on its observed features."""

    cdef void encode_row(self, double *row, Py_ssize_t d, Report *report) noexcept nogil:
        self.scale_row(row, d, report)
        self.normalize_row(row, d)

    cdef void to_scores(self, void *values, Py_ssize_t count, int itemsize) noexcept nogil:
        """From the values of a scan."""

    def encode(self, cnp.ndarray rows, bint normalize=True):
        """Encode each row in place, or only scale it, and return the reports."""
        cdef double *items = <double *>output_data(rows, cnp.NPY_DOUBLE, -1, self.n_features or -1)
        cdef Py_ssize_t d = rows.shape[1], i
        reports = blank_reports(rows.shape[0])
        cdef Report *report_items = report_data(reports, -1)
        with nogil:
            for i in range(rows.shape[0]):
                if normalize:
                    self.encode_row(items + i * d, d, report_items + i)
                else:
                    self.scale_row(items + i * d, d, report_items + i)
        return reports

    def normalize(self, cnp.ndarray rows):
        """Normalise scaled rows in place, and return the factors."""
        cdef double *items = <double *>output_data(rows, cnp.NPY_DOUBLE, -1, -1)
        cdef Py_ssize_t d = rows.shape[1], i
        cdef double[::1] factors = np.empty(rows.shape[0])
        with nogil:
            for i in range(rows.shape[0]):
                factors[i] = self.normalize_row(items + i * d, d)
        return factors.base

    def score(self, cnp.ndarray values not None):
        """Turn a matrix of a scan's values into scores, in place."""
        kind = cnp.NPY_FLOAT if values.dtype == np.float32 else cnp.NPY_DOUBLE
        self.to_scores(output_data(values, kind, -1, -1), values.size, values.dtype.itemsize)


cdef class EuclideanKernel(MetricKernel):
    def __cinit__(self):
        self.n_lifted = 1

    cdef void to_scores(self, void *values, Py_ssize_t count, int itemsize) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            if itemsize == 4:
                (<float *>values)[i] = <float>(self.unit * sqrt(fabs((<float *>values)[i])))
            else:
                (<double *>values)[i] = self.unit * sqrt(fabs((<double *>values)[i]))


cdef class CosineKernel(MetricKernel):
    """Rows at unit length over their observed features, at any magnitude."""

    def __cinit__(self):
        self.is_scale_free = self.centres == NULL

    cdef double normalize_row(self, double *row, Py_ssize_t d) noexcept nogil:
        return to_unit_length(row, d)

    cdef void match_row(self, double *row, const double *query, Py_ssize_t d) noexcept nogil:
        cdef double scale, length = scaled_norm(query, d, &scale), square = 0
        cdef Py_ssize_t j
        for j in range(d):
            square += 0 if isnan(query[j]) else row[j] * row[j]
        cdef double factor = ratio(length / scale, sqrt(square))
        for j in range(d):
            row[j] *= factor

    cdef void encode_row(self, double *row, Py_ssize_t d, Report *report) noexcept nogil:
        if not self.is_scale_free:
            MetricKernel.encode_row(self, row, d, report)
            return
        # With no column to scale, two passes do.
        cdef Py_ssize_t j, n_observed = 0
        cdef double scale, norm = scaled_norm(row, d, &scale), factor = 1 / norm
        for j in range(d):
            n_observed += row[j] == row[j]
            row[j] = row[j] * scale * factor
        report[0] = Report(0, n_observed, 0, COMPLETE if n_observed == d else RAW, 0, 0)
        if norm == 0 or norm == INFINITY:
            report.status = EMPTY if norm == 0 else INFINITE
            memset(row, 0, d * sizeof(double))


@cython.final
cdef class CorrelationKernel(MetricKernel):
    """The same for each row less its mean. A constant row becomes exactly 0."""

    cdef inline bint drops(self, Py_ssize_t column) noexcept nogil:
        return self.factors != NULL and self.factors[column] == 0

    cdef double normalize_row(self, double *row, Py_ssize_t d) noexcept nogil:
        cdef Py_ssize_t n_observed = 0, j
        cdef double scale, origin = NAN, total = 0
        scaled_norm(row, d, &scale)
        for j in range(d):
            if not (isnan(row[j]) or self.drops(j)):
                origin = row[j] * scale if n_observed == 0 else origin
                row[j] = row[j] * scale - origin
                total += row[j]
                n_observed += 1
        for j in range(d):
            row[j] -= row[j] if self.drops(j) else total / max(1, n_observed)
        return scale * to_unit_length(row, d)

    cdef void match_row(self, double *row, const double *query, Py_ssize_t d) noexcept nogil:
        cdef double scale, own_mean = 0, own_square = 0, mean = 0, square = 0, count = 0
        cdef Py_ssize_t j
        scaled_norm(query, d, &scale)
        for j in range(d):
            if not (isnan(query[j]) or self.drops(j)):
                own_mean += row[j]
                mean += query[j] * scale
                count += 1
        own_mean /= max(1.0, count)
        mean /= max(1.0, count)
        for j in range(d):
            if not (isnan(query[j]) or self.drops(j)):
                own_square += (row[j] - own_mean) * (row[j] - own_mean)
                square += (query[j] * scale - mean) * (query[j] * scale - mean)
        cdef double factor = ratio(sqrt(square) / scale, sqrt(own_square))
        for j in range(d):
            row[j] = mean / scale + factor * (row[j] - own_mean)


cdef inline double ratio(double length, double own_length) noexcept nogil:
    """Finite, so that its product with 0 is."""
    return min(length / own_length, DBL_MAX) if own_length else 0


cdef double to_unit_length(double *row, Py_ssize_t d) noexcept nogil:
    cdef double scale, norm = scaled_norm(row, d, &scale), factor = 1 / norm if norm else 0
    cdef Py_ssize_t j
    for j in range(d):
        row[j] = row[j] * scale * factor
    return scale * factor


def segments_to_unit_length(double[::1] values not None, const int64_t[::1] starts not None):
    """Of values[starts[i]:starts[i + 1]], in place: the rows of a sparse matrix."""
    cdef Py_ssize_t i
    for i in range(starts.shape[0] - 1):
        if not 0 <= starts[i] <= starts[i + 1] <= values.shape[0]:
            raise ValueError("the segments are out of order or range")
        if starts[i] < starts[i + 1]:
            to_unit_length(&values[starts[i]], starts[i + 1] - starts[i])
