"""Fills the gaps of rows, under a Student-t model of the table.

The model sees z = (transformed row - centre) factor, with a mean and a covariance S. With
neighbours of mean c, covariance L and weight w, it is the mixture of the two in the shares 1 : w.
Its mean is then mean + t (c - mean) for t = w / (1 + w), and its covariance is in proportion to

    S + w L + t (c - mean) (c - mean)'.

That is S + N'N, where N's rows are the neighbours less the point c - (c - mean) / sqrt(1 + w).
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, copysign, expm1, fabs, isnan, log1p, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from ..arrays cimport matrix_data, output_data, vector_data
from ..native cimport SC_COLUMNS, SC_DISTANCES, sc_hit, sc_item, sc_matrix
from ..vectors cimport dot, scaled_norm
from .conditional cimport (
    Mask, Model, Posterior, clear_conditional_workspace, condition, gap_mean, mask_of, take_vectors
)
from .conditioner cimport MAX_NEIGHBORS, Conditioner, panel_width, shift_and_scale

cnp.import_array()

DEGREES_OF_FREEDOM = 8
# The model sees an entry as at most this many spreads from its centre, so that nothing overflows.
FARTHEST = 1e6

cdef double NU = DEGREES_OF_FREEDOM, LIMIT = FARTHEST
# A fill may leave its column's range by this share of it, and by this many times the largest share
# by which an observed entry of its row does. A regression on a rare value can be far off.
cdef double MARGIN = 0.25, EXTRAPOLATION = 2

# exp of this is far from overflow.
cdef double MOST_EXPONENT = 300


# As in _model/transforms.py.
cdef enum:
    NO_TRANSFORM
    ROOT
    LOGARITHM


# The fields of a `Transforms`, and then those of a `Scale`.
cdef struct Column:
    double kind, origin, rate
    double centre, factor, low, high, average, low_fence, high_fence, far_low, far_high
    double floor, marginal, rarity, count, total, span


@cython.final
cdef class FillKernel(Conditioner):
    """`pool_gaps` has a bit for each entry of the neighbours, which is set if that was filled.
    Neighbours past its end count as complete. `factors` is the table of a `VarianceFactors`.
    The rest is as in `TableModel`."""

    cdef object arrays
    cdef const Column *columns
    cdef const double *mean
    cdef const double *factors
    cdef Py_ssize_t n_factors
    cdef const uint8_t[:, ::1] pool_gaps
    cdef const double[::1] priors  # the columns' variances, without the ridge
    cdef double ridge, prior_share, variance_weight

    def __cinit__(
        self, parts, n_neighbors, neighbor_weight, eps, pool, pool_gaps not None, columns, mean,
        factors, double ridge, double prior_share, double variance_weight,
    ):
        cdef Py_ssize_t d = self.n_features
        if pool_gaps.shape[1:] != ((d + 7) // 8,) or len(factors) == 0:
            raise ValueError("the neighbours' gaps, or the factors, do not match the model")
        self.pool_gaps = pool_gaps
        self.arrays = columns, mean, factors
        self.columns = <Column *>matrix_data(
            columns, cnp.NPY_DOUBLE, d, sizeof(Column) // sizeof(double)
        )
        if not np.all((columns[:, -1] >= 0) & (columns[:, -1] <= np.arange(1, d + 1))):
            raise ValueError("a category reaches past the columns")
        self.mean = <double *>matrix_data(mean, cnp.NPY_DOUBLE, 1, d)
        self.factors = <double *>matrix_data(factors, cnp.NPY_DOUBLE, -1, 4)
        self.n_factors = len(factors)
        self.ridge, self.prior_share, self.variance_weight = ridge, prior_share, variance_weight
        self.priors = parts[0][0] - ridge + np.einsum("ij,ij->j", parts[1], parts[1])
        self.needs_variances = variance_weight > 0 or columns[:, 0].any()
        self.pool_source = SC_DISTANCES
        self.fills = True
        self.scratch_items += d if n_neighbors else 0

    def restore(self, rows, fills, squares, deviations):
        """As `run`, for conditioning that was done elsewhere, without neighbours. In the model's
        units, `fills` has each gap's mean about the model's, and `deviations` its variance.
        `squares` has the squared Mahalanobis distances."""
        cdef Py_ssize_t m = len(rows), d = self.n_features, q, i, j
        cdef double *query = <double *>output_data(rows, cnp.NPY_DOUBLE, m, d)
        cdef const double *means = <double *>matrix_data(fills, cnp.NPY_DOUBLE, m, d)
        cdef const double *distances = <const double *>vector_data(squares, cnp.NPY_DOUBLE, m)
        cdef double *variances = <double *>output_data(deviations, cnp.NPY_DOUBLE, m, d)
        cdef double[::1] memory = np.empty(sizeof(Mask) + 9 * d + 2 * SC_COLUMNS)
        cdef double *z = &memory[0]
        cdef Mask *mask = <Mask *>(z + d)
        cdef Posterior posterior
        cdef double scale
        if self.model.n_dense or self.model.n_neighbors:
            raise ValueError("only a model of factors alone is conditioned elsewhere")
        with nogil:
            for q in range(m):
                clear_conditional_workspace(mask)
                mask_of(&self.model, self.standardize(query, 1, z), mask)
                memcpy(mask.scratch, self.mean, d * sizeof(double))
                mask.scratch[d] = 0
                posterior = Posterior(
                    mask, sc_matrix(mask.scratch + 2 * d + 2, 1, mask.n_missing),
                    sqrt(max(distances[q], 1e-200)),
                )
                for i in range(mask.n_missing):
                    posterior.residuals.data[i] = -means[mask.missing[i]] / posterior.distance
                scale = self.finish(z, posterior, mask.scratch)
                for j in range(d):
                    variances[j] *= scale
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
        return scratch

    cdef double share_known(self, Py_ssize_t row, const Mask *mask) noexcept nogil:
        """Of the query's gaps, in that row of the pool. So no row is its own neighbour. Nor is one
        that has none of the query's observed entries, whose nearness is only that of its fills."""
        cdef Py_ssize_t n_known = mask.n_missing, gap, j
        if not 0 <= row < self.pool_gaps.shape[0]:
            return row >= 0
        for gap in range(mask.n_missing):
            j = mask.missing[gap]
            n_known -= self.pool_gaps[row, j >> 3] >> (j & 7) & 1
        for gap in range(mask.n_observed):
            j = mask.observed[gap]
            if not self.pool_gaps[row, j >> 3] >> (j & 7) & 1:
                return <double>n_known / max(1, mask.n_missing)
        return 0

    cdef void set_vectors(
        self, const double *z, const Mask *mask, const sc_hit *hits, sc_matrix vectors,
        double *notes,
    ) noexcept nogil:
        """The notes are the mixture's mean, w, and what `finish` returns."""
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
        cdef double excess = 0, beyond, fill, room, scale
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
            room = MARGIN * (column.kind == NO_TRANSFORM) + EXTRAPOLATION * excess
            room *= column.high - column.low
            z[j] = min(max(fill, column.low - room), column.high + room)
        cdef double square = posterior.distance * posterior.distance
        cdef double prior = NU + self.prior_share * mask.n_observed
        scale = (prior / (1 + notes[self.n_features]) + square) / (prior + mask.n_observed)
        notes[self.n_features + 1] = scale
        return scale

    cdef double write_back(
        self, double *z, Mask *mask, double *variances, double *query
    ) noexcept nogil:
        """The deviations are still to be multiplied by the root of the row's factor."""
        cdef Py_ssize_t d = self.n_features, n_far = 0, n_gaps = 0, i, j
        cdef double w = mask.scratch[d], scale = mask.scratch[d + 1], unit, variance = 0
        for i in range(mask.n_missing):
            j = mask.missing[i]
            n_gaps += isnan(query[j]) != 0
            n_far += (z[j] < self.columns[j].far_low) | (z[j] > self.columns[j].far_high)
        if n_far and self.model.n_neighbors:
            self.limit_far_fills(z, mask)
        cdef double factor = self.factor_at(<double>n_gaps / d)
        cdef const Column *column
        for i in range(mask.n_missing):
            j = mask.missing[i]
            column = self.columns + j
            if variances != NULL:
                variance, variances[j] = variances[j], 0
            if not isnan(query[j]):
                continue
            query[j] = restored(column, z[j], factor * variance if mask.n_observed else 0, &unit)
            if variances != NULL and column.low < column.high:
                variance = max(variance, self.least_variance(j, variance / scale, w) / factor)
                variances[j] = sqrt(variance) * unit
            if column.span:
                self.to_probabilities(j, query, variances, factor)
        if self.variance_weight == 0:
            return 0
        return sqrt(self.variance_weight * factor) * scaled_norm(variances, d, &scale) / scale

    cdef void to_probabilities(
        self, Py_ssize_t last, double *query, double *deviations, double factor
    ) noexcept nogil:
        """For the category that ends at this column. The nearest probabilities are the fills less
        one shift, or 0 (Michelot, 1986). An indicator's variance is then p (1 - p)."""
        cdef Py_ssize_t first = last + 1 - <Py_ssize_t>self.columns[last].span, count, j
        cdef double total = self.columns[last].total, shift = -INFINITY, excess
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

    cdef double factor_at(self, double share) noexcept nogil:
        """As `VarianceFactors.of_fills`."""
        cdef const double *line = self.factors
        while line + 4 < self.factors + 4 * self.n_factors and line[4] <= share:
            line += 4
        if share <= line[0] or line + 4 == self.factors + 4 * self.n_factors:
            return max(line[1], 1e-100)
        return max(line[1] + (line[5] - line[1]) * (share - line[0]) / (line[4] - line[0]), 1e-100)

    cdef double least_variance(self, Py_ssize_t j, double conditional, double w) noexcept nogil:
        """Trials cannot show the error in a rare column, or in one that the row says nothing of.
        There the variance rises to the column's own."""
        cdef double prior = self.priors[j], unexplained = 0
        if w < 0.01 and prior > 0:
            unexplained = min(1.0, max(0.0, conditional - self.ridge) / prior)
        return self.columns[j].marginal * max(self.columns[j].rarity, unexplained ** 8)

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
    variance = min(variance, column.marginal) * unit[0] * unit[0]
    top = max(y, column.centre + column.high / column.factor)
    if column.kind == ROOT:
        u = min(y * fabs(y) + variance, top * top)
        unit[0] *= sqrt(4 * y * y + 2 * variance)
    else:
        y = min(y + variance / 2, top, MOST_EXPONENT)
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
