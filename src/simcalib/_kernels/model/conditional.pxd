from libc.string cimport memcpy, memset

from ..native cimport SC_COLUMNS, sc_gaps, sc_item, sc_matrix, sc_panels
from .kept cimport Shelf, Slot


# The second moment is A + N'N. N's rows are the factors, and then the query's weighted neighbours.
cdef struct Model:
    Py_ssize_t n_features
    const double *diagonal  # A's, which is all of A outside its dense block
    Py_ssize_t n_dense
    const Py_ssize_t *dense  # the features of that block, rising
    sc_matrix moment  # the block
    sc_panels precision  # its inverse
    sc_panels rounded  # the same in float32, if that may serve; else its data is NULL
    const double *precision_diagonal
    double inflation  # the sum of the products of both diagonals
    Shelf *shelf  # for the factors of that block
    const double *factors  # row by row
    Py_ssize_t n_factors
    Py_ssize_t n_neighbors


# What is known of the last mask. It heads the workspace.
cdef struct Mask:
    Py_ssize_t n_observed  # -1 before the first query
    Py_ssize_t n_missing
    Py_ssize_t *observed
    Py_ssize_t *missing
    # All from here on is of the dense block, whose own numbers `gaps` lists.
    # Either U'U = A_oo and Z = U'^-1 A_om, or, using the precision, those of `gaps`.
    bint uses_precision
    int itemsize  # of those; 0 until they are made
    sc_gaps gaps
    sc_matrix u
    sc_matrix z  # which only float64 items may be read through
    double trace  # of the covariance of the gaps under all of A
    const double *variances  # the diagonal of that in the dense block, if the itemsize is 8
    Slot *slot  # that holds the factor, or NULL if the room does
    double *room
    double *scratch  # the rest of the workspace


# What the first elimination leaves of some vectors.
cdef struct Eliminated:
    sc_matrix products
    sc_matrix residuals


# The distribution of a query's gaps.
cdef struct Posterior:
    const Mask *mask
    # The last row is -mean / distance. The others are factors of the covariance that N adds.
    sc_matrix residuals
    double distance  # Mahalanobis', of the observed entries from 0


cdef inline double gap_mean(Posterior posterior, Py_ssize_t gap) noexcept nogil:
    cdef Py_ssize_t last = posterior.residuals.n_rows - 1
    return -posterior.distance * sc_item(posterior.residuals, last, gap)[0]


cdef inline Py_ssize_t count_vectors(const Model *model) noexcept nogil:
    return model.n_factors + model.n_neighbors + 1


cdef inline Py_ssize_t most_together(const Model *model) noexcept nogil:
    """Where each query is the only vector, those of one mask may fill a panel."""
    return SC_COLUMNS if count_vectors(model) == 1 else 1


cdef inline void square_columns(
    sc_matrix a, Py_ssize_t first, Py_ssize_t top, Py_ssize_t end, double *out
) noexcept nogil:
    """The sums of squares of the panel of columns from `first` on, over those rows."""
    cdef double[SC_COLUMNS] sums
    cdef const double *line
    cdef Py_ssize_t i, lane
    memset(sums, 0, sizeof(sums))
    for i in range(top, end):
        line = sc_item(a, i, first)
        for lane in range(SC_COLUMNS):
            sums[lane] += line[lane] * line[lane]
    memcpy(out, sums, sizeof(sums))


cdef size_t conditional_workspace(const Model *model) noexcept nogil
cdef void clear_conditional_workspace(void *workspace) noexcept nogil
cdef bint has_mask(const double *query, Py_ssize_t d, const Mask *mask) noexcept nogil
cdef Mask *mask_of(const Model *model, const double *query, void *workspace) noexcept nogil
cdef void drop_factor(Mask *mask) noexcept nogil
cdef sc_matrix take_vectors(
    const Model *model, Py_ssize_t n_queries, double **cursor
) noexcept nogil
cdef Eliminated eliminate(
    const Model *model, Mask *mask, sc_matrix vectors, double **cursor, bint in_float64
) noexcept nogil
cdef Posterior posterior_of(
    const Mask *mask, Eliminated found, Py_ssize_t query, double *cursor
) noexcept nogil
cdef double total_variance(Posterior posterior) noexcept nogil
cdef void add_variances(
    const Model *model, Posterior posterior, double scale, double *out
) noexcept nogil
cdef void add_covariance(
    const Model *model, Posterior posterior, double scale, double *out
) noexcept nogil
cdef void add_gram(
    double scale, sc_matrix a, Py_ssize_t n_rows, bint is_triangular, const Py_ssize_t *places,
    Py_ssize_t m, double *out,
) noexcept nogil
