"""The estimators "gaussian" and "local": runs `conditional` over a block of queries."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport isnan
from libc.stdint cimport uint64_t

from .arrays cimport matrix_data
from .conditional cimport (
    Model, Neighbors, clear_conditional_workspace, conditional_workspace, embed_query,
)
from .estimator cimport Block, EstimatorKernel, block_of
from .native cimport (
    SC_MASKED_COSINES, sc_clear_hits, sc_hit, sc_matrix, sc_offer_hit, sc_sort_hits, sc_sweep,
)
from .panels cimport Panels
from .parallel cimport allocate, release, run_tasks, threads_worth_using
from .reports cimport ESTIMATED

cnp.import_array()


cdef struct Batch:
    const Model *model
    Block block
    Neighbors neighbors
    const sc_hit *order
    char *workspaces
    size_t workspace_bytes


@cython.final
cdef class GaussianModel(EstimatorKernel):
    """The second moment A + F'F, and the weight with which each query's neighbours add to it.

    A is `moment`, with `precision` its inverse, or if those are None the diagonal matrix of
    `diagonal`. `embed` seeks the neighbours in `pool`; `embed_near` is given them.
    """

    cdef tuple owned  # what the model points to
    cdef Model model
    cdef Panels pool

    def __cinit__(
        self, cnp.ndarray diagonal not None, Panels moment, Panels precision,
        cnp.ndarray factors not None, unsigned char n_neighbors, double neighbor_weight,
        double shrinkage, Panels pool=None,
    ):
        cdef Py_ssize_t d = diagonal.size
        if pool is not None and not (pool.rows.n_features == d and n_neighbors < pool.rows.n_rows):
            raise ValueError("the neighbours' rows do not match the model")
        self.owned = diagonal, moment, precision, factors
        self.pool = pool
        self.model.n_features = self.n_features = d
        self.model.diagonal = <double *>matrix_data(diagonal, cnp.NPY_DOUBLE, 1, d)
        if moment is not None:
            self.model.moment, self.model.precision = symmetric(moment, d), symmetric(precision, d)
        self.model.factors = <double *>matrix_data(factors, cnp.NPY_DOUBLE, -1, d)
        self.model.n_factors = factors.shape[0]
        self.model.n_neighbors = n_neighbors
        self.model.neighbor_weight = neighbor_weight
        self.model.shrinkage = shrinkage
        self.scratch_items = 2 * (n_neighbors + 2)  # the hits of the order and of the neighbours
        self.work_per_query = count_work(&self.model) + (pool.scan_work if pool else 0)

    cdef size_t workspace_bytes(self) noexcept nogil:
        return conditional_workspace(&self.model)

    cdef int embed(self, Block block) except -1 nogil:
        cdef sc_hit *hits = <sc_hit *>block.scratch + block.count
        if self.model.n_neighbors == 0:
            return self.condition(block, Neighbors(hits, NULL))
        if self.pool is None:
            raise ValueError("the model has no rows to seek its neighbours in")
        cdef sc_sweep sweep = self.pool.sweep(SC_MASKED_COSINES, block.vectors, block.count)
        self.pool.find_best(sweep, hits, self.model.n_neighbors + 1, block.team)
        return self.condition(block, Neighbors(hits, &self.pool.rows))

    def embed_near(self, queries, reports, neighbors, int n_threads):
        """Overwrite gappy unit queries. `neighbors` is the cosines, ids and Panels of each one's
        best n_neighbors + 1 rows, if any count."""
        arrays = queries, reports, np.empty((len(queries), 2))
        cdef Block block = block_of(arrays, self.n_features, n_threads)
        cdef Neighbors near = Neighbors(<sc_hit *>block.scratch, NULL)
        if self.model.n_neighbors:
            cosines, ids, rows = neighbors
            shape = block.count, self.model.n_neighbors + 1
            hits = np.rec.fromarrays([cosines, ids], "f8,i8", shape)
            if rows.shape[1] != self.n_features or np.any((ids < 0) | (ids >= rows.shape[0])):
                raise ValueError("the neighbours do not match the model")
            near = Neighbors(<sc_hit *>cnp.PyArray_DATA(hits), &(<Panels?>rows).rows)
        with nogil:
            self.condition(block, near)

    cdef int condition(self, Block block, Neighbors neighbors) except -1 nogil:
        cdef Batch batch = Batch(
            &self.model, block, neighbors, order_by_mask(block, self.n_features),
            <char *>block.team.workspace, self.workspace_bytes(),
        )
        cdef double work = block.count * count_work(&self.model)
        cdef int n_threads = threads_worth_using(min(block.team.n_threads, block.count), work), i
        if block.team.workspace == NULL:
            batch.workspaces = <char *>allocate(n_threads * batch.workspace_bytes)
        for i in range(n_threads):
            clear_conditional_workspace(batch.workspaces + i * batch.workspace_bytes)
        run_tasks(embed_task, &batch, block.count, n_threads)
        if block.team.workspace == NULL:
            release(batch.workspaces)
        return 0


cdef double count_work(const Model *model) noexcept nogil:
    """For a query, in float32 multiply-adds, of which about three fit in the time of one here."""
    cdef double d = model.n_features, v = model.n_factors + model.n_neighbors + 1
    return 3 * (d * v * v + (0 if model.moment.data == NULL else d * d * (d / 20 + 1.5 * v)))


cdef const sc_hit *order_by_mask(Block block, Py_ssize_t d) noexcept nogil:
    """The queries, sorted by a hash of their masks: a thread reuses its factor for the same one."""
    cdef sc_hit *order = <sc_hit *>block.scratch
    cdef uint64_t key
    cdef Py_ssize_t q, j
    sc_clear_hits(order, block.count)
    for q in range(block.count):
        key = 0
        for j in range(d):
            key = 1000003 * (key + (isnan(block.vectors[q * d + j]) != 0))
        sc_offer_hit(order, block.count, sc_hit(key, q))
    sc_sort_hits(order, block.count)
    return order


cdef sc_matrix symmetric(Panels matrix, Py_ssize_t order) except *:
    """A symmetric matrix's panels of rows are also its panels of columns."""
    if matrix is None or matrix.shape != (order, order) or matrix.rows.itemsize != sizeof(double):
        raise ValueError("a moment matrix has the wrong type or shape")
    return sc_matrix(<double *>matrix.rows.data, order, order)


cdef void embed_task(void *context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Batch *batch = <const Batch *>context
    cdef Py_ssize_t query = batch.order[index].id
    cdef Neighbors neighbors = batch.neighbors
    neighbors.hits += query * (batch.model.n_neighbors + 1)
    embed_query(
        batch.model,
        batch.block.vectors + query * batch.model.n_features,
        neighbors,
        batch.workspaces + thread * batch.workspace_bytes,
    )
    batch.block.reports[query].status = ESTIMATED
