"""Functions of the eigenvalues e of a table's Mercer matrix K(X), and their gradients in X.

For any such function f, the gradient in K is G = U diag(f'(e)) U', and the chain rule gives
row i the gradient 2 sum_j G_ij dk(x_i, x_j) / dx_i.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport atan, log, pow, sqrt
from scipy.linalg.cython_blas cimport dsymm, dsyrk
from scipy.linalg.cython_lapack cimport dpotrf, dpotri, dsyev, dsyevd

from ..arrays cimport matrix_data, output_data
from ..lapack cimport dsyevd_doubles, dsyevd_integers
from .mercer cimport Mercer, mercer_value

from ..lapack import MAX_EIGH_ORDER

cnp.import_array()


@cython.final
cdef class MercerSpectrum:
    """Holds the workspace for n x d tables, so it serves one thread. Matrices use one triangle."""

    cdef Mercer mercer
    cdef int n, d
    cdef double[:, ::1] matrix, slopes
    cdef double[::1] eigenvalues, work
    cdef int[::1] integers

    def __cinit__(self, int n, int d, double gamma, int degree):
        if not (0 < n <= MAX_EIGH_ORDER and d > 0 and degree >= 0):
            raise ValueError("a Mercer matrix cannot have this size or degree")
        self.mercer = Mercer(gamma, degree)
        self.n, self.d = n, d
        self.matrix, self.slopes = np.zeros((2, n, n))
        self.eigenvalues = np.empty(n)
        self.work = np.empty(dsyevd_doubles(n))
        self.integers = np.empty(dsyevd_integers(n), np.intc)

    def power_sum(
        self, cnp.ndarray table, cnp.ndarray gradient, double p, double shift, int n_free,
        double weight_offset,
    ):
        """The sum of t = (e + shift)^(p / 2) over all but the n_free largest e.

        With a weight_offset c > 0, each t has the weight 1 / (t^2 + c) in the gradient. The
        function with that gradient, arctan(t / sqrt(c)) / sqrt(c), is then what is summed.
        """
        cdef const double *x = <double *>matrix_data(table, cnp.NPY_DOUBLE, self.n, self.d)
        cdef double *out = <double *>output_data(gradient, cnp.NPY_DOUBLE, self.n, self.d)
        cdef int n = self.n, n_used = n - min(n, max(0, n_free)), info
        cdef int n_work = self.work.shape[0], n_integers = self.integers.shape[0]
        cdef double *u = &self.matrix[0, 0]
        cdef double total = 0, e, t, slope, one = 1, zero = 0
        cdef Py_ssize_t i, j
        with nogil:
            self.fill_matrix(x, 0)
            dsyevd(
                "V", "U", &n, u, &n, &self.eigenvalues[0], &self.work[0], &n_work,
                &self.integers[0], &n_integers, &info,
            )
            if info > 0:  # as in eigh_in_place
                self.fill_matrix(x, 0)
                dsyev("V", "U", &n, u, &n, &self.eigenvalues[0], &self.work[0], &n_work, &info)
            for i in range(n_used):
                e = max(0.0, self.eigenvalues[i]) + shift
                t = pow(e, p / 2)
                slope = p / 2 * t / e
                if weight_offset > 0:
                    slope /= t * t + weight_offset
                    t = atan(t / sqrt(weight_offset)) / sqrt(weight_offset)
                total += t
                slope = sqrt(slope)
                for j in range(n):
                    u[i * n + j] *= slope
            dsyrk("U", "N", &n, &n_used, &one, u, &n, &zero, &self.work[0], &n)
            self.chain(&self.work[0], x, out)
        if info != 0:
            raise np.linalg.LinAlgError(f"dsyevd failed with info = {info}")
        return total

    def log_det(self, cnp.ndarray table, cnp.ndarray gradient, double shift):
        """The sum of log(e + shift), by Cholesky alone: G is the inverse of K + shift I."""
        cdef const double *x = <double *>matrix_data(table, cnp.NPY_DOUBLE, self.n, self.d)
        cdef double *out = <double *>output_data(gradient, cnp.NPY_DOUBLE, self.n, self.d)
        cdef int n = self.n, info, i
        cdef double total = 0
        with nogil:
            self.fill_matrix(x, shift)
            dpotrf("U", &n, &self.matrix[0, 0], &n, &info)
            if info == 0:
                for i in range(n):
                    total += 2 * log(self.matrix[i, i])
                dpotri("U", &n, &self.matrix[0, 0], &n, &info)
                self.chain(&self.matrix[0, 0], x, out)
        if info != 0:
            raise np.linalg.LinAlgError("the shifted Mercer matrix is not positive definite")
        return total

    cdef void fill_matrix(self, const double *x, double shift) noexcept nogil:
        cdef double one = 1, zero = 0
        cdef double *squares = &self.eigenvalues[0]
        cdef Py_ssize_t i, j
        cdef int n = self.n, d = self.d
        dsyrk("U", "T", &n, &d, &one, <double *>x, &d, &zero, &self.matrix[0, 0], &n)
        for i in range(self.n):
            squares[i] = self.matrix[i, i]
            for j in range(i + 1):
                self.matrix[i, j] = mercer_value(
                    self.mercer, self.matrix[i, j], squares[i] + squares[j], &self.slopes[i, j]
                )
            self.matrix[i, i] += shift

    cdef void chain(self, const double *g, const double *x, double *out) noexcept nogil:
        """out = 2 H X for H = G * slopes, less its row sums on the diagonal if Gaussian."""
        cdef double two = 2, zero = 0
        cdef Py_ssize_t i, j
        for i in range(self.n):
            for j in range(i + 1):
                self.slopes[i, j] *= g[i * self.n + j]
            if self.mercer.degree == 0:
                self.slopes[i, i] = 0
                for j in range(i):
                    self.slopes[i, i] -= self.slopes[i, j]
                    self.slopes[j, j] -= self.slopes[i, j]
        dsymm(
            "R", "U", &self.d, &self.n, &two, &self.slopes[0, 0], &self.n, <double *>x, &self.d,
            &zero, out, &self.d,
        )
