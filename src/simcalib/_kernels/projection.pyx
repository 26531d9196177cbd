"""Calibration from an eigendecomposition: into the eigenbasis, the secular equation, and back."""

import numpy as np

cimport cython
cimport numpy as cnp

from .arrays cimport matrix_data, output_data
from .native cimport SC_GIVEN, SC_MASKED_COSINES, SC_PRODUCTS
from .panels cimport Panels
from .parallel cimport allocate, release
from .reports cimport Report, report_data
from .secular cimport BISECTION, NEWTON, QUASI_NEWTON, Secular, solve_secular_batch
from .sweeps cimport combine_rows, store_values, sweep_of

cnp.import_array()

SECULAR_METHODS = {"bisection": BISECTION, "quasi-newton": QUASI_NEWTON, "newton": NEWTON}


@cython.final
cdef class EigenSolver:
    """Maps g to B' z, where z solves the secular problem of the eigenvalues and c = B g."""

    cdef readonly cnp.ndarray eigenvalues
    cdef readonly Panels basis
    cdef readonly str method
    cdef Secular problem

    def __cinit__(self, eigenvalues, Panels basis not None, str method, double tol, int max_iter):
        self.eigenvalues = np.ascontiguousarray(eigenvalues, np.float64)
        if basis.rows.itemsize != sizeof(double) or basis.rows.n_rows == 0:
            raise ValueError("the basis must be float64 and have a row")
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

    def solve(self, cnp.ndarray vectors, cnp.ndarray reports, int n_threads, Panels rows=None):
        """Overwrite each vector with its solution.

        Without `rows`, g is the vector. With them, the vector is a unit query with gaps, and
        g = P' v0 for its masked cosines v0 with the rows P.
        """
        cdef Py_ssize_t d = self.basis.rows.n_features, rank = self.problem.rank
        cdef double *items = <double *>output_data(vectors, cnp.NPY_DOUBLE, -1, d)
        cdef Py_ssize_t m = vectors.shape[0]
        cdef Report *report_items = report_data(reports, m)
        if rows is not None and (rows.rows.n_features != d or rows.rows.n_rows == 0):
            raise ValueError("the rows do not match the basis")
        cdef double *c = <double *>allocate(m * (rank + d) * sizeof(double))
        cdef double *g = items if rows is None else c + m * rank
        try:
            with nogil:
                if rows is not None:
                    combine_rows(sweep_of(&rows.rows, SC_MASKED_COSINES, items, m), g, n_threads)
                store_values(sweep_of(&self.basis.rows, SC_PRODUCTS, g, m), c, rank, n_threads)
                solve_secular_batch(&self.problem, c, report_items, m, n_threads)
                combine_rows(sweep_of(&self.basis.rows, SC_GIVEN, c, m), items, n_threads)
        finally:
            release(c)
