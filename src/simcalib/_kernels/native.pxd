from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset


cdef extern from "top_k.h" nogil:
    ctypedef struct sc_hit:
        double score
        int64_t id

    void sc_clear_hits(sc_hit *hits, Py_ssize_t count)
    void sc_offer_hit(sc_hit *heap, Py_ssize_t k, sc_hit hit)
    void sc_sort_hits(sc_hit *heap, Py_ssize_t k)


cdef extern from "filter.h" nogil:
    enum:
        SC_PROBED_K

    ctypedef struct sc_axes:
        const double *terms
        const uint64_t *keys

    ctypedef struct sc_filter:
        const uint8_t *hidden
        const int64_t *starts
        const int64_t *excluded
        const int64_t *ranks
        sc_axes axes
        Py_ssize_t probes
        Py_ssize_t shortlist
        const double *guides
        double probe_growth
        const uint8_t *arranged
        double hidden_share

    int64_t sc_row_of_id(const sc_filter *filter, int64_t id)


cdef extern from "quantized.h" nogil:
    ctypedef struct sc_panels:
        const void *data
        Py_ssize_t n_rows
        Py_ssize_t n_features
        int itemsize

    enum:
        SC_BLOCK_ROWS
        SC_GROUP
        SC_N_MEASURES
        SC_MOST_QUANTIZED_FEATURES
        SC_MOST_HEAD_CODES
        SC_MOST_SHORTLISTED
        SC_STRIP_ROWS

    ctypedef struct sc_head:
        uint8_t *blocks
        const float *axes
        Py_ssize_t n_codes
        float gain

    ctypedef struct sc_partitions:
        const uint32_t *order
        const uint64_t *keys
        const int64_t *starts
        sc_panels centroids

    ctypedef struct sc_quantized:
        uint8_t *blocks
        const double *centre
        const double *direction
        double unit
        bint is_forced
        const double *terms
        sc_head head
        sc_partitions partitions

    Py_ssize_t sc_block_bytes(Py_ssize_t n_features)
    Py_ssize_t sc_head_block_bytes(Py_ssize_t n_codes)
    bint sc_is_probing(const sc_sweep *sweep)
    bint sc_needs_all_panels(const sc_sweep *sweep)


cdef extern from "tree.h" nogil:
    ctypedef struct sc_tree:
        sc_panels rows
        sc_axes axes
        const int64_t *order
        const int64_t *starts
        int n_levels
        sc_panels *boxes
        const uint64_t *keys
        const int64_t *keyed
        Py_ssize_t n_keys
        int64_t *n_visits

    bint sc_takes_tree(const sc_sweep *sweep)


cdef extern from "ranking.h" nogil:
    ctypedef struct sc_values:
        const void *items
        Py_ssize_t count
        int itemsize
        const uint8_t *hidden

    void sc_rank(sc_values values, sc_hit *hits, Py_ssize_t k, uint64_t *scratch)


cdef extern from "sweep.h" nogil:
    enum:
        SC_LINE_BYTES
        SC_COMBINED_PANELS

    ctypedef enum sc_source:
        SC_PRODUCTS
        SC_MASKED_COSINES
        SC_DISTANCES
        SC_PAIRWISE_COSINES
        SC_PAIRWISE_PRODUCTS
        SC_PAIRWISE_DISTANCES
        SC_PAIRWISE_CORRELATIONS
        SC_GIVEN

    ctypedef enum sc_sink:
        SC_STORE
        SC_TOP_K
        SC_WITHIN
        SC_COMBINE
        SC_COMBINE_PRECISELY

    ctypedef struct sc_match:
        double value
        int64_t vector
        int64_t row

    ctypedef struct sc_matches:
        sc_match *items
        int64_t room
        int64_t count

    ctypedef struct sc_sweep:
        sc_panels rows
        sc_source source
        sc_sink sink
        const double *vectors
        Py_ssize_t n_vectors
        void *values
        Py_ssize_t values_stride
        sc_hit *hits
        Py_ssize_t k
        sc_matches *matches
        double floor
        double *sums
        bint resumes
        sc_filter filter
        Py_ssize_t first_row
        Py_ssize_t first_vector
        const sc_quantized *quantized
        const sc_tree *tree
        sc_axes axes

    bint sc_is_search(sc_sink sink)


cdef extern from "cholesky.h" nogil:
    enum:
        SC_COLUMNS

    ctypedef struct sc_matrix:
        double *data
        Py_ssize_t n_rows
        Py_ssize_t n_columns

    Py_ssize_t sc_matrix_items(Py_ssize_t n_rows, Py_ssize_t n_columns)
    double *sc_item(sc_matrix a, size_t row, size_t column)


cdef extern from "listed.h" nogil:
    ctypedef struct sc_lists:
        const Py_ssize_t *starts
        const int32_t *rows
        Py_ssize_t count


cdef extern from "gaps.h" nogil:
    ctypedef struct sc_gaps:
        sc_panels precision
        const Py_ssize_t *observed
        const Py_ssize_t *missing
        Py_ssize_t n_observed
        Py_ssize_t n_missing
        void *u
        void *z
        const double *added
        bint are_apart


cdef extern from "sparse.h" nogil:
    enum:
        SC_SPARSE_LANES

    ctypedef struct sc_sparse:
        const int64_t *features
        const int64_t *starts
        const int32_t *rows
        const void *values
        Py_ssize_t n_columns
        Py_ssize_t n_rows
        Py_ssize_t n_features
        int itemsize

    ctypedef enum sc_sparse_job:
        SC_SPARSE_PRODUCTS
        SC_SPARSE_COSINES
        SC_SPARSE_COMBINE
        SC_SPARSE_GRAM

    size_t sc_sparse_workspace(const sc_sparse *p)


# The functions of csrc/, which only this module links.
cdef void (*run_sparse)(
    const sc_sparse *, sc_sparse_job, const double *const *, double *const *, int, void *
) noexcept nogil
cdef void (*add_cross_product)(double, sc_matrix, sc_matrix, sc_matrix) noexcept nogil
cdef void (*add_listed)(const double *, sc_lists, double *) noexcept nogil
cdef void (*factor)(sc_matrix) noexcept nogil
cdef void (*solve_transposed)(sc_matrix, sc_matrix) noexcept nogil
cdef double (*factor_gaps)(const sc_gaps *) noexcept nogil
cdef void (*eliminate_gaps)(const sc_gaps *, sc_matrix, sc_matrix, sc_matrix, void *) noexcept nogil
cdef size_t (*sweep_workspace)(const sc_panels *, Py_ssize_t) noexcept nogil
cdef void (*run_sweep)(const sc_sweep *, Py_ssize_t, Py_ssize_t, void *) noexcept nogil
cdef void (*run_tree)(const sc_sweep *, Py_ssize_t, Py_ssize_t, void *) noexcept nogil
cdef void (*quantize)(
    const sc_panels *, const sc_quantized *, Py_ssize_t, Py_ssize_t
) noexcept nogil
cdef size_t (*screen_workspace)(const sc_panels *, Py_ssize_t, Py_ssize_t) noexcept nogil
cdef size_t (*extra_workspace)(const sc_quantized *, Py_ssize_t) noexcept nogil
cdef void (*run_screened)(const sc_sweep *, Py_ssize_t, Py_ssize_t, void *) noexcept nogil


cdef inline sc_sweep sweep_of(
    const sc_panels *rows, sc_source source, const double *vectors, Py_ssize_t n_vectors
) noexcept nogil:
    cdef sc_sweep sweep
    memset(&sweep, 0, sizeof(sweep))
    sweep.rows = rows[0]
    sweep.source = source
    sweep.sink = SC_STORE
    sweep.vectors = vectors
    sweep.n_vectors = n_vectors
    return sweep
