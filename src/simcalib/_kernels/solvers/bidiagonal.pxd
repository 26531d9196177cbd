# minimise |B z - beta[0] e_1| subject to |z| <= radius, for the (k + 1) x k matrix B with
# alpha[j] at (j, j) and beta[j + 1] below it. Each array has room for k + 1 items.
cdef struct Bidiagonal:
    double *alpha
    double *beta
    double *pivots
    double *z
    double radius
    double mu  # never falls as k grows, so each solve starts from the last


cdef double solve_bidiagonal(Bidiagonal *problem, Py_ssize_t k) noexcept nogil
