"""A sparse matrix, stored by columns, that scores and ranks as `Panels` does."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from .arrays cimport matrix_data, new_matrix, output_data
from .native cimport (
    SC_PRODUCTS,
    SC_SPARSE_COMBINE,
    SC_SPARSE_COSINES,
    SC_SPARSE_LANES,
    SC_SPARSE_PRODUCTS,
    run_sparse,
    sc_clear_hits,
    sc_hit,
    sc_offer_hit,
    sc_sort_hits,
    sc_sparse_job,
    sc_sparse_workspace,
)
from .panels cimport unzip_hits
from .parallel cimport allocate, release, run_tasks, threads_worth_using

cnp.import_array()

MAX_SPARSE_ROWS = INT32_MAX


# The results go to `hits` if there are any, and else to `out`, rounded to its item size.
cdef struct Batch:
    const sc_sparse *matrix
    sc_sparse_job job
    const double *vectors
    Py_ssize_t n_vectors, n_in, n_out
    void *out
    int out_itemsize
    sc_hit *hits
    Py_ssize_t k
    char *workspaces
    size_t workspace_bytes


@cython.final
cdef class SparseRows:
    """The arrays of sc_sparse, which csrc/sparse.h describes."""

    def __cinit__(self, features, starts, rows, values, shape):
        cdef Py_ssize_t n_rows = shape[0], n_features = shape[1]
        self.features = np.require(features, np.int64, "CA")
        self.starts = np.require(starts, np.int64, "CA")
        self.rows = np.require(rows, np.int32, "CA")
        self.values = np.require(values, None, "CA")
        if not (
            self.features.ndim == self.starts.ndim == self.rows.ndim == self.values.ndim == 1
            and self.values.dtype in (np.float32, np.float64)
            and len(starts) == len(features) + 1
            and np.all((self.features >= 0) & (self.features < n_features))
            and self.starts[0] == 0
            and np.all(self.starts[1:] >= self.starts[:len(starts) - 1])
            and self.starts.max() == len(rows) == len(values)
            and 0 <= n_rows <= INT32_MAX
            and np.all((self.rows >= 0) & (self.rows < n_rows))
        ):
            raise ValueError("sparse columns of the wrong type or structure")
        self.matrix = sc_sparse(
            <int64_t *>cnp.PyArray_DATA(self.features),
            <int64_t *>cnp.PyArray_DATA(self.starts),
            <int32_t *>cnp.PyArray_DATA(self.rows),
            cnp.PyArray_DATA(self.values),
            len(features),
            n_rows,
            n_features,
            cnp.PyArray_ITEMSIZE(self.values),
        )

    def __reduce__(self):
        return SparseRows, (self.features, self.starts, self.rows, self.values, self.shape)

    @property
    def shape(self):
        return self.matrix.n_rows, self.matrix.n_features

    @property
    def dtype(self):
        return self.values.dtype

    @property
    def n_items(self):
        """What a sweep reads."""
        return len(self.values) + self.matrix.n_rows

    def score(self, cnp.ndarray vectors, int source, cnp.ndarray out not None, int n_threads):
        """Set out[q, i] to the score of vector q for row i. `out` may be of either float type."""
        cdef Batch batch = batch_of(&self.matrix, job_for(source), vectors)
        cdef int out_type = cnp.NPY_FLOAT if out.dtype == np.float32 else cnp.NPY_DOUBLE
        batch.out = output_data(out, out_type, batch.n_vectors, batch.n_out)
        batch.out_itemsize = cnp.PyArray_ITEMSIZE(out)
        run(&batch, n_threads)

    def top_k(self, cnp.ndarray vectors, int source, Py_ssize_t k, int n_threads):
        """The scores and ids of each vector's k best rows, best first and ties by lower id."""
        cdef Batch batch = batch_of(&self.matrix, job_for(source), vectors)
        if not 1 <= k <= self.matrix.n_rows:
            raise ValueError("k is out of range")
        batch.k, batch.hits = k, <sc_hit *>allocate(batch.n_vectors * k * sizeof(sc_hit))
        batch.out_itemsize = self.matrix.itemsize
        try:
            run(&batch, n_threads)
            return unzip_hits(batch.hits, batch.n_vectors, k, cnp.PyArray_TYPE(self.values))
        finally:
            release(batch.hits)

    def combine(self, cnp.ndarray weights, int n_threads):
        """weights @ the matrix."""
        cdef Batch batch = batch_of(&self.matrix, SC_SPARSE_COMBINE, weights)
        cdef cnp.ndarray sums = new_matrix(cnp.NPY_DOUBLE, batch.n_vectors, batch.n_out)
        batch.out, batch.out_itemsize = cnp.PyArray_DATA(sums), sizeof(double)
        run(&batch, n_threads)
        return sums


cdef sc_sparse_job job_for(int source) noexcept:
    return SC_SPARSE_PRODUCTS if source == SC_PRODUCTS else SC_SPARSE_COSINES


cdef Batch batch_of(const sc_sparse *matrix, sc_sparse_job job, cnp.ndarray vectors) except *:
    cdef Py_ssize_t n_in = matrix.n_features, n_out = matrix.n_rows
    if job == SC_SPARSE_COMBINE:
        n_in, n_out = n_out, n_in
    cdef double *items = <double *>matrix_data(vectors, cnp.NPY_DOUBLE, -1, n_in)
    return Batch(matrix, job, items, vectors.shape[0], n_in, n_out, NULL, 0, NULL, 0, NULL, 0)


cdef int run(Batch *batch, int n_threads) except -1:
    cdef Py_ssize_t n_tasks = (batch.n_vectors + SC_SPARSE_LANES - 1) // SC_SPARSE_LANES
    cdef double n_items = batch.matrix.starts[batch.matrix.n_columns] + batch.n_in
    n_threads = threads_worth_using(min(n_threads, n_tasks), 8 * n_items * batch.n_vectors)
    batch.workspace_bytes = sc_sparse_workspace(batch.matrix)
    batch.workspace_bytes += min(batch.n_vectors, SC_SPARSE_LANES) * batch.n_out * sizeof(double)
    batch.workspaces = <char *>allocate(n_threads * batch.workspace_bytes)
    with nogil:
        run_tasks(run_task, batch, n_tasks, n_threads)
    release(batch.workspaces)
    return 0


cdef void run_task(void *context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Batch *batch = <const Batch *>context
    cdef Py_ssize_t first = index * SC_SPARSE_LANES, q
    cdef int count = min(batch.n_vectors - first, SC_SPARSE_LANES)
    cdef char *workspace = batch.workspaces + thread * batch.workspace_bytes
    cdef const double *vectors[SC_SPARSE_LANES]
    cdef double *results[SC_SPARSE_LANES]
    for q in range(count):
        vectors[q] = batch.vectors + (first + q) * batch.n_in
        results[q] = <double *>(workspace + sc_sparse_workspace(batch.matrix)) + q * batch.n_out
    run_sparse(batch.matrix, batch.job, vectors, results, count, workspace)
    for q in range(count):
        deliver(batch, first + q, results[q])


cdef void deliver(const Batch *batch, Py_ssize_t query, const double *result) noexcept nogil:
    cdef Py_ssize_t i, start = query * batch.n_out
    cdef bint is_single = batch.out_itemsize == sizeof(float)
    cdef sc_hit *heap
    if batch.hits != NULL:
        heap = batch.hits + query * batch.k
        sc_clear_hits(heap, batch.k)
        for i in range(batch.n_out):  # ranked as rounded, so that ties are those that users see
            sc_offer_hit(heap, batch.k, sc_hit(<float>result[i] if is_single else result[i], i))
        sc_sort_hits(heap, batch.k)
    elif is_single:
        for i in range(batch.n_out):
            (<float *>batch.out)[start + i] = <float>result[i]
    else:
        for i in range(batch.n_out):
            (<double *>batch.out)[start + i] = result[i]
