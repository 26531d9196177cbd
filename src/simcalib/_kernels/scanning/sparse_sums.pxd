from ..native cimport sc_source, sc_sparse


cdef void make_values(
    const sc_sparse *matrix, sc_source source, const double *query, double *scratch, double *values
) noexcept nogil
