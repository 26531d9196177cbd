cdef double scaled_norm(const double *items, Py_ssize_t count, double *scale) noexcept nogil
