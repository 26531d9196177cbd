"""Calibration from an eigendecomposition: into the eigenbasis, the secular equation, and back."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.float cimport FLT_EPSILON
from libc.math cimport sqrt

from .arrays cimport matrix_data, output_data
from .native cimport SC_GIVEN, SC_MASKED_COSINES, SC_PRODUCTS
from .normalize cimport scaled_norm
from .parallel cimport allocate, release
from .reports cimport report_data
from .secular cimport BISECTION, NEWTON, QUASI_NEWTON, Secular, solve_secular_batch
from .sweeps cimport combine_rows, store_values, sweep_of

cnp.import_array()

SECULAR_METHODS = {"bisection": BISECTION, "quasi-newton": QUASI_NEWTON, "newton": NEWTON}

# In float32, each c_i is off by up to about NOISE |g| / sqrt(d). The errors of equal rows add up,
# so this allows for more than random rounding. A query whose similarities that could move by
# more than MOST_ERROR is done again in float64.
cdef double NOISE = 8 * FLT_EPSILON
cdef double MOST_ERROR = 1e-4


@cython.final
cdef class EigenSolver:
    """Maps g to B' z, where z solves the secular problem of the eigenvalues and c = B g."""

    def __cinit__(self, eigenvalues, Panels basis not None, str method, double tol, int max_iter):
        self.eigenvalues = np.ascontiguousarray(eigenvalues, np.float64)
        if basis.rows.itemsize != sizeof(double) or not (
            0 < basis.rows.n_rows <= basis.rows.n_features
        ):
            raise ValueError("the basis must be float64, with from one row to one a feature")
        as_row = self.eigenvalues.reshape(1, -1)
        self.basis = basis
        self.method = method
        self.problem = Secular(
            <double *>matrix_data(as_row, cnp.NPY_DOUBLE, 1, basis.rows.n_rows),
            basis.rows.n_rows,
            SECULAR_METHODS[method],
            tol,
            max_iter,
        )

    def __reduce__(self):
        settings = self.method, self.problem.tol, self.problem.max_iter
        return EigenSolver, (self.eigenvalues, self.basis, *settings)

    def solve(
        self, cnp.ndarray vectors, cnp.ndarray reports, int n_threads, Panels rows=None,
        bint as_weights=False,
    ):
        """Overwrite each vector with its solution.

        Without `rows`, g is the vector. With them, the vector is a unit query with gaps, and
        g = P' v0 for its masked cosines v0 with the rows P. For a kernel S = B'B, `as_weights`
        gives B'(z / l) instead, the y with S y = B'z.
        """
        cdef Py_ssize_t q, i
        cdef Py_ssize_t d = self.basis.rows.n_features, rank = self.problem.rank
        cdef double *items = <double *>output_data(vectors, cnp.NPY_DOUBLE, -1, d)
        cdef Py_ssize_t m = vectors.shape[0]
        cdef Report *report_items = report_data(reports, m)
        if rows is not None and (rows.rows.n_features != d or rows.rows.n_rows == 0):
            raise ValueError("the rows do not match the basis")
        cdef double *scratch = <double *>allocate(m * (rank + d) * sizeof(double))
        cdef Team team = Team(n_threads, NULL)
        try:
            with nogil:
                if rows is not None:
                    self.embed_queries(&rows.rows, items, m, scratch, report_items, team)
                else:
                    self.find_z(items, m, scratch, report_items, team)
                    for q in range(m if as_weights else 0):
                        for i in range(rank):
                            scratch[q * rank + i] /= self.problem.eigenvalues[i]
                    self.leave_basis(scratch, m, items, team)
        finally:
            release(scratch)

    cdef int embed_queries(
        self, const sc_panels *rows, double *queries, Py_ssize_t m, double *scratch,
        Report *reports, Team team,
    ) except -1 nogil:
        """`scratch` has room for m x (rank + d) items."""
        cdef Py_ssize_t d = rows.n_features, rank = self.problem.rank, q
        cdef double *g = scratch + m * rank
        combine_rows(sweep_of(rows, SC_MASKED_COSINES, queries, m), g, False, team)
        self.find_z(g, m, scratch, reports, team)
        for q in range(m if rows.itemsize == sizeof(float) else 0):
            if self.rounding_error(g + q * d, d, reports[q].multiplier) > MOST_ERROR:
                combine_rows(sweep_of(rows, SC_MASKED_COSINES, queries + q * d, 1), g, True, team)
                self.find_z(g, 1, scratch + q * rank, reports + q, team)
        return self.leave_basis(scratch, m, queries, team)

    cdef int find_z(
        self, const double *g, Py_ssize_t m, double *z, Report *reports, Team team
    ) except -1 nogil:
        store_values(sweep_of(&self.basis.rows, SC_PRODUCTS, g, m), z, self.problem.rank, team)
        solve_secular_batch(&self.problem, z, reports, m, team.n_threads)
        return 0

    cdef int leave_basis(
        self, const double *z, Py_ssize_t m, double *out, Team team
    ) except -1 nogil:
        return combine_rows(sweep_of(&self.basis.rows, SC_GIVEN, z, m), out, False, team)

    cdef double rounding_error(self, const double *g, Py_ssize_t d, double mu) noexcept nogil:
        """An error e in c_i moves a similarity by at most e min(1, sqrt(l_i)) / (l_i + mu)."""
        cdef double scale, norm = scaled_norm(g, d, &scale) / scale
        cdef double worst_l = max(self.problem.eigenvalues[0], min(1.0, mu))
        return NOISE * norm / sqrt(d) * min(1.0, sqrt(worst_l)) / (worst_l + mu)
