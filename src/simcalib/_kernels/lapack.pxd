# out (m x n) = alpha A B + beta out, all row-major. A is m x k, or k x m if transposed; likewise B.
cdef void gemm(
    bint transpose_a, bint transpose_b, int m, int n, int k, double alpha, const double *a,
    const double *b, double beta, double *out,
) noexcept nogil
