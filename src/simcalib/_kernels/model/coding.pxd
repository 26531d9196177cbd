cimport cython


# In doubles, as a row of the table that `CodingKernel` takes.
cdef struct Category:
    double column, count, implied, unseen


@cython.final
cdef class CodingKernel:
    cdef tuple arrays
    cdef const Py_ssize_t *numeric
    cdef const Category *categories
    cdef const double *shown
    cdef Py_ssize_t n_columns, width, n_numeric, n_categories

    cdef void encode_row(self, const double *row, double *coded) noexcept nogil
    cdef void decode_row(self, const double *coded, double *row) noexcept nogil
