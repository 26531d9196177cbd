"""One step of a chain: a regression among the donors, and the draws of the gaps that it matches."""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dpotrf, dpotrs, dtrtri

from ..lapack cimport gemm
from ..vectors cimport dot
from .chance cimport mixed, uniform
from .rows cimport BLOCK, Rows, Span
from .tree cimport Bounds, Item, Node, Tree, build, match

# In residual deviations. It spreads the gaps over all the donors whose predictions are tied.
cdef double JITTER = 0.01


cdef class Matcher:
    """A regression among the `donors`, which are rising numbers of the `rows`, and their
    predictions. It predicts the last `n_targets` of the `columns` from the others.

    The ridge is that of prior.pyx at its least: a row of residual noise for each predictor.
    Each row adds `least_noise` to a standard column, so that the scatter has a Cholesky factor.
    """

    cdef Rows rows
    cdef const int[::1] columns
    cdef Span span  # what it reads of a row: its columns, or all if the rows keep their scatter
    cdef int n_targets, n_donors
    cdef double[:, ::1] slopes  # (targets, 1 + span), in residual deviations
    cdef int[:, ::1] points, nodes  # the memory of the tree
    cdef Tree tree

    def __init__(
        self, Rows rows, const int[::1] donors, columns, int n_targets, double least_noise
    ):
        cdef int n = len(donors), info
        if not (n > 0 and 0 < n_targets <= len(columns)):
            raise ValueError("a matcher needs a donor and a target")
        self.rows, self.columns, self.n_donors, self.n_targets = rows, columns, n, n_targets
        self.span = Span(&self.columns[0], len(columns))
        if rows.keeps_scatter:
            self.span = Span(NULL, rows.z.shape[1])
        cdef Py_ssize_t size = self.span.count + 1, i = 0
        self.slopes = np.zeros((n_targets, size))
        self.points = np.empty((n, n_targets + 1), np.intc)
        self.nodes = np.empty((n, sizeof(Node) // sizeof(int)), np.intc)
        self.tree = Tree(
            <Item *>&self.points[0, 0], <Node *>&self.nodes[0, 0], n, n_targets, 0, 0, rows.seed
        )
        cdef double[::1] spare = np.empty(2 * size * max(size, <Py_ssize_t>BLOCK))
        cdef double *other = &spare[len(spare) // 2]
        with nogil:
            self.find_scatter(&donors[0], other, &spare[0])
            info = self.solve(&spare[0], least_noise, other)
            while i < n:
                self.predict(
                    rows, &donors[i], min(BLOCK, n - i), n - i, NULL, ~rows.seed, &spare[0],
                    <Item *>&self.points[i, 0],
                )
                i += BLOCK
            build(&self.tree, &spare[0])
        if info != 0:
            raise np.linalg.LinAlgError("the scatter matrix is not positive definite")

    cdef inline int place_of(self, int k) noexcept nogil:
        """Where a block has number k of 1 and its columns."""
        return k if k == 0 or self.span.columns != NULL else self.columns[k - 1] + 1

    cdef void find_scatter(self, const int *donors, double *spare, double *out) noexcept nogil:
        """The donors' weighted one, of 1 and its columns. If they are most of the rows, it is the
        kept scatter less that of the others, whose numbers borrow the memory of the nodes."""
        cdef int size = self.span.count + 1, n = self.rows.z.shape[0], count = 0, i, j, a, b
        cdef int *others = <int *>self.tree.nodes
        cdef bint subtracts = self.rows.keeps_scatter and self.n_donors > n // 2
        memset(out, 0, <size_t>size * size * sizeof(double))
        if subtracts:
            for i in range(n):
                others[count] = i
                count += i - count == self.n_donors or donors[i - count] != i
            self.rows.add_scatter(others, count, self.span, -1, spare, out)
        else:
            self.rows.add_scatter(donors, self.n_donors, self.span, 1, spare, out)
        count = self.columns.shape[0] + 1
        for i in range(count):
            for j in range(i + 1):
                a, b = self.place_of(i), self.place_of(j)
                spare[i * count + j] = out[max(a, b) * size + min(a, b)]
                if subtracts:
                    spare[i * count + j] += self.rows.half[a, b] + self.rows.half[b, a]
        memcpy(out, spare, <size_t>count * count * sizeof(double))

    cdef int solve(self, double *scatter, double least_noise, double *spare) noexcept nogil:
        """Sets the slopes, and returns LAPACK's status."""
        cdef int size = self.columns.shape[0] + 1, k = size - self.n_targets, info = 0, i, j
        cdef double n = scatter[0], square, variance
        cdef double *target
        for i in range(1, size):
            scatter[i * size + i] += least_noise * (self.rows.z.shape[0] + scatter[i * size + i])
        # With S = U'U, column i has the residual variance 1 / (n |row i of U^-1|^2).
        memcpy(spare, scatter, <size_t>size * size * sizeof(double))
        dpotrf("U", &size, spare, &size, &info)
        if info != 0:
            return info
        dtrtri("U", "N", &size, spare, &size, &info)
        for i in range(1, k):
            square = 0
            for j in range(i, size):
                square += spare[j * size + i] * spare[j * size + i]
            scatter[i * size + i] += (k - 1) / (n * square)
        dpotrf("U", &k, scatter, &size, &info)
        if info != 0:
            return info
        memcpy(spare, scatter + k * size, <size_t>self.n_targets * size * sizeof(double))
        dpotrs("U", &k, &self.n_targets, scatter, &size, spare, &size, &info)
        for i in range(self.n_targets):
            target = scatter + (k + i) * size
            variance = max((target[k + i] - dot(target, spare + i * size, k)) / n, least_noise)
            for j in range(k):
                self.slopes[i, self.place_of(j)] = spare[i * size + j] / sqrt(variance)
        return info

    cdef void predict(
        self, Rows rows, const int *numbers, int count, int n_left, const uint64_t *keys,
        uint64_t seed, double *spare, Item *points,
    ) noexcept nogil:
        """The points of a block of rows, as a tree has them. Without keys, it takes the numbers."""
        cdef int size = self.span.count + 1, width = self.n_targets, i, j
        cdef double *found = spare + BLOCK * size
        cdef double jitter
        rows.read(numbers, count, n_left, self.span, False, spare)
        gemm(False, True, count, width, size, spare, &self.slopes[0, 0], found)
        for i in range(count):
            jitter = JITTER * uniform(mixed(seed, numbers[i] if keys == NULL else keys[numbers[i]]))
            for j in range(width):
                points[j].x = found[i * width + j] + jitter
            points[width].row = numbers[i]
            points += width + 1

    def draw(
        self, Rows rows, const int[::1] takers, const uint64_t[::1] keys, uint64_t seed, bounds=None
    ):
        """Write a donor's targets to each of the `takers` among the `rows`, and return the donors.

        `keys` has one for each of those rows. `bounds` is a value for each of its own, and the ends
        (takers, 2) within which that of a taker's donor must lie. Some donor's has to.
        """
        cdef Py_ssize_t n = len(takers), first = 0
        cdef int width = self.n_targets, count, column, i, j
        cdef int[::1] donors = np.empty(n, np.intc)
        cdef double[::1] spare = np.empty(BLOCK * (width + self.span.count + 1))
        cdef int[::1] memory = np.empty(BLOCK * (width + 1), np.intc)
        cdef Item *points = <Item *>&memory[0]
        cdef const double[:] values = None
        cdef const double[:, ::1] ends = None
        cdef Bounds within = Bounds(NULL, 0, NULL)
        if bounds is not None:
            values, ends = bounds
            within = Bounds(<const char *>&values[0], values.strides[0], NULL)
        cdef double[BLOCK] chances
        with nogil:
            while first < n:
                # In groups, each draw changes the means that the next may see.
                count = 1 if rows.has_groups else min(BLOCK, n - first)
                self.predict(
                    rows, &takers[first], count, n - first, &keys[0], seed, &spare[0], points
                )
                for i in range(count):
                    chances[i] = uniform(mixed(~seed, keys[takers[first + i]]))
                if within.values != NULL:
                    within.ends = &ends[first, 0]
                match(&self.tree, points, chances, count, within, &donors[first])
                for j in range(width):
                    column = self.columns[self.columns.shape[0] - width + j]
                    for i in range(count):
                        points[i].x = self.rows.z[donors[first + i], column]
                    for i in range(count):
                        rows.write(takers[first + i], column, points[i].x)
                first += count
        return donors.base
