"""Fills the gaps of scaled rows, under a Student-t model of the table.

The model sees z = (row - centre) factor, with a mean and a covariance S. With neighbours of
mean c, covariance L and weight w, it is the mixture of the two in the shares 1 : w. Its mean is
then mean + t (c - mean) for t = w / (1 + w), and its covariance is in proportion to

    S + w L + t (c - mean) (c - mean)'.

That is S + N'N, where N's rows are the neighbours less the point c - (c - mean) / sqrt(1 + w).
"""

import numpy as np

from ..reports import blank_reports

cimport cython
cimport numpy as cnp
from libc.math cimport isnan, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from ..arrays cimport matrix_data
from .conditional cimport (
    Mask, Model, Posterior, add_variances, clear_conditional_workspace, gap_mean, has_mask,
)
from .conditioner cimport (
    MAX_NEIGHBORS, Conditioner, Neighbors, order_by_mask, panel_width, shift_and_scale,
)
from ..scanning.estimator cimport Block, block_of
from ..native cimport SC_COLUMNS, SC_DISTANCES, sc_hit, sc_item, sc_matrix, sc_source
from ..parallel cimport allocate, release, run_tasks, threads_worth_using
from ..vectors cimport dot

cnp.import_array()

DEGREES_OF_FREEDOM = 8
# The model sees an entry as at most this many spreads from its centre, so that nothing overflows.
FARTHEST = 1e6

cdef double NU = DEGREES_OF_FREEDOM, LIMIT = FARTHEST
# A fill may leave its column's range by this share of it, and by this many times the largest share
# by which an observed entry of its row does. A regression on a rare value can be far off.
cdef double MARGIN = 0.25, EXTRAPOLATION = 2

cdef enum:
    # An expectation step adds up this many parts, so that no sum depends on the threads.
    N_PARTS = 8


cdef struct Step:
    void *kernel
    Block block
    const sc_hit *order
    double *distances
    double *variances  # a row for each part
    char *workspaces
    size_t workspace_bytes


@cython.final
cdef class FillKernel(Conditioner):
    """`frame` holds the centres, the factors, the least and the most z seen, and the mean.
    `source` scores the filled rows. `pool_gaps` has a bit for each entry of the neighbours, which
    is set if that was filled. Neighbours past its end count as complete."""

    cdef object frame
    cdef const double *centres
    cdef const double *factors
    cdef const double *lows
    cdef const double *highs
    cdef const double *mean
    cdef const uint8_t[:, ::1] pool_gaps

    def __cinit__(
        self, parts, n_neighbors, neighbor_weight, eps, pool, pool_gaps not None, frame,
        sc_source source,
    ):
        if pool_gaps.shape[1:] != ((self.n_features + 7) // 8,):
            raise ValueError("the neighbours' gaps do not match the model")
        self.pool_gaps = pool_gaps
        self.frame = frame
        self.centres = <double *>matrix_data(frame, cnp.NPY_DOUBLE, 5, self.n_features)
        self.factors = self.centres + self.n_features
        self.lows = self.factors + self.n_features
        self.highs = self.lows + self.n_features
        self.mean = self.highs + self.n_features
        self.source = source
        self.pool_source = SC_DISTANCES
        self.fills = True
        self.scratch_items += self.n_features if n_neighbors else 0

    cdef inline double seen(self, double item, Py_ssize_t j) noexcept nogil:
        """A column that was constant or empty says nothing of the others."""
        if self.lows[j] == self.highs[j] and not isnan(item):
            return self.lows[j]
        cdef double z = (item - self.centres[j]) * self.factors[j]
        return LIMIT if z > LIMIT else -LIMIT if z < -LIMIT else z

    cdef double share_known(self, Py_ssize_t row, const Mask *mask) noexcept nogil:
        """Of the query's gaps, in that row of the pool. So no row is its own neighbour."""
        cdef Py_ssize_t n_known = mask.n_missing, gap, j
        if not 0 <= row < self.pool_gaps.shape[0]:
            return row >= 0
        for gap in range(mask.n_missing):
            j = mask.missing[gap]
            n_known -= self.pool_gaps[row, j >> 3] >> (j & 7) & 1
        return <double>n_known / max(1, mask.n_missing)

    cdef const double *pool_queries(self, Block block, double *scratch) noexcept nogil:
        cdef Py_ssize_t d = self.n_features, q, j
        for q in range(block.count):
            for j in range(d):
                scratch[q * d + j] = self.seen(block.vectors[q * d + j], j)
        return scratch

    cdef void set_vectors(
        self, const double *query, const Mask *mask, const sc_hit *hits, sc_matrix vectors,
        double *notes,
    ) noexcept nogil:
        """The notes are the mixture's mean, and then w."""
        cdef Py_ssize_t d = self.n_features, k = self.model.n_neighbors, i, j
        cdef Py_ssize_t first = self.model.n_factors
        cdef double *origin = notes + d
        cdef double *top = sc_item(vectors, 0, first + k)
        cdef double[MAX_NEIGHBORS + 1] weights
        cdef double w = 0, pull
        memcpy(notes, self.mean, d * sizeof(double))
        if k:
            w = self.weigh(query, mask, hits, vectors, origin, weights)
            weighted_sum(vectors, first, weights, notes)
            pull = 1 / sqrt(1 + w)
            for j in range(d):
                origin[j] = notes[j] - (notes[j] - self.mean[j]) * pull
                notes[j] = self.mean[j] + (notes[j] - self.mean[j]) * (w / (1 + w))
            for i in range(k + 1):
                weights[i] = sqrt(w * weights[i])
            shift_and_scale(vectors, first, origin, weights)
        for j in range(d):
            top[j * SC_COLUMNS] = 0 if isnan(query[j]) else self.seen(query[j], j) - notes[j]
        notes[d] = w

    cdef double weigh(
        self, const double *query, const Mask *mask, const sc_hit *hits, sc_matrix vectors,
        double *row, double *weights,
    ) noexcept nogil:
        """Returns w. The weights add up to 1, unless that is 0. `row` is scratch."""
        cdef Py_ssize_t k = self.model.n_neighbors, i, j
        cdef double[MAX_NEIGHBORS + 1] misfits
        cdef double total = 0
        for j in range(self.n_features):
            row[j] = self.seen(query[j], j)
        measure_misfits(vectors, self.model.n_factors, row, mask, misfits)
        self.to_leads(misfits, weights)
        weights[k] = 0
        for i in range(k):
            weights[i] *= self.share_known(hits[i].id, mask)
            total += weights[i]
        for i in range(k if total else 0):
            weights[i] /= total
        return self.neighbor_weight * total / (total + 1)

    cdef double finish(self, double *query, Posterior posterior, double *notes) noexcept nogil:
        """A t model scales the covariance by how far out the observed entries lie."""
        cdef const Mask *mask = posterior.mask
        cdef Py_ssize_t i, j
        cdef double excess = 0, z, room
        for i in range(mask.n_observed):
            j = mask.observed[i]
            z = self.seen(query[j], j)
            if not self.lows[j] <= z <= self.highs[j]:
                z = max(self.lows[j] - z, z - self.highs[j])
                excess = max(excess, z / max(1.0, self.highs[j] - self.lows[j]))
        for i in range(mask.n_missing):
            j = mask.missing[i]
            z = notes[j] + gap_mean(posterior, i)
            room = (MARGIN + EXTRAPOLATION * excess) * (self.highs[j] - self.lows[j])
            z = min(max(z, self.lows[j] - room), self.highs[j] + room)
            query[j] = self.centres[j] + z / self.factors[j]
        cdef double square = posterior.distance * posterior.distance
        return (NU / (1 + notes[self.n_features]) + square) / (NU + mask.n_observed)

    def expect(self, rows, int n_threads):
        """EM's expectation step for a sketch. It fills the rows, and returns their Mahalanobis
        distances and the sum of their gaps' variances."""
        cdef Py_ssize_t m = len(rows), d = self.n_features
        if self.model.n_neighbors:
            raise ValueError("an expectation step has no neighbours")
        arrays = rows, blank_reports(m), np.empty((m, 2))
        cdef Block block = block_of(arrays, d, n_threads)
        cdef cnp.ndarray distances = np.empty(m), variances = np.zeros((<int>N_PARTS, d))
        n_threads = threads_worth_using(min(n_threads, <int>N_PARTS), m * self.work_per_query)
        cdef Step step = Step(
            <void *>self, block, order_by_mask(block, d), <double *>distances.data,
            <double *>variances.data, <char *>allocate(n_threads * self.workspace_bytes()),
            self.workspace_bytes(),
        )
        with nogil:
            run_tasks(expect_part, &step, N_PARTS, n_threads)
        release(step.workspaces)
        return distances, variances.sum(axis=0)


cdef void measure_misfits(
    sc_matrix vectors, Py_ssize_t first, const double *z, const Mask *mask, double *misfits
) noexcept nogil:
    """The mean squared difference from z, for the columns from `first` on."""
    cdef double[SC_COLUMNS] squares
    cdef const double *line
    cdef double item
    cdef Py_ssize_t width, i, j
    while first < vectors.n_columns:
        width = panel_width(vectors, first)
        memset(squares, 0, sizeof(squares))
        for j in range(mask.n_observed):
            line = sc_item(vectors, mask.observed[j], first)
            item = z[mask.observed[j]]
            for i in range(width):
                squares[i] += (line[i] - item) * (line[i] - item)
        for i in range(width):
            misfits[i] = squares[i] / max(1, mask.n_observed)
        first += width
        misfits += width


cdef void weighted_sum(
    sc_matrix vectors, Py_ssize_t first, const double *weights, double *out
) noexcept nogil:
    """Of the columns from `first` on."""
    cdef Py_ssize_t width, j
    memset(out, 0, vectors.n_rows * sizeof(double))
    while first < vectors.n_columns:
        width = panel_width(vectors, first)
        for j in range(vectors.n_rows):
            out[j] += dot(sc_item(vectors, j, first), weights, width)
        first += width
        weights += width


cdef void expect_part(void *context, Py_ssize_t part, int thread) noexcept nogil:
    """Rows that share a mask add their variances once."""
    cdef const Step *step = <const Step *>context
    cdef const Model *model = &(<FillKernel>step.kernel).model
    cdef Py_ssize_t d = model.n_features, n_alike = 0, i, q
    cdef Py_ssize_t end = step.block.count * (part + 1) // N_PARTS
    cdef void *workspace = step.workspaces + thread * step.workspace_bytes
    cdef Posterior posterior
    cdef double scale
    clear_conditional_workspace(workspace)
    for i in range(step.block.count * part // N_PARTS, end):
        q = step.order[i].id
        posterior = (<FillKernel>step.kernel).condition_one(
            step.block.vectors + q * d, Neighbors(NULL, NULL), workspace, True, &scale
        )
        step.distances[q] = posterior.distance
        n_alike += 1
        if i + 1 == end or not has_mask(
            step.block.vectors + step.order[i + 1].id * d, d, posterior.mask
        ):
            add_variances(model, posterior, n_alike, step.variances + part * d)
            n_alike = 0
