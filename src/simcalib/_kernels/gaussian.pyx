"""Runs `conditional` over a batch of queries."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from .arrays cimport matrix_data, output_data
from .conditional cimport (
    Neighbors,
    clear_conditional_workspace,
    conditional_workspace,
    embed_query,
)
from .native cimport sc_matrix
from .panels cimport Panels
from .parallel cimport allocate, release, run_tasks, threads_worth_using
from .reports cimport ESTIMATED, Report, report_data

cnp.import_array()


cdef struct Batch:
    const Model *model
    double *queries
    Neighbors neighbors
    const Py_ssize_t *order  # NULL for the queries' own
    char *workspaces
    size_t workspace_bytes


@cython.final
cdef class GaussianModel:
    """The second moment A + F'F, and the weight with which each query's neighbours add to it.

    A is `moment`, with `precision` its inverse, or if those are None the diagonal matrix of
    `diagonal`.
    """

    def __cinit__(
        self, cnp.ndarray diagonal not None, Panels moment, Panels precision,
        cnp.ndarray factors not None, unsigned char n_neighbors, double neighbor_weight,
        double shrinkage,
    ):
        cdef Py_ssize_t d = diagonal.size
        self.owned = diagonal, moment, precision, factors
        self.model.n_features = d
        self.model.diagonal = <double *>matrix_data(diagonal, cnp.NPY_DOUBLE, 1, d)
        if moment is not None:
            self.model.moment, self.model.precision = symmetric(moment, d), symmetric(precision, d)
        self.model.factors = <double *>matrix_data(factors, cnp.NPY_DOUBLE, -1, d)
        self.model.n_factors = factors.shape[0]
        self.model.n_neighbors = n_neighbors
        self.model.neighbor_weight = neighbor_weight
        self.model.shrinkage = shrinkage

    def embed(self, cnp.ndarray queries, cnp.ndarray reports, neighbors, int n_threads):
        """Overwrite gappy unit queries. `neighbors` is the cosines, ids and Panels of each one's
        best n_neighbors + 1 rows, if any count."""
        cdef Py_ssize_t d = self.model.n_features, k = self.model.n_neighbors + 1, i
        cdef Batch batch = Batch(&self.model, NULL, Neighbors(NULL, NULL, NULL), NULL, NULL, 0)
        batch.queries = <double *>output_data(queries, cnp.NPY_DOUBLE, -1, d)
        cdef Py_ssize_t m = queries.shape[0]
        cdef Report *report_items = report_data(reports, m)
        cdef cnp.ndarray order
        cdef Panels rows
        if self.model.n_neighbors:
            cosines, ids, rows = neighbors[0].astype(np.float64), neighbors[1], neighbors[2]
            if rows is None or rows.rows.n_features != d:
                raise ValueError("the neighbours' rows do not match the model")
            batch.neighbors.rows = &rows.rows
            batch.neighbors.cosines = <double *>matrix_data(cosines, cnp.NPY_DOUBLE, m, k)
            batch.neighbors.ids = <int64_t *>matrix_data(ids, cnp.NPY_INT64, m, k)
            for i in range(m * k):
                if not 0 <= batch.neighbors.ids[i] < rows.rows.n_rows:
                    raise IndexError("a neighbour is not among the rows")
        if m > 2:  # a thread reuses its factor while the mask stays the same
            masks = np.packbits(np.isnan(queries), axis=1)
            order = np.argsort(masks.view(f"V{masks.shape[1]}").ravel())
            batch.order = <Py_ssize_t *>cnp.PyArray_DATA(order)

        n_threads = threads_worth_using(min(n_threads, m), m * self.work_per_query)
        batch.workspace_bytes = conditional_workspace(&self.model)
        batch.workspaces = <char *>allocate(n_threads * batch.workspace_bytes)
        with nogil:
            for i in range(n_threads):
                clear_conditional_workspace(batch.workspaces + i * batch.workspace_bytes)
            run_tasks(embed_task, &batch, m, n_threads)
            release(batch.workspaces)
            for i in range(m):
                report_items[i].status = ESTIMATED

    @property
    def work_per_query(self):
        """In float32 multiply-adds, of which about three fit in the time of one here."""
        cdef double d = self.model.n_features, v = self.model.n_factors + self.model.n_neighbors + 1
        cdef double dense = 0 if self.model.moment.data == NULL else d * d * (d / 20 + 1.5 * v)
        return 3 * (d * v * v + dense)


cdef sc_matrix symmetric(Panels matrix, Py_ssize_t order) except *:
    """A symmetric matrix's panels of rows are also its panels of columns."""
    if matrix is None or matrix.shape != (order, order) or matrix.rows.itemsize != sizeof(double):
        raise ValueError("a moment matrix has the wrong type or shape")
    return sc_matrix(<double *>matrix.rows.data, order, order)


cdef void embed_task(void *context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Batch *batch = <const Batch *>context
    cdef Py_ssize_t query = index if batch.order == NULL else batch.order[index]
    cdef Neighbors neighbors = batch.neighbors
    if batch.model.n_neighbors:
        neighbors.cosines += query * (batch.model.n_neighbors + 1)
        neighbors.ids += query * (batch.model.n_neighbors + 1)
    embed_query(
        batch.model,
        batch.queries + query * batch.model.n_features,
        neighbors,
        batch.workspaces + thread * batch.workspace_bytes,
    )
