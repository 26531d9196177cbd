# The Mercer functions of the completion methods, from a product s = <x, y> and the squared lengths.

from libc.math cimport exp


# With degree 0, exp(-gamma |x - y|^2). Otherwise (gamma s + 1)^degree.
cdef struct Mercer:
    double gamma
    int degree


cdef inline double mercer_value(
    Mercer mercer, double product, double squares, double *slope
) noexcept nogil:
    """k(x, y), where squares = |x|^2 + |y|^2. Its gradient in x is slope (y - x) for a Gaussian
    function, and slope y for a polynomial one."""
    cdef double value = 1, base = mercer.gamma * product + 1
    cdef int _
    if mercer.degree == 0:
        value = exp(-mercer.gamma * max(0.0, squares - 2 * product))
        slope[0] = 2 * mercer.gamma * value
        return value
    for _ in range(mercer.degree - 1):
        value *= base
    slope[0] = mercer.degree * mercer.gamma * value
    return value * base
