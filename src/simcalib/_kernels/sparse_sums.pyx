"""Distances, products and correlations of complete sparse rows, over a query's observed features.

Each follows from three sums over a row's stored entries p: of p q, of p and of p^2.
"""

from libc.math cimport INFINITY, isnan, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from .native cimport SC_DISTANCES, SC_PAIRWISE_PRODUCTS

# A variance that is a smaller share of the mean square than this is what rounding left of 0.
cdef double LEAST_VARIANCE = 1e-13


cdef void make_values(
    const sc_sparse *matrix, sc_source source, const double *query, double *scratch, double *values
) noexcept nogil:
    """`scratch` has two items for each row. A correlation needs a centred query of unit length."""
    cdef Py_ssize_t n = matrix.n_rows, d = matrix.n_features, n_observed = 0, i, j
    cdef double query_square = 0, variance
    cdef const double *squares = scratch + n
    for j in range(d):
        if not isnan(query[j]):
            n_observed += 1
            query_square += query[j] * query[j]
    add_up(matrix, query, values, scratch, scratch + n)
    for i in range(n):
        if n_observed == 0:
            values[i] = -INFINITY
        elif source == SC_DISTANCES:
            values[i] = min(0.0, 2 * values[i] - squares[i] - query_square) * d / n_observed
        elif source == SC_PAIRWISE_PRODUCTS:
            values[i] *= <double>d / n_observed
        else:
            variance = squares[i] - scratch[i] * scratch[i] / n_observed
            values[i] = values[i] / sqrt(variance) if variance > LEAST_VARIANCE * squares[i] else 0


cdef void add_up(
    const sc_sparse *matrix, const double *query, double *dots, double *sums, double *squares
) noexcept nogil:
    cdef Py_ssize_t column, row
    cdef int64_t e
    cdef double item, value
    memset(dots, 0, matrix.n_rows * sizeof(double))
    memset(sums, 0, matrix.n_rows * sizeof(double))
    memset(squares, 0, matrix.n_rows * sizeof(double))
    for column in range(matrix.n_columns):
        item = query[matrix.features[column]]
        if isnan(item):
            continue
        for e in range(matrix.starts[column], matrix.starts[column + 1]):
            if matrix.itemsize == 4:
                value = (<const float *>matrix.values)[e]
            else:
                value = (<const double *>matrix.values)[e]
            row = matrix.rows[e]
            dots[row] += value * item
            sums[row] += value
            squares[row] += value * value
