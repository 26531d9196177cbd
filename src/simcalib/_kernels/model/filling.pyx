"""Fills the gaps of rows, under a Student-t model of the table.

The model sees z = (row - centre) factor, with a mean and a covariance S. With neighbours of
mean c, covariance L and weight w, it is the mixture of the two in the shares 1 : w. Its mean is
then mean + t (c - mean) for t = w / (1 + w), and its covariance is in proportion to

    S + w L + t (c - mean) (c - mean)'.

That is S + N'N, where N's rows are the neighbours less the point c - (c - mean) / sqrt(1 + w).
"""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN, isnan, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from ..arrays cimport matrix_data
from ..native cimport SC_COLUMNS, SC_DISTANCES, sc_hit, sc_item, sc_matrix
from ..vectors cimport dot
from .conditional cimport Mask, Model, Posterior, condition, gap_mean, take_vectors
from .conditioner cimport MAX_NEIGHBORS, Conditioner, panel_width, shift_and_scale

cnp.import_array()

DEGREES_OF_FREEDOM = 8
# The model sees an entry as at most this many spreads from its centre, so that nothing overflows.
FARTHEST = 1e6

cdef double NU = DEGREES_OF_FREEDOM, LIMIT = FARTHEST
# A fill may leave its column's range by this share of it, and by this many times the largest share
# by which an observed entry of its row does. A regression on a rare value can be far off.
cdef double MARGIN = 0.25, EXTRAPOLATION = 2


# One of the rows that `Scale.for_kernel` makes. All but the first two are in the model's units.
cdef struct Column:
    double centre, factor, low, high, average, low_fence, high_fence, far_low, far_high


@cython.final
cdef class FillKernel(Conditioner):
    """`pool_gaps` has a bit for each entry of the neighbours, which is set if that was filled.
    Neighbours past its end count as complete."""

    cdef object scale, location
    cdef const Column *columns
    cdef const double *mean
    cdef const uint8_t[:, ::1] pool_gaps

    def __cinit__(
        self, parts, n_neighbors, neighbor_weight, eps, pool, pool_gaps not None, scale, mean
    ):
        cdef Py_ssize_t d = self.n_features
        if pool_gaps.shape[1:] != ((d + 7) // 8,):
            raise ValueError("the neighbours' gaps do not match the model")
        self.pool_gaps = pool_gaps
        self.scale, self.location = scale, mean
        self.columns = <Column *>matrix_data(
            scale, cnp.NPY_DOUBLE, d, sizeof(Column) // sizeof(double)
        )
        self.mean = <double *>matrix_data(mean, cnp.NPY_DOUBLE, 1, d)
        self.pool_source = SC_DISTANCES
        self.fills = True
        self.scratch_items += d if n_neighbors else 0

    cdef double *standardize(self, double *rows, Py_ssize_t count, double *scratch) noexcept nogil:
        """An outlier becomes a gap. A column that was constant or empty says nothing of others."""
        cdef Py_ssize_t d = self.n_features, q, j
        cdef const Column *column
        cdef double z
        for q in range(count):
            for j in range(d):
                column = self.columns + j
                z = (rows[q * d + j] / 2 - column.centre / 2) * (2 * column.factor)
                if column.low == column.high and not isnan(z):
                    z = column.low
                elif (z < column.low_fence) | (z > column.high_fence):
                    z = NAN
                scratch[q * d + j] = LIMIT if z > LIMIT else -LIMIT if z < -LIMIT else z
        return scratch

    cdef double share_known(self, Py_ssize_t row, const Mask *mask) noexcept nogil:
        """Of the query's gaps, in that row of the pool. So no row is its own neighbour."""
        cdef Py_ssize_t n_known = mask.n_missing, gap, j
        if not 0 <= row < self.pool_gaps.shape[0]:
            return row >= 0
        for gap in range(mask.n_missing):
            j = mask.missing[gap]
            n_known -= self.pool_gaps[row, j >> 3] >> (j & 7) & 1
        return <double>n_known / max(1, mask.n_missing)

    cdef void set_vectors(
        self, const double *z, const Mask *mask, const sc_hit *hits, sc_matrix vectors,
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
            w = self.weigh(z, mask, hits, vectors, weights)
            weighted_sum(vectors, first, weights, notes)
            pull = 1 / sqrt(1 + w)
            for j in range(d):
                origin[j] = notes[j] - (notes[j] - self.mean[j]) * pull
                notes[j] = self.mean[j] + (notes[j] - self.mean[j]) * (w / (1 + w))
            for i in range(k + 1):
                weights[i] = sqrt(w * weights[i])
            shift_and_scale(vectors, first, origin, weights)
        for j in range(d):
            top[j * SC_COLUMNS] = 0 if isnan(z[j]) else z[j] - notes[j]
        notes[d] = w

    cdef double weigh(
        self, const double *z, const Mask *mask, const sc_hit *hits, sc_matrix vectors,
        double *weights,
    ) noexcept nogil:
        """Returns w. The weights add up to 1, unless that is 0."""
        cdef Py_ssize_t k = self.model.n_neighbors, i
        cdef double[MAX_NEIGHBORS + 1] distances
        cdef double total = 0
        measure_distances(vectors, self.model.n_factors, z, mask, distances)
        self.to_margins(distances, weights)
        weights[k] = 0
        for i in range(k):
            weights[i] *= self.share_known(hits[i].id, mask)
            total += weights[i]
        for i in range(k if total else 0):
            weights[i] /= total
        return self.neighbor_weight * total / (total + 1)

    cdef double finish(self, double *z, Posterior posterior, double *notes) noexcept nogil:
        """A t model scales the covariance by how far out the observed entries lie."""
        cdef const Mask *mask = posterior.mask
        cdef const Column *column
        cdef Py_ssize_t i, j
        cdef double excess = 0, beyond, fill, room
        for i in range(mask.n_observed):
            j = mask.observed[i]
            column = self.columns + j
            beyond = max(column.low - z[j], z[j] - column.high)
            if beyond > 0:
                excess = max(excess, beyond / max(1.0, column.high - column.low))
        for i in range(mask.n_missing):
            j = mask.missing[i]
            column = self.columns + j
            fill = notes[j] + gap_mean(posterior, i) if mask.n_observed else column.average
            room = (MARGIN + EXTRAPOLATION * excess) * (column.high - column.low)
            z[j] = min(max(fill, column.low - room), column.high + room)
        cdef double square = posterior.distance * posterior.distance
        return (NU / (1 + notes[self.n_features]) + square) / (NU + mask.n_observed)

    cdef void write_back(self, double *z, Mask *mask, double *query) noexcept nogil:
        cdef Py_ssize_t n_far = 0, i, j
        for i in range(mask.n_missing if self.model.n_neighbors else 0):
            j = mask.missing[i]
            n_far += (z[j] < self.columns[j].far_low) | (z[j] > self.columns[j].far_high)
        if n_far:
            self.limit_far_fills(z, mask)
        for i in range(mask.n_missing):
            j = mask.missing[i]
            if isnan(query[j]):
                query[j] = 2 * (self.columns[j].centre / 2 + z[j] / 2 / self.columns[j].factor)

    cdef void limit_far_fills(self, double *z, Mask *mask) noexcept nogil:
        """In a heavy tail, one neighbour can make a fill of 70 deviations. So a far fill goes only
        as far as the regression alone takes it."""
        cdef Model alone = self.model
        cdef double *cursor = mask.scratch
        cdef Py_ssize_t i, j
        cdef double plain
        alone.n_neighbors = 0
        cdef sc_matrix vectors = take_vectors(&alone, &cursor)
        for i in range(mask.n_observed):
            j = mask.observed[i]
            sc_item(vectors, j, alone.n_factors)[0] = z[j] - self.mean[j]
        cdef Posterior posterior = condition(&alone, mask, vectors, cursor, mask.itemsize == 8)
        for i in range(mask.n_missing):
            j = mask.missing[i]
            plain = self.mean[j] + gap_mean(posterior, i)
            z[j] = max(z[j], min(plain, self.columns[j].far_low))
            z[j] = min(z[j], max(plain, self.columns[j].far_high))


cdef void measure_distances(
    sc_matrix vectors, Py_ssize_t first, const double *z, const Mask *mask, double *distances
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
            distances[i] = squares[i] / max(1, mask.n_observed)
        first += width
        distances += width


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
