# Arithmetic on float64 vectors, inlined where it is used.

from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt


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


cdef inline double scaled_norm(const double *items, Py_ssize_t count, double *scale) noexcept nogil:
    """|scale * items| without the NaNs, for a power of two that keeps the squares in range."""
    cdef double square = sum_of_squares(items, count, 1), largest = 0
    cdef Py_ssize_t j
    cdef int exponent
    scale[0] = 1
    if not 1e-200 < square < 1e200:
        for j in range(count):
            if fabs(items[j]) > largest:
                largest = fabs(items[j])
        if largest == INFINITY:
            return INFINITY
        frexp(largest, &exponent)
        scale[0] = ldexp(1, min(-exponent, 1000))
        square = sum_of_squares(items, count, scale[0])
    return sqrt(square)


cdef inline double sum_of_squares(
    const double *items, Py_ssize_t count, double scale
) noexcept nogil:
    # Independent sums, and a selection instead of a branch on NaN, let the compiler vectorise.
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef double square, total = 0
    cdef Py_ssize_t group, j
    for group in range(count // 8):
        for j in range(8):
            square = (items[8 * group + j] * scale) * (items[8 * group + j] * scale)
            sums[j] += square if square > 0 else 0
    for j in range(count - count % 8, count):
        square = (items[j] * scale) * (items[j] * scale)
        total += square if square > 0 else 0
    for j in range(8):
        total += sums[j]
    return total
