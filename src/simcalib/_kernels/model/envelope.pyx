"""The gaps of a vector autoregression, by a Cholesky factor of their precision Q.

Each time u adds weights[u] times blocks[orders[u]] to the precision of the rows u - n_lags to u.
So a gap is tied only to those of a few rows, and row i of the factor starts at `firsts[i]`.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport int64_t

from ..vectors cimport dot

# Ctrl-C is noticed after so many rows of the factor.
cdef Py_ssize_t ROWS_PER_CHECK = 4096


cdef struct Envelope:
    double *items
    const int64_t *offsets  # items[offsets[i] + j] is entry (i, j)
    const int64_t *firsts
    Py_ssize_t size


def solve_envelope(
    const double[:, :, ::1] blocks not None, const int64_t[::1] orders not None,
    const double[::1] weights not None, const int64_t[::1] times not None,
    const int64_t[::1] columns not None, double[::1] vector not None, const double[::1] noise,
    bint with_variances,
):
    """Overwrite the vector v with Q^-1 v, or given standard noise, with a draw about that. Returns
    the diagonal of Q^-1, if asked. The gaps are in the order of their times."""
    cdef Py_ssize_t m = len(times), n = len(orders), n_lags = len(blocks) - 1, i, j, u, row, column
    cdef Py_ssize_t d = blocks.shape[1] // (n_lags + 1)
    at = np.asarray(times)
    if not (
        blocks.shape[1] == blocks.shape[2] == d * (n_lags + 1)
        and len(weights) == n
        and len(columns) == len(vector) == m > 0
        and (noise is None or len(noise) == m)
        and np.all(np.diff(at, prepend=0, append=n - 1) >= 0)
        and 0 <= np.min(columns) <= np.max(columns) < d
        and 0 <= np.min(orders) <= np.max(orders) <= n_lags
        and np.all(np.diff(orders) <= 1)
    ):
        raise ValueError("the gaps do not match the autoregression")
    cdef const int64_t[::1] firsts = at.searchsorted(at - np.asarray(orders)[at])
    ends = np.cumsum(np.arange(1, m + 1) - firsts)
    cdef const int64_t[::1] offsets = ends - np.arange(1, m + 1)
    cdef double[::1] items = np.zeros(ends[m - 1]), inverses = np.empty(m)
    cdef double[:, ::1] scratch = np.empty((2, m if with_variances else 1))
    cdef Envelope factor = Envelope(&items[0], &offsets[0], &firsts[0], m)
    cdef double *own
    cdef const double *line
    with nogil:
        for i in range(m):
            own = factor.items + offsets[i]
            for u in range(times[i], min(n, times[i] + n_lags + 1)):
                row = (times[i] - u + n_lags) * d + columns[i]
                line = &blocks[orders[u], row, 0]
                for j in range(i, firsts[i] - 1, -1):
                    column = (times[j] - u + n_lags) * d + columns[j]
                    if column < 0:
                        break
                    own[j] += weights[u] * line[column]
            inverses[i] = factor_row(factor, i, &inverses[0])
            vector[i] -= dot(own + firsts[i], &vector[firsts[i]], i - firsts[i])
            vector[i] *= inverses[i]
            check_signals(i)
        for i in range(0 if noise is None else m):
            vector[i] += noise[i]
        for i in range(m - 1, -1, -1):
            vector[i] *= inverses[i]
            subtract(vector[i], factor.items + offsets[i], &vector[0], firsts[i], i)
        if with_variances:
            invert(factor, &inverses[0], &scratch[0, 0], &scratch[1, 0])
    return np.asarray(items)[ends - 1] if with_variances else np.empty(0)


cdef inline int check_signals(Py_ssize_t i) except -1 nogil:
    if i % ROWS_PER_CHECK == 0:
        with gil:
            return PyErr_CheckSignals()
    return 0


cdef inline void subtract(
    double scale, const double *source, double *out, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(first, end):
        out[j] -= scale * source[j]


cdef double factor_row(Envelope factor, Py_ssize_t i, const double *inverses) noexcept nogil:
    """Returns the inverse of its pivot. No earlier row starts later than it does."""
    cdef Py_ssize_t first = factor.firsts[i], j
    cdef double *own = factor.items + factor.offsets[i]
    for j in range(first, i):
        own[j] -= dot(own + first, factor.items + factor.offsets[j] + first, j - first)
        own[j] *= inverses[j]
    return 1 / sqrt(max(own[i] - dot(own + first, own + first, i - first), 1e-14 * own[i]))


cdef int invert(
    Envelope factor, const double *inverses, double *below, double *image
) except -1 nogil:
    """The factor becomes Q^-1 on the same envelope, by Takahashi's recurrence from the last
    column. With l the part of column j below the diagonal, over its pivot, that of the inverse is
    -Q^-1 l, and its diagonal 1 / pivot^2 + l' Q^-1 l."""
    cdef Py_ssize_t end = factor.size, j, k
    cdef double *own
    for j in range(factor.size - 1, -1, -1):
        while factor.firsts[end - 1] > j:
            end -= 1
        for k in range(j + 1, end):
            below[k] = factor.items[factor.offsets[k] + j] * inverses[j]
        for k in range(j + 1, end):
            own = factor.items + factor.offsets[k]
            image[k] = -dot(own + j + 1, below + j + 1, k - j)
            subtract(below[k], own, image, j + 1, k)
        for k in range(j + 1, end):
            factor.items[factor.offsets[k] + j] = image[k]
        factor.items[factor.offsets[j] + j] = inverses[j] * inverses[j] - dot(
            below + j + 1, image + j + 1, end - j - 1
        )
        check_signals(j)
    return 0
