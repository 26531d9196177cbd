"""Distances, products and correlations of complete sparse rows, over a query's observed features.

Each follows from three sums over a row's stored entries.
"""

from libc.math cimport isnan, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..native cimport SC_DISTANCES, SC_PAIRWISE_PRODUCTS

# A variance that is a smaller share of the mean square than this is what rounding left of 0.
cdef double LEAST_VARIANCE = 1e-13


cdef void make_values(
    const sc_sparse *matrix, sc_source source, const double *query, double *scratch, double *values
) noexcept nogil:
    """`scratch` has two items for each row. A correlation needs a centred query of unit length."""
    cdef Py_ssize_t n = matrix.n_rows, d = matrix.n_features, n_observed = 0, i, j
    cdef const double *sums = scratch
    cdef const double *squares = scratch + n
    cdef double variance
    for j in range(d):
        n_observed += not isnan(query[j])
    n_observed = max(1, n_observed)
    memset(values, 0, n * sizeof(double))
    memset(scratch, 0, 2 * n * sizeof(double))
    if source == SC_DISTANCES:
        add_squared_distances(matrix, query, values, scratch, scratch + n)
    else:
        add_moments(matrix, query, values, scratch, scratch + n)
    for i in range(n):
        if source == SC_DISTANCES:
            values[i] *= -<double>d / n_observed
        elif source == SC_PAIRWISE_PRODUCTS:
            values[i] *= <double>d / n_observed
        else:
            variance = squares[i] - sums[i] * sums[i] / n_observed
            values[i] = values[i] / sqrt(variance) if variance > LEAST_VARIANCE * squares[i] else 0


cdef void add_moments(
    const sc_sparse *matrix, const double *query, double *dots, double *sums, double *squares
) noexcept nogil:
    cdef Py_ssize_t column, row
    cdef int64_t e
    cdef double item, value
    for column in range(matrix.n_columns):
        item = query[matrix.features[column]]
        if not isnan(item):
            for e in range(matrix.starts[column], matrix.starts[column + 1]):
                value = value_of(matrix, e)
                row = matrix.rows[e]
                dots[row] += value * item
                sums[row] += value
                squares[row] += value * value


cdef void add_squared_distances(
    const sc_sparse *matrix, const double *query, double *totals, double *highs, double *lows
) noexcept nogil:
    """The sum of (p - q)^2 where p is stored, plus |q|^2 less the sum of q^2 there. Those two
    cancel for a row near the query, so they are kept to twice the digits, as high + low."""
    cdef Py_ssize_t column, row, j
    cdef int64_t e
    cdef double high = 0, low = 0, item, difference
    for j in range(matrix.n_features):
        if not isnan(query[j]):
            add_square(query[j], &high, &low)
    for column in range(matrix.n_columns):
        item = query[matrix.features[column]]
        if not isnan(item):
            for e in range(matrix.starts[column], matrix.starts[column + 1]):
                difference = value_of(matrix, e) - item
                row = matrix.rows[e]
                totals[row] += difference * difference
                add_square(item, highs + row, lows + row)
    for row in range(matrix.n_rows):
        totals[row] += max(0.0, (high - highs[row]) + (low - lows[row]))


cdef inline void add_square(double item, double *high, double *low) noexcept nogil:
    """Knuth's two-sum. Taking the maximum keeps the product from being fused into a sum."""
    cdef double square = max(item * item, 0.0)
    cdef double total = high[0] + square, part = total - high[0]
    low[0] += (high[0] - (total - part)) + (square - part)
    high[0] = total


cdef inline double value_of(const sc_sparse *matrix, int64_t e) noexcept nogil:
    if matrix.itemsize == 4:
        return (<const float *>matrix.values)[e]
    return (<const double *>matrix.values)[e]
