# Arithmetic on float64 vectors, inlined where it is used.


cdef inline double dot(const double *a, const double *b, Py_ssize_t count) noexcept nogil:
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]  # independent, so that they vectorise
    cdef double total = 0
    cdef Py_ssize_t group, j
    for group in range(count // 8):
        for j in range(8):
            sums[j] += a[8 * group + j] * b[8 * group + j]
    for j in range(count - count % 8, count):
        total += a[j] * b[j]
    for j in range(8):
        total += sums[j]
    return total
