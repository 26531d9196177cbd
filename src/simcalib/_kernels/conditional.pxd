from .native cimport sc_hit, sc_matrix, sc_panels


# The second moment is A + F'F + sum_k w_k p_k p_k', over the query's neighbours p_k.
cdef struct Model:
    Py_ssize_t n_features
    const double *diagonal  # A's, which is all of A unless it is dense
    sc_matrix moment  # A, if dense; else its data is NULL
    sc_matrix precision  # its inverse
    const double *factors  # F, row by row
    Py_ssize_t n_factors
    Py_ssize_t n_neighbors
    double neighbor_weight  # the most that the w_k add up to
    double shrinkage  # the weight of the gaps' variance in the query's expected length


# A query's n_neighbors + 1 best rows by masked cosine, best first.
cdef struct Neighbors:
    const sc_hit *hits
    const sc_panels *rows


cdef size_t conditional_workspace(const Model *model) noexcept nogil
cdef void clear_conditional_workspace(void *workspace) noexcept nogil
cdef void embed_query(
    const Model *model, double *query, Neighbors neighbors, void *workspace
) noexcept nogil
