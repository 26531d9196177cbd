from .native cimport sc_hit, sc_panels, sc_source, sc_sweep


cdef sc_sweep sweep_of(
    const sc_panels *rows, sc_source source, const double *vectors, Py_ssize_t n_vectors
) noexcept nogil

cdef int store_values(
    sc_sweep sweep, void *values, Py_ssize_t stride, int n_threads
) except -1 nogil
cdef int combine_rows(sc_sweep sweep, double *sums, bint precisely, int n_threads) except -1 nogil
cdef int find_best(sc_sweep sweep, sc_hit *hits, Py_ssize_t k, int n_threads) except -1 nogil
