"""One query on the calling thread, in the caller's workspace, behind one C function.

numba calls it directly. `Index.search` does too, as it lets go of the GIL just once.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from .conditional cimport (
    Model,
    Neighbors,
    clear_conditional_workspace,
    conditional_workspace,
    embed_query,
)
from .fused cimport FusedProjection
from .gaussian cimport GaussianModel
from .native cimport SC_MASKED_COSINES, SC_PRODUCTS, sc_hit, sc_panels, sc_source, sweep_workspace
from .normalize cimport normalize_row
from .panels cimport Panels
from .parallel cimport allocate, release, threads_worth_using
from .reports cimport EMPTY, ESTIMATED, MAX_ITER, RAW, Report
from .sweeps cimport Team, find_best, sweep_of

cnp.import_array()


# What `run_query` returns instead of a status.
cdef enum:
    FOREIGN_HANDLE = -1
    WRONG_LENGTH = -2
    SMALL_WORKSPACE = -3
    INFINITE_QUERY = -4
    BAD_K = -5
    NO_EMBEDDING = -6


cdef struct Handle:
    void *itself  # a copy of these bytes, as by pickling, is then told from the original
    sc_panels candidates
    sc_panels consulted  # the sample, or the candidates again
    Py_ssize_t max_k
    void *projection  # a FusedProjection, or NULL
    const Model *model  # or NULL


@cython.final
cdef class SingleQuery:
    """Keeps alive what the handle points to."""

    cdef Handle handle
    cdef tuple owned

    def __cinit__(
        self, Panels candidates not None, Panels consulted not None, FusedProjection projection,
        GaussianModel model, Py_ssize_t max_k,
    ):
        d = candidates.rows.n_features
        if (
            consulted.rows.n_features != d
            or (projection is not None and projection.rows.rows.n_features != d)
            or (model is not None and model.model.n_features != d)
            or (model is not None and model.model.n_neighbors >= consulted.rows.n_rows)
            or not 0 < max_k <= candidates.rows.n_rows
        ):
            raise ValueError("the parts of an index do not match")
        self.owned = candidates, consulted, projection, model
        self.handle = Handle(&self.handle, candidates.rows, consulted.rows, max_k, NULL, NULL)
        if projection is not None:
            self.handle.projection = <void *>projection
        if model is not None:
            self.handle.model = &model.model

    def search(self, query, k, int n_threads):
        """The scores and ids for one plain float array, if that needs no warning, error or second
        thread. Otherwise None, and the general path deals with it."""
        cdef const sc_panels *rows = &self.handle.candidates
        if type(query) is not cnp.ndarray or type(k) is not int or not 0 < k <= self.handle.max_k:
            return None
        cdef cnp.ndarray given = query
        cdef int ndim = cnp.PyArray_NDIM(given)
        if not (
            cnp.PyArray_TYPE(given) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE)
            and cnp.PyArray_ISCARRAY_RO(given)
            and (ndim == 1 or (ndim == 2 and given.shape[0] == 1))
            and threads_worth_using(n_threads, <double>rows.n_rows * rows.n_features) == 1
        ):
            return None

        cdef Handle handle = self.handle
        handle.itself, handle.max_k = &handle, k
        cdef cnp.npy_intp[2] shape = [1, handle.max_k]
        cdef int score_type = cnp.NPY_FLOAT if rows.itemsize == 4 else cnp.NPY_DOUBLE
        cdef cnp.ndarray scores = cnp.PyArray_EMPTY(ndim, &shape[2 - ndim], score_type, 0)
        cdef cnp.ndarray ids = cnp.PyArray_EMPTY(ndim, &shape[2 - ndim], cnp.NPY_INT64, 0)
        cdef Py_ssize_t n_items = count_items(&handle), status
        cdef double *workspace = <double *>allocate(n_items * sizeof(double))
        with nogil:
            status = run_query(
                &handle, sizeof(Handle),
                cnp.PyArray_DATA(given), cnp.PyArray_DIM(given, ndim - 1),
                cnp.PyArray_ITEMSIZE(given),
                workspace, n_items,
                cnp.PyArray_DATA(scores), handle.max_k, rows.itemsize,
                <int64_t *>cnp.PyArray_DATA(ids), handle.max_k,
            )
        release(workspace)
        return None if status < 0 or status in (EMPTY, MAX_ITER) else (scores, ids)

    def as_array(self):
        """The handle's bytes, in a read-only array that holds a reference to this object."""
        cdef cnp.npy_intp size = sizeof(Handle)
        array = cnp.PyArray_SimpleNewFromData(1, &size, cnp.NPY_UINT8, &self.handle)
        cnp.set_array_base(array, self)
        array.flags.writeable = False
        return array

    @property
    def workspace_items(self):
        return count_items(&self.handle)


def run_query_address():
    return <size_t>&run_query


cdef inline Py_ssize_t count_hits(const Handle *handle) noexcept nogil:
    return max(handle.max_k, 0 if handle.model == NULL else handle.model.n_neighbors + 1)


cdef inline Py_ssize_t count_vector_items(const Handle *handle) noexcept nogil:
    """The query, and after it the scratch of the projection."""
    if handle.projection == NULL:
        return handle.candidates.n_features
    return handle.candidates.n_features + (<FusedProjection>handle.projection).scratch_items()


cdef Py_ssize_t count_items(const Handle *handle) noexcept nogil:
    """Doubles for the vectors, the hits twice, and a kernel's own scratch."""
    cdef size_t n_bytes = sweep_workspace(&handle.candidates, 1)
    if handle.projection != NULL:
        n_bytes = max(
            n_bytes, sweep_workspace(&(<FusedProjection>handle.projection).solver.basis.rows, 1)
        )
    if handle.model != NULL:
        n_bytes = max(n_bytes, conditional_workspace(handle.model))
    return count_vector_items(handle) + 4 * count_hits(handle) + n_bytes // sizeof(double) + 1


cdef Py_ssize_t run_query(
    const Handle *handle, Py_ssize_t handle_bytes,
    const void *query, Py_ssize_t query_length, Py_ssize_t query_itemsize,
    double *workspace, Py_ssize_t workspace_items,
    void *out, Py_ssize_t out_length, Py_ssize_t out_itemsize,
    int64_t *ids, Py_ssize_t n_ids,
) noexcept nogil:
    """`out` gets the scores of `ids`, or if n_ids is -1 the embedding. Returns the status."""
    if handle_bytes != sizeof(Handle) or handle.itself != handle:
        return FOREIGN_HANDLE
    cdef Py_ssize_t d = handle.candidates.n_features, j
    cdef bint is_masked = handle.projection == NULL and handle.model == NULL
    if query_length != d or out_length != (d if n_ids == -1 else n_ids):
        return WRONG_LENGTH
    if workspace_items < count_items(handle):
        return SMALL_WORKSPACE
    if n_ids == 0 or n_ids > handle.max_k:
        return BAD_K
    if n_ids == -1 and is_masked:
        return NO_EMBEDDING

    cdef double *x = workspace
    cdef sc_hit *hits = <sc_hit *>(x + count_vector_items(handle))
    cdef Team team = Team(1, <char *>(hits + 2 * count_hits(handle)))
    cdef Report report
    for j in range(d):
        x[j] = (<const float *>query)[j] if query_itemsize == 4 else (<const double *>query)[j]
    if not normalize_row(x, d, &report):
        return INFINITE_QUERY
    if report.status == RAW and handle.projection != NULL:
        (<FusedProjection>handle.projection).embed_queries(x, 1, x + d, &report, team)
    elif report.status == RAW and handle.model != NULL:
        embed_by_model(handle, x, hits, team)
        report.status = ESTIMATED

    cdef sc_source source = SC_MASKED_COSINES if is_masked else SC_PRODUCTS
    cdef double item
    if n_ids > 0:
        find_best(sweep_of(&handle.candidates, source, x, 1), hits, n_ids, team)
    for j in range(out_length):
        item = hits[j].score if n_ids > 0 else x[j]
        if out_itemsize == 4:
            (<float *>out)[j] = <float>item
        else:
            (<double *>out)[j] = item
    for j in range(n_ids):
        ids[j] = -1 if report.status == EMPTY else hits[j].id
    return report.status


cdef void embed_by_model(const Handle *handle, double *x, sc_hit *hits, Team team) noexcept nogil:
    cdef Py_ssize_t k = handle.model.n_neighbors + 1, i
    cdef double *cosines = <double *>(hits + k)
    cdef int64_t *ids = <int64_t *>(cosines + k)
    if handle.model.n_neighbors:
        find_best(sweep_of(&handle.consulted, SC_MASKED_COSINES, x, 1), hits, k, team)
        for i in range(k):  # an id is -1 only if a mapped file was damaged
            cosines[i], ids[i] = hits[i].score, max(0, hits[i].id)
    clear_conditional_workspace(team.workspace)
    embed_query(handle.model, x, Neighbors(cosines, ids, &handle.consulted), team.workspace)
