from .native cimport sc_hit, sc_panels, sc_source, sc_sweep


# Threads that get new scratch, or with a workspace of sweep_workspace bytes, the caller alone.
cdef struct Team:
    int n_threads
    char *workspace


cdef sc_sweep sweep_of(
    const sc_panels *rows, sc_source source, const double *vectors, Py_ssize_t n_vectors
) noexcept nogil

cdef int store_values(
    sc_sweep sweep, void *values, Py_ssize_t stride, Team team
) except -1 nogil
cdef int combine_rows(sc_sweep sweep, double *sums, bint precisely, Team team) except -1 nogil
cdef int find_best(sc_sweep sweep, sc_hit *hits, Py_ssize_t k, Team team) except -1 nogil
