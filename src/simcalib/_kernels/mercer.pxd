# The kernels of the completion methods, from a product s = <x, y> and the squared lengths.

from libc.math cimport exp


# With degree 0, exp(-gamma |x - y|^2). Otherwise (gamma s + 1)^degree.
cdef struct Mercer:
    double gamma
    int degree


cdef inline double kernel_value(
    Mercer kernel, double product, double squares, double *slope
) noexcept nogil:
    """k(x, y), where squares = |x|^2 + |y|^2. Its gradient in x is slope (y - x) for a Gaussian
    kernel, and slope y for a polynomial one."""
    cdef double value = 1, base = kernel.gamma * product + 1
    cdef int _
    if kernel.degree == 0:
        value = exp(-kernel.gamma * max(0.0, squares - 2 * product))
        slope[0] = 2 * kernel.gamma * value
        return value
    for _ in range(kernel.degree - 1):
        value *= base
    slope[0] = kernel.degree * kernel.gamma * value
    return value * base
