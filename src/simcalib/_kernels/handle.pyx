"""A pipeline behind one C function, for numba: one query, in the caller's thread and workspace."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from .arrays cimport matrix_data
from .model.conditioner cimport MAX_NEIGHBORS
from .native cimport sc_filter, sc_panels, screen_workspace
from .parallel cimport Team
from .scanning.pipeline cimport Pipeline, Results
from .reports cimport INFINITE, MISUSED

cdef extern from "Python.h" nogil:
    bint PyGILState_Check()

cnp.import_array()


# What `run_query` returns for numba to raise.
cdef enum:
    FOREIGN_HANDLE = -1
    WRONG_LENGTH = -2
    SMALL_WORKSPACE = -3
    INFINITE_QUERY = -4
    BAD_K = -5
    NO_EMBEDDING = -6
    STRIDED = -7


cdef struct Handle:
    void *itself  # a copy of these bytes, as by pickling, is then told from the original
    void *pipeline
    Py_ssize_t max_k
    sc_filter filter
    const int64_t *names


def handle_of(Pipeline pipeline not None, Py_ssize_t max_k, row_filter=None, names=None):
    """A handle's bytes, in a read-only array that keeps the pipeline alive, and the float64 items
    of workspace that it needs. `names` has what to call each row, in place of its number."""
    if pipeline.calls_python or pipeline.store.allocates:
        raise ValueError('numba needs dense candidates in memory, and not solver "cg" or "taylor"')
    cdef cnp.npy_intp size = sizeof(Handle)
    cdef cnp.ndarray memory = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
    cdef Handle *handle = <Handle *>cnp.PyArray_DATA(memory)
    handle[0] = Handle(handle, <void *>pipeline, max_k, pipeline.filter_of(row_filter, 1), NULL)
    if names is not None:
        n_rows = pipeline.store.rows.n_rows
        handle.names = <int64_t *>matrix_data(names.reshape(1, -1), cnp.NPY_INT64, 1, n_rows)
    array = cnp.PyArray_SimpleNewFromData(1, &size, cnp.NPY_UINT8, handle)
    cnp.set_array_base(array, (memory, pipeline, row_filter, names))
    array.flags.writeable = False
    return array, count_query_items(pipeline, max_k) + count_team_items(pipeline, max_k)


def run_query_address():
    return <size_t>&run_query


cdef Py_ssize_t count_query_items(Pipeline pipeline, Py_ssize_t k) noexcept nogil:
    return pipeline.store.rows.n_features + pipeline.scratch_items(k)


cdef Py_ssize_t count_team_items(Pipeline pipeline, Py_ssize_t k) noexcept nogil:
    """An estimator may sweep rows of this width in either type, for its own neighbours."""
    k = max(k, MAX_NEIGHBORS + 1)
    cdef sc_panels single = sc_panels(NULL, 0, pipeline.store.rows.n_features, 4)
    cdef sc_panels wide = sc_panels(NULL, 0, pipeline.store.rows.n_features, 8)
    cdef size_t n_bytes = max(screen_workspace(&single, 1, k), screen_workspace(&wide, 1, k))
    n_bytes += pipeline.store.extra_workspace
    return max(n_bytes, pipeline.estimator.workspace_bytes()) // sizeof(double) + 1


cdef Py_ssize_t refuse(int error) noexcept nogil:
    """No thread of a prange holds the GIL. An error there would be lost, so it is a status."""
    return error if PyGILState_Check() else MISUSED


cdef Py_ssize_t run_query(
    const Handle *handle, Py_ssize_t handle_bytes,
    const void *query, Py_ssize_t query_length, Py_ssize_t query_itemsize,
    double *workspace, Py_ssize_t workspace_items,
    void *out, Py_ssize_t out_length, Py_ssize_t out_itemsize,
    int64_t *ids, Py_ssize_t n_ids,
) noexcept nogil:
    """`out` gets the scores of `ids`, or if n_ids is -1 the embedding. A strided array is NULL."""
    if handle == NULL or handle_bytes != sizeof(Handle) or handle.itself != handle:
        return refuse(FOREIGN_HANDLE)
    if query == NULL or workspace == NULL or out == NULL or (n_ids > 0 and ids == NULL):
        return refuse(STRIDED)
    cdef Py_ssize_t d = (<Pipeline>handle.pipeline).store.rows.n_features
    cdef Py_ssize_t n_items = count_query_items(<Pipeline>handle.pipeline, handle.max_k)
    cdef Py_ssize_t width = d + (<Pipeline>handle.pipeline).metric.n_lifted
    if query_length != d or out_length != (width if n_ids == -1 else n_ids):
        return refuse(WRONG_LENGTH)
    if workspace_items < n_items + count_team_items(<Pipeline>handle.pipeline, handle.max_k):
        return refuse(SMALL_WORKSPACE)
    if n_ids == 0 or n_ids > min(handle.max_k, (<Pipeline>handle.pipeline).store.rows.n_rows):
        return refuse(BAD_K)
    if n_ids == -1 and not (<Pipeline>handle.pipeline).embeds:
        return refuse(NO_EMBEDDING)

    cdef Results results = Results(out, out_itemsize, ids, max(n_ids, 0), handle.filter)
    cdef int status = (<Pipeline>handle.pipeline).answer_one(
        query, query_itemsize, workspace, results, Team(1, workspace + n_items)
    )
    cdef Py_ssize_t i
    for i in range(0 if handle.names == NULL else n_ids):
        ids[i] = -1 if ids[i] < 0 else handle.names[ids[i]]
    return INFINITE_QUERY if status == INFINITE and PyGILState_Check() else status
