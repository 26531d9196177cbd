"""The estimator "projection" on dense rows P with an eigenbasis W.

One sweep makes the masked cosines v0 and at once g = P'v0, so v0 never leaves the cache. With
float32 rows, c = W g is in float32 too. A query whose rounding errors could matter then repeats
one step or both in float64.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.float cimport FLT_EPSILON
from libc.math cimport sqrt

from .arrays cimport output_data
from .native cimport SC_GIVEN, SC_MASKED_COSINES, SC_PRODUCTS, sc_panels
from .parallel cimport allocate, release
from .reports cimport report_data
from .secular cimport solve_secular_batch
from .sweeps cimport combine_rows, store_values, sweep_of
from .vectors cimport dot

cnp.import_array()

# In float32, the sweep moves each c_i by up to about SWEEP_NOISE |g| / sqrt(d), and a product W r
# by BASIS_NOISE |r| / sqrt(d). Both allow for more than random rounding: the errors of equal rows
# add up, and so do the partial sums of a smooth eigenvector.
cdef double SWEEP_NOISE = 8 * FLT_EPSILON
cdef double BASIS_NOISE = 32 * FLT_EPSILON
# Of a similarity.
cdef double MOST_ERROR = 1e-4


@cython.final
cdef class FusedProjection:
    items_per_query = 0

    def __cinit__(self, Panels rows not None, EigenSolver solver not None):
        if rows.rows.n_features != solver.basis.rows.n_features or rows.rows.n_rows == 0:
            raise ValueError("the rows do not match the basis")
        self.rows, self.solver = rows, solver
        self.basis = solver.basis.narrowed() if rows.dtype == np.float32 else solver.basis
        self.leading = solver.basis.take(np.array([solver.problem.rank - 1], np.int64))[0]
        self.work_per_query = 2.0 * (rows.n_items + self.basis.n_items)

    def embed(self, cnp.ndarray queries, cnp.ndarray reports, int n_threads):
        """Overwrite each gappy unit query with its vector x."""
        cdef void *items = output_data(queries, cnp.NPY_DOUBLE, -1, self.rows.rows.n_features)
        cdef Py_ssize_t m = queries.shape[0]
        cdef Report *report_items = report_data(reports, m)
        cdef double *scratch = <double *>allocate(m * self.scratch_items() * sizeof(double))
        try:
            with nogil:
                self.embed_queries(<double *>items, m, scratch, report_items, Team(n_threads, NULL))
        finally:
            release(scratch)

    cdef Py_ssize_t scratch_items(self) noexcept nogil:
        """For each query: z, g and, in float32, what find_z_in_float32 needs."""
        cdef Py_ssize_t items = self.basis.rows.n_rows + self.basis.rows.n_features
        return 2 * items if self.rows.rows.itemsize == sizeof(float) else items

    cdef int embed_queries(
        self, double *queries, Py_ssize_t m, double *scratch, Report *reports, Team team
    ) except -1 nogil:
        cdef const sc_panels *rows = &self.rows.rows
        cdef Py_ssize_t d = rows.n_features, rank = self.basis.rows.n_rows, q
        cdef double *z = scratch
        cdef double *g = z + m * rank
        cdef double *rest = g + m * d
        cdef double gain, sweep_error, basis_error
        combine_rows(sweep_of(rows, SC_MASKED_COSINES, queries, m), g, False, team)
        if rows.itemsize == sizeof(double):
            self.solver.find_z(g, m, z, reports, team)
        else:
            self.find_z_in_float32(g, m, z, rest, reports, team)
            for q in range(m):
                gain = error_gain(self.solver.problem.eigenvalues[0], reports[q].multiplier)
                sweep_error = gain * SWEEP_NOISE * sqrt(dot(g + q * d, g + q * d, d) / d)
                basis_error = gain * BASIS_NOISE * sqrt(dot(rest + q * d, rest + q * d, d) / d)
                if sweep_error > MOST_ERROR:
                    combine_rows(
                        sweep_of(rows, SC_MASKED_COSINES, queries + q * d, 1), g + q * d, True, team
                    )
                if sweep_error + basis_error > MOST_ERROR:
                    self.solver.find_z(g + q * d, 1, z + q * rank, reports + q, team)
        return combine_rows(sweep_of(&self.basis.rows, SC_GIVEN, z, m), queries, False, team)

    cdef int find_z_in_float32(
        self, const double *g, Py_ssize_t m, double *z, double *rest, Report *reports, Team team
    ) except -1 nogil:
        """Where rows crowd together, nearly all of g lies along the leading eigenvector. That part
        is taken out in float64, so only the rest is rounded. Its products are stored after it."""
        cdef Py_ssize_t d = self.basis.rows.n_features, rank = self.basis.rows.n_rows, q, i
        cdef const double *leading = &self.leading[0]
        cdef float *products = <float *>(rest + m * d)
        cdef double along
        for q in range(m):
            along = z[(q + 1) * rank - 1] = dot(leading, g + q * d, d)
            for i in range(d):
                rest[q * d + i] = g[q * d + i] - along * leading[i]
        store_values(sweep_of(&self.basis.rows, SC_PRODUCTS, rest, m), products, rank, team)
        for q in range(m):
            for i in range(q * rank, (q + 1) * rank - 1):
                z[i] = products[i]
        solve_secular_batch(&self.solver.problem, z, reports, m, team.n_threads)
        return 0


cdef inline double error_gain(double least_eigenvalue, double mu) noexcept nogil:
    """An error e in c_i moves a similarity by at most e min(1, sqrt(l_i)) / (l_i + mu)."""
    cdef double worst = max(least_eigenvalue, min(1.0, mu))
    return min(1.0, sqrt(worst)) / (worst + mu)
