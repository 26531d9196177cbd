"""Fills the gaps of rows, under a Gaussian model of the table.

The model sees z = (transformed row - centre) factor, with a mean and a covariance S. With
neighbours of mean c, covariance L and weight w, it is the mixture of the two in the shares 1 : w.
Its mean is then mean + t (c - mean) for t = w / (1 + w), and its covariance is in proportion to

    S + w L + t (c - mean) (c - mean)'.

That is S + N'N, where N's rows are the neighbours less the point c - (c - mean) / sqrt(1 + w).
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX_EXP
from libc.math cimport INFINITY, NAN, copysign, expm1, fabs, isnan, log1p, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from ..arrays cimport matrix_data, output_data
from ..native cimport SC_COLUMNS, SC_DISTANCES, sc_hit, sc_item, sc_matrix
from ..vectors cimport dot, scaled_norm
from .conditional cimport (
    Eliminated, Mask, Model, Posterior, clear_conditional_workspace, eliminate, gap_mean, mask_of,
    posterior_of, take_vectors,
)
from .conditioner cimport MAX_NEIGHBORS, Conditioner, panel_width, shift_and_scale

cnp.import_array()

# The model sees an entry as at most this many spreads from its centre, so that nothing overflows.
FARTHEST = 1e6

cdef double LIMIT = FARTHEST
# A fill may leave its column's range by this share of it, and by this many times the largest share
# by which an observed entry of its row does. A regression on a rare value can be far off.
cdef double MARGIN = 0.25, EXTRAPOLATION = 2


# As in _model/columns/transforms.py.
cdef enum:
    NO_TRANSFORM
    ROOT
    LOGARITHM


# The fields of a `Transforms`, and then the rows of `Scale.for_kernel`.
cdef struct Column:
    double kind, origin, rate
    double centre, factor, low, high, average, low_fence, high_fence
    double floor, is_discrete, widening, total, span, reach


@cython.final
cdef class FillKernel(Conditioner):
    """The compiled form of a `TableModel`.

    `pool_gaps` has a bit for each entry of the neighbours, which is set if that was filled.
    Neighbours past its end count as complete. `columns` (d, 16) has a `Column` in each row, and
    `mean` the shape (1, d). A row's variances are scaled as by a Student-t of `row_degrees`
    degrees of freedom. The rest is as in `TableModel`.
    """

    cdef object arrays
    cdef const Column *columns
    cdef const double *mean
    cdef const uint8_t[:, ::1] pool_gaps
    cdef double row_degrees, variance_factor, variance_weight

    def __cinit__(
        self, parts, n_neighbors, neighbor_weight, eps, pool, pool_gaps not None, columns, mean,
        double row_degrees, double variance_factor, double variance_weight,
    ):
        cdef Py_ssize_t d = self.n_features, j
        if pool_gaps.shape[1:] != ((d + 7) // 8,):
            raise ValueError("the neighbours' gaps do not match the model")
        self.pool_gaps = pool_gaps
        self.arrays = columns, mean
        self.columns = <Column *>matrix_data(
            columns, cnp.NPY_DOUBLE, d, sizeof(Column) // sizeof(double)
        )
        self.needs_variances = variance_weight > 0
        for j in range(d):
            if not 0 <= self.columns[j].span <= j + 1:
                raise ValueError("a category reaches past the columns")
            self.needs_variances |= self.columns[j].kind != NO_TRANSFORM
        self.mean = <double *>matrix_data(mean, cnp.NPY_DOUBLE, 1, d)
        self.row_degrees, self.variance_factor = row_degrees, variance_factor
        self.variance_weight = variance_weight
        self.pool_source = SC_DISTANCES
        self.fills = True
        self.scratch_items += d if n_neighbors else 0

    def restore(self, rows, fills, deviations):
        """As `run`, for conditioning that was done elsewhere, without neighbours. In the model's
        units, `fills` has each gap's mean about the model's, and `deviations` its variance.
        All three have the shape (m, d). The variances are not scaled by the row."""
        cdef Py_ssize_t m = len(rows), d = self.n_features, i, j
        cdef double *query = <double *>output_data(rows, cnp.NPY_DOUBLE, m, d)
        cdef const double *means = <double *>matrix_data(fills, cnp.NPY_DOUBLE, m, d)
        cdef double *variances = <double *>output_data(deviations, cnp.NPY_DOUBLE, m, d)
        cdef double[::1] memory = np.empty(sizeof(Mask) + 9 * d + 2 * SC_COLUMNS)
        cdef double *z = &memory[0]
        cdef Mask *mask = <Mask *>(z + d)
        if self.model.n_dense or self.model.n_neighbors:
            raise ValueError("only a model of factors alone is conditioned elsewhere")
        with nogil:
            for _ in range(m):
                clear_conditional_workspace(mask)
                mask_of(&self.model, self.standardize(query, 1, z), mask)
                for i in range(mask.n_missing):
                    j = mask.missing[i]
                    z[j] = self.mean[j] + means[j]
                self.keep_in_range(z, mask)
                for i in range(mask.n_observed):
                    variances[mask.observed[i]] = 0
                self.write_back(z, mask, variances, query)
                query, means, variances = query + d, means + d, variances + d

    cdef double *standardize(self, double *rows, Py_ssize_t count, double *scratch) noexcept nogil:
        """An outlier becomes a gap. A column that was constant or empty says nothing of others."""
        cdef Py_ssize_t d = self.n_features, q, j
        cdef const Column *column
        cdef double z
        for q in range(count):
            for j in range(d):
                column = self.columns + j
                z = rows[q * d + j]
                if column.kind != NO_TRANSFORM:
                    z = transformed(column, z)
                z = (z / 2 - column.centre / 2) * (2 * column.factor)
                if column.low == column.high and not isnan(z):
                    z = column.low
                elif (z < column.low_fence) | (z > column.high_fence):
                    z = NAN
                scratch[q * d + j] = LIMIT if z > LIMIT else -LIMIT if z < -LIMIT else z
                if column.span:
                    self.hide_unknown_level(j, scratch + q * d)
        return scratch

    cdef void hide_unknown_level(self, Py_ssize_t last, double *z) noexcept nogil:
        """The category that ends at this column is a gap, unless it has a level that was fitted."""
        cdef Py_ssize_t first = last + 1 - <Py_ssize_t>self.columns[last].span, j
        for j in range(first, last + 1):
            if z[j] > (self.columns[j].low + self.columns[j].high) / 2:
                return
        for j in range(first, last + 1):
            z[j] = NAN if self.columns[j].low < self.columns[j].high else z[j]

    cdef double share_known(self, Py_ssize_t row, const Mask *mask) noexcept nogil:
        """Of the query's gaps, in that row of the pool. So no row is its own neighbour. Nor is one
        that has none of the query's observed entries, whose nearness is only that of its fills.
        A constant column makes no row near."""
        cdef Py_ssize_t n_known = mask.n_missing, gap, j
        if not 0 <= row < self.pool_gaps.shape[0]:
            return row >= 0
        for gap in range(mask.n_missing):
            j = mask.missing[gap]
            n_known -= self.pool_gaps[row, j >> 3] >> (j & 7) & 1
        for gap in range(mask.n_observed):
            j = mask.observed[gap]
            if self.columns[j].low == self.columns[j].high:
                continue
            if not self.pool_gaps[row, j >> 3] >> (j & 7) & 1:
                return <double>n_known / max(1, mask.n_missing)
        return 0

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
        # Rows that match the query tie however many they are, and the pool's order, which is
        # random, picks among them. So they keep a margin even if a match was left out.
        distances[k] = max(distances[k], self.rounding * self.rounding)
        self.to_margins(distances, weights)
        weights[k] = 0
        for i in range(k):
            weights[i] *= self.share_known(hits[i].id, mask)
            total += weights[i]
        for i in range(k if total else 0):
            weights[i] /= total
        return self.neighbor_weight * total / (total + 1)

    cdef double finish(self, double *z, Posterior posterior, double *notes) noexcept nogil:
        """The covariance is scaled by how far out the observed entries lie."""
        cdef const Mask *mask = posterior.mask
        cdef double w = notes[self.n_features], square = posterior.distance * posterior.distance
        cdef Py_ssize_t i
        for i in range(mask.n_missing):
            z[mask.missing[i]] = notes[mask.missing[i]] + gap_mean(posterior, i)
        self.keep_in_range(z, mask)
        return (1 / (1 + w) + square / self.row_degrees) / (1 + mask.n_observed / self.row_degrees)

    cdef void keep_in_range(self, double *z, const Mask *mask) noexcept nogil:
        """Clip the fills to about their columns' ranges. An empty row gets the averages."""
        cdef const Column *column
        cdef Py_ssize_t i, j
        cdef double excess = 0, beyond, room
        for i in range(mask.n_observed):
            j = mask.observed[i]
            column = self.columns + j
            beyond = max(column.low - z[j], z[j] - column.high)
            if beyond > 0:
                excess = max(excess, beyond / max(1.0, column.high - column.low))
        for i in range(mask.n_missing):
            j = mask.missing[i]
            column = self.columns + j
            room = MARGIN * (column.kind == NO_TRANSFORM) + EXTRAPOLATION * excess
            room *= 0 if column.is_discrete else column.high - column.low
            z[j] = z[j] if mask.n_observed else column.average
            z[j] = min(max(z[j], column.low - room), column.high + room)

    cdef double write_back(
        self, double *z, Mask *mask, double *variances, double *query
    ) noexcept nogil:
        """The deviations are still to be multiplied by the root of `variance_factor`."""
        cdef Py_ssize_t n_far = 0, i, j
        cdef double factor = self.variance_factor, unit, variance = 0
        cdef const Column *column
        for i in range(mask.n_missing if self.model.n_neighbors else 0):
            j = mask.missing[i]
            n_far += fabs(z[j] - self.mean[j]) > self.columns[j].reach
        if n_far:
            self.limit_far_fills(z, mask)
        for i in range(mask.n_missing):
            j = mask.missing[i]
            column = self.columns + j
            if variances != NULL:
                variance, variances[j] = variances[j], 0
            if not isnan(query[j]):
                continue
            query[j] = restored(column, z[j], variance if mask.n_observed else 0, &unit)
            if variances != NULL and column.low < column.high:
                variances[j] = sqrt(variance * column.widening) * unit
            if column.span:
                self.to_probabilities(j, query, variances, factor)
        if self.variance_weight == 0:
            return 0
        cdef double length = scaled_norm(variances, self.n_features, &unit)
        return sqrt(self.variance_weight * factor) * length / unit

    cdef void to_probabilities(
        self, Py_ssize_t last, double *query, double *deviations, double factor
    ) noexcept nogil:
        """For the category that ends at this column. The nearest probabilities are the fills less
        one shift, or 0 (Michelot, 1986). An indicator's variance is then p (1 - p). A level that
        no fitted row had gets 0."""
        cdef Py_ssize_t first = last + 1 - <Py_ssize_t>self.columns[last].span, count, j
        cdef double total = self.columns[last].total, shift = -INFINITY, excess
        for j in range(first, last + 1):
            if self.columns[j].low == self.columns[j].high and query[j] < total / 2:
                query[j] = -INFINITY
        while True:
            count, excess = 0, -total
            for j in range(first, last + 1):
                count += query[j] > shift
                excess += query[j] if query[j] > shift else 0
            if not (count and excess / count > shift):
                break
            shift = excess / count
        for j in range(first, last + 1):
            query[j] = min(max(query[j] - shift, 0.0), total)
            if deviations != NULL:
                deviations[j] = sqrt(query[j] * (total - query[j]) / factor)

    cdef void limit_far_fills(self, double *z, Mask *mask) noexcept nogil:
        """In a heavy tail, one neighbour can make a fill of 70 deviations. So a far fill goes only
        as far as the regression alone takes it."""
        cdef Model alone = self.model
        cdef double *cursor = mask.scratch
        cdef Py_ssize_t i, j
        cdef double plain, reach
        alone.n_neighbors = 0
        cdef sc_matrix vectors = take_vectors(&alone, 1, &cursor)
        for i in range(mask.n_observed):
            j = mask.observed[i]
            sc_item(vectors, j, alone.n_factors)[0] = z[j] - self.mean[j]
        cdef Eliminated found = eliminate(&alone, mask, vectors, &cursor, mask.itemsize == 8)
        cdef Posterior posterior = posterior_of(mask, found, 0, cursor)
        for i in range(mask.n_missing):
            j = mask.missing[i]
            plain, reach = gap_mean(posterior, i), self.columns[j].reach
            z[j] = max(z[j], self.mean[j] + min(plain, -reach))
            z[j] = min(z[j], self.mean[j] + max(plain, reach))


cdef double transformed(const Column *column, double x) noexcept nogil:
    """Past the origin, where no fitted entry lay, each goes on rising."""
    cdef double u = (x / 2 - column.origin / 2) * (2 * column.rate)
    if column.kind == ROOT:
        return copysign(sqrt(fabs(u)), u)
    return log1p(u) if u > 0 else u


cdef double restored(const Column *column, double z, double variance, double *unit) noexcept nogil:
    """The mean, in the table's units, of an entry with this mean and variance in the model's.
    `unit` is set to what takes its deviation there."""
    cdef double y = 2 * (column.centre / 2 + z / 2 / column.factor), u, top
    unit[0] = 1 / column.factor
    if column.kind == NO_TRANSFORM:
        return max(y, column.floor)
    variance *= unit[0] * unit[0]
    top = max(y, column.centre + column.high / column.factor)
    if column.kind == ROOT:
        u = min(y * fabs(y) + variance, top * top)
        unit[0] *= sqrt(4 * y * y + 2 * variance)
    else:
        y = min(y + variance / 2, top, DBL_MAX_EXP / 4.0)  # whose exp is far from overflow
        u = expm1(y) if y > 0 else y
        unit[0] *= 1 + max(u, 0.0)
    unit[0] /= fabs(column.rate)
    return max(2 * (column.origin / 2 + u / 2 / column.rate), column.floor)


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
