"""The rows of a chain, as its regressions read them and its draws write them."""

import numpy as np

from libc.math cimport sqrt
from scipy.linalg.cython_blas cimport dsyrk

from .chance cimport N_WEIGHTS, weight_at, weight_number

cdef double[N_WEIGHTS] root_weights
for number in range(N_WEIGHTS):
    root_weights[number] = sqrt(weight_at(number))


cdef class Rows:
    """Standard rows z (n, p) of float32, whose gaps are written as they are drawn.

    The seed gives them exponential weights, which is a Bayesian bootstrap. With `groups` (n,),
    numbered from 0, a row has 2 p more columns: the means of the other rows of its group, and then
    those of the whole group. Without, it can keep the weighted scatter of all its columns, from
    which each regression then starts.
    """

    def __init__(self, z, uint64_t seed, groups=None, bint keeps_scatter=False):
        cdef Py_ssize_t n = z.shape[0], p = z.shape[1], i, j
        cdef const int[::1] numbers
        cdef double[::1] block
        self.z, self.seed, self.has_groups = z, seed, groups is not None
        self.keeps_scatter = keeps_scatter and groups is None
        if self.keeps_scatter:
            numbers, block = np.arange(n, dtype=np.intc), np.empty(BLOCK * (p + 1))
            self.half = np.zeros((p + 1, p + 1))
            with nogil:
                self.add_scatter(&numbers[0], n, Span(NULL, p), 1, &block[0], &self.half[0, 0])
                for j in range(p + 1):
                    self.half[j, j] /= 2
        if groups is None:
            return
        sizes = np.bincount(groups)
        self.groups, self.shares = groups, 1 / np.maximum(sizes[:, None] - [1, 0], 1)
        self.sums = np.zeros((len(sizes), p))
        with nogil:
            for i in range(n):
                for j in range(p):
                    self.sums[self.groups[i], j] += self.z[i, j]

    cdef void read(
        self, const int *rows, int count, int n_left, Span span, bint weighs, double *out
    ) noexcept nogil:
        """A block of 1 and the span's columns. If it `weighs`, times the roots of the weights.
        Of the `n_left` rows from these on, it fetches those of the next block."""
        cdef const float *own
        cdef const double *sums
        cdef int p = self.z.shape[1], i, j, k
        cdef const double *shares
        cdef double root
        for i in range(count):
            if span.columns == NULL and BLOCK < n_left - i:
                for k in range(0, p + 15, 16):  # a line of the cache at a time
                    __builtin_prefetch(&self.z[rows[i + BLOCK], min(k, p - 1)])
            own = &self.z[rows[i], 0]
            out[0] = root = root_weights[weight_number(self.seed, rows[i])] if weighs else 1
            out += 1
            if span.columns == NULL:
                for k in range(p):
                    out[k] = root * own[k]
            elif not self.has_groups:
                for k in range(span.count):
                    out[k] = root * own[span.columns[k]]
            else:
                sums = &self.sums[self.groups[rows[i]], 0]
                shares = &self.shares[self.groups[rows[i]], 0]
                for k in range(span.count):
                    j = span.columns[k]
                    if j < p:
                        out[k] = root * own[j]
                    elif j < 2 * p:
                        out[k] = root * shares[0] * (sums[j - p] - own[j - p])
                    else:
                        out[k] = root * shares[1] * sums[j - 2 * p]
            out += span.count

    cdef void add_scatter(
        self, const int *rows, int n, Span span, double sign, double *block, double *scatter
    ) noexcept nogil:
        """That of these rows, to its lower half, which is LAPACK's "U"."""
        cdef int size = span.count + 1, first = 0, count
        cdef double one = 1
        while first < n:
            count = min(BLOCK, n - first)
            self.read(rows + first, count, n - first, span, True, block)
            dsyrk("U", "N", &size, &count, &sign, block, &size, &one, scatter, &size)
            first += count

    cdef void write(self, int row, int column, float value) noexcept nogil:
        cdef float *own = &self.z[row, 0]
        cdef double *line
        cdef double change = <double>value - own[column], weighted
        cdef Py_ssize_t j
        if self.has_groups:
            self.sums[self.groups[row], column] += change
        elif self.keeps_scatter and change != 0:
            line = &self.half[column + 1, 0]
            weighted = change * root_weights[weight_number(self.seed, row)] ** 2
            line[0] += weighted
            for j in range(self.z.shape[1]):
                line[j + 1] += weighted * own[j]
            line[column + 1] += weighted * change / 2
        own[column] = value
