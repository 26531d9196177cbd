"""The expected direction of a query, under a Gaussian of mean 0 that was fitted to unit rows.

The gaps have a conditional mean f_m and a covariance of trace t. The query's squared scale r is its
squared Mahalanobis distance for each observed feature, and the result is

    x = f / sqrt(|f|^2 + shrinkage t r).
"""

cimport cython
from libc.math cimport isnan, sqrt
from libc.string cimport memset

from .conditional cimport Mask, Posterior, gap_mean, total_variance
from .conditioner cimport MAX_NEIGHBORS, Conditioner, panel_width, shift_and_scale
from ..native cimport SC_COLUMNS, SC_MASKED_COSINES, sc_hit, sc_item, sc_matrix

# The most by which close neighbours can outweigh others.
cdef double MOST_TRUST = 1e3


@cython.final
cdef class DirectionKernel(Conditioner):
    """Neighbours whose mean distance, 1 - masked cosine, is below `close_distance` count for more
    than neighbor_weight, in inverse proportion."""

    cdef double shrinkage, close_distance

    def __cinit__(
        self, parts, n_neighbors, neighbor_weight, eps, pool, double shrinkage,
        double close_distance,
    ):
        self.pool_source = SC_MASKED_COSINES
        self.shrinkage = shrinkage
        self.close_distance = close_distance

    cdef void set_vectors(
        self, const double *query, const Mask *mask, const sc_hit *hits, sc_matrix vectors,
        double *notes,
    ) noexcept nogil:
        cdef Py_ssize_t k = self.model.n_neighbors, first = self.model.n_factors, i, j
        cdef double[MAX_NEIGHBORS + 1] distances, margins
        cdef double total = 1, distance = 0, trust = self.neighbor_weight
        cdef double *top
        if k:
            measure_distances(vectors, first, query, mask, distances)
            self.to_margins(distances, margins)
            distance = distances[k]
        for i in range(k):
            total += margins[i] * margins[i]
            distance += margins[i] * margins[i] * distances[i]
        if distance < total * self.close_distance:
            trust /= max(distance / total / self.close_distance, 1 / MOST_TRUST)
        if k:
            for i in range(k):
                margins[i] *= sqrt(trust / total)
            margins[k] = 0
            memset(notes, 0, self.n_features * sizeof(double))
            shift_and_scale(vectors, first, notes, margins)
        top = sc_item(vectors, 0, first + k)
        for j in range(self.n_features):
            top[j * SC_COLUMNS] = 0 if isnan(query[j]) else query[j]

    cdef double finish(self, double *query, Posterior posterior, double *notes) noexcept nogil:
        cdef const Mask *mask = posterior.mask
        cdef double scale = posterior.distance * posterior.distance / max(1, mask.n_observed)
        cdef double square = 1 + self.shrinkage * total_variance(posterior) * scale, fill
        cdef Py_ssize_t j
        for j in range(mask.n_missing):
            query[mask.missing[j]] = fill = gap_mean(posterior, j)
            square += fill * fill
        cdef double shrink = 1 / sqrt(square)
        for j in range(self.n_features):
            query[j] *= shrink
        return scale / square


cdef void measure_distances(
    sc_matrix vectors, Py_ssize_t first, const double *query, const Mask *mask, double *distances
) noexcept nogil:
    """Of the columns from `first` on. In float64, whatever the sweep's type."""
    cdef double[SC_COLUMNS] dots, squares
    cdef const double *line
    cdef Py_ssize_t width, i, j
    while first < vectors.n_columns:
        width = panel_width(vectors, first)
        memset(dots, 0, sizeof(dots))
        memset(squares, 0, sizeof(squares))
        for j in range(mask.n_observed):
            line = sc_item(vectors, mask.observed[j], first)
            for i in range(width):
                dots[i] += line[i] * query[mask.observed[j]]
                squares[i] += line[i] * line[i]
        for i in range(width):
            distances[i] = max(0.0, 1 - dots[i] / sqrt(squares[i])) if squares[i] else 1
        first += width
        distances += width
