"""The struct of simcalib.h: one row at a time, in the caller's thread and workspace."""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_New, PyCapsule_SetContext
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport int64_t

from .arrays cimport vector_data
from .interface cimport SIMCALIB_CAPSULE, SIMCALIB_VERSION, Kernel, Vector
from .model.conditioner cimport MAX_NEIGHBORS
from .model.filler cimport Filler
from .native cimport sc_filter, sc_panels, screen_workspace
from .parallel cimport Team
from .reports cimport INFINITE, MISUSED
from .scanning.estimator cimport EstimatorKernel
from .scanning.pipeline cimport Pipeline, Results

cdef extern from "Python.h" nogil:
    bint PyGILState_Check()

cnp.import_array()


cpdef enum Call:
    SEARCH
    EMBED
    FILL


# Why a call has no answer. numba raises an error for each.
cdef enum:
    FOREIGN_HANDLE = -1
    WRONG_LENGTH = -2
    SMALL_WORKSPACE = -3
    INFINITE_QUERY = -4
    BAD_K = -5
    NO_SUCH_CALL = -6
    NO_VECTOR = -7


cdef struct Handle:
    Kernel kernel  # whose context is this handle, by which a copy is told from the original
    void *pipeline  # either may be NULL
    void *filler
    sc_filter filter
    const int64_t *names
    Py_ssize_t n_items  # of the workspace, before the Team's part


def handle_of(Filler filler, Pipeline pipeline, Py_ssize_t max_k, row_filter, names):
    """A handle's bytes, in a read-only array that keeps its parts alive, and the size of its
    workspace. `names` has what to call each row of the pipeline, in place of its number."""
    cdef cnp.npy_intp size = sizeof(Handle)
    cdef cnp.ndarray memory = cnp.PyArray_ZEROS(1, &size, cnp.NPY_UINT8, 0)
    cdef Handle *handle = <Handle *>cnp.PyArray_DATA(memory)
    cdef Kernel *kernel = &handle.kernel
    cdef Py_ssize_t d, n_team_items = 0
    kernel[0] = Kernel(SIMCALIB_VERSION, handle, 0, 0, max_k, 0, search, embed, fill)
    if filler is not None:
        handle.filler, handle.n_items = <void *>filler, filler.n_items
        kernel.n_features = filler.coding.n_columns
        n_team_items = count_team_items(filler.model, filler.coding.width, 0)
    if pipeline is not None:
        if pipeline.calls_python or pipeline.store.allocates:
            raise ValueError(
                'C or numba needs dense candidates in memory, and not solver "cg" or "taylor"'
            )
        kernel.n_features = d = pipeline.store.rows.n_features
        kernel.embedding_size = (d + pipeline.metric.n_lifted) * pipeline.embeds
        handle.pipeline, handle.filter = <void *>pipeline, pipeline.filter_of(row_filter, 1)
        handle.names = <int64_t *>vector_data(names, cnp.NPY_INT64, pipeline.store.rows.n_rows)
        handle.n_items = max(handle.n_items, d + pipeline.scratch_items(max_k))
        n_team_items = max(n_team_items, count_team_items(pipeline.estimator, d, max_k))
        n_team_items += pipeline.store.extra_workspace // sizeof(double) + 1
    kernel.workspace_size = handle.n_items + n_team_items
    array = cnp.PyArray_SimpleNewFromData(1, &size, cnp.NPY_UINT8, handle)
    cnp.set_array_base(array, (memory, filler, pipeline, row_filter, names))
    array.flags.writeable = False
    return array, kernel.workspace_size


cdef Py_ssize_t count_team_items(EstimatorKernel estimator, Py_ssize_t d, Py_ssize_t k):
    """An estimator may sweep rows of this width in either type, for its own neighbours."""
    k = max(k, MAX_NEIGHBORS + 1)
    cdef sc_panels single = sc_panels(NULL, 0, d, 4), wide = sc_panels(NULL, 0, d, 8)
    cdef size_t n_bytes = max(screen_workspace(&single, 1, k), screen_workspace(&wide, 1, k))
    return max(n_bytes, estimator.workspace_bytes()) // sizeof(double) + 1


def capsule_of(cnp.ndarray handle not None):
    """A capsule that points to a handle's struct, and keeps it alive."""
    capsule = PyCapsule_New(cnp.PyArray_DATA(handle), SIMCALIB_CAPSULE, release_handle)
    PyCapsule_SetContext(capsule, <void *>handle)
    Py_INCREF(handle)
    return capsule


cdef void release_handle(capsule) noexcept:
    Py_XDECREF(<PyObject *>PyCapsule_GetContext(capsule))


cdef int misuse(
    const Handle *handle, Call call, Vector row, Vector workspace, Vector out
) noexcept nogil:
    """What is wrong with a call, or 0."""
    cdef const Kernel *kernel = &handle.kernel
    if not (is_vector(row) and is_vector(out) and is_vector(workspace) and workspace.itemsize == 8):
        return NO_VECTOR
    cdef Py_ssize_t size = kernel.max_k if call == SEARCH else kernel.embedding_size
    if call == FILL:
        size = 0 if handle.filler == NULL else kernel.n_features
    if size == 0:
        return NO_SUCH_CALL
    if row.size != kernel.n_features or (call != SEARCH and out.size != size):
        return WRONG_LENGTH
    if workspace.size < kernel.workspace_size:
        return SMALL_WORKSPACE
    return 0 if 0 < out.size <= size else BAD_K


cdef inline bint is_vector(Vector vector) noexcept nogil:
    return vector.data != NULL and vector.itemsize in (4, 8)


cdef inline Team team_of(const Handle *handle, Vector workspace) noexcept nogil:
    return Team(1, <double *>workspace.data + handle.n_items)


cdef int search(
    const void *context, Vector query, Vector workspace, Vector scores, int64_t *ids
) noexcept nogil:
    cdef const Handle *handle = <const Handle *>context
    if ids == NULL or misuse(handle, SEARCH, query, workspace, scores):
        return MISUSED
    cdef Results results = Results(scores.data, scores.itemsize, ids, scores.size, handle.filter)
    cdef int status = (<Pipeline>handle.pipeline).answer_one(
        query, <double *>workspace.data, results, team_of(handle, workspace)
    )
    cdef Py_ssize_t i
    for i in range(scores.size):
        ids[i] = -1 if ids[i] < 0 else handle.names[ids[i]]
    return status


cdef int embed(const void *context, Vector query, Vector workspace, Vector out) noexcept nogil:
    cdef const Handle *handle = <const Handle *>context
    if misuse(handle, EMBED, query, workspace, out):
        return MISUSED
    cdef Results results = Results(out.data, out.itemsize, NULL, 0, handle.filter)
    return (<Pipeline>handle.pipeline).answer_one(
        query, <double *>workspace.data, results, team_of(handle, workspace)
    )


cdef int fill(const void *context, Vector row, Vector workspace, Vector out) noexcept nogil:
    cdef const Handle *handle = <const Handle *>context
    if misuse(handle, FILL, row, workspace, out):
        return MISUSED
    return (<Filler>handle.filler).fill_one(
        row, <double *>workspace.data, out, team_of(handle, workspace)
    )


def from_numba_address():
    return <size_t>&from_numba


cdef Py_ssize_t from_numba(
    Py_ssize_t call, const Handle *handle, Py_ssize_t handle_bytes,
    void *row_data, Py_ssize_t row_size, Py_ssize_t row_itemsize,
    void *workspace_data, Py_ssize_t workspace_size,
    void *out_data, Py_ssize_t out_size, Py_ssize_t out_itemsize,
    int64_t *ids, Py_ssize_t n_ids,
) noexcept nogil:
    """Makes the `Call`, as numba cannot pass a struct. A strided array is NULL.

    With the GIL, it returns why a call has no answer, for numba to raise. No thread of a prange
    holds the GIL, and an error there would be lost, so it gets the status.
    """
    cdef Vector row = Vector(row_data, row_size, row_itemsize)
    cdef Vector workspace = Vector(workspace_data, workspace_size, sizeof(double))
    cdef Vector out = Vector(out_data, out_size, out_itemsize)
    cdef int error, status
    if handle == NULL or handle_bytes != sizeof(Handle) or handle.kernel.context != handle:
        error = FOREIGN_HANDLE
    elif call == SEARCH and (ids == NULL or n_ids != out_size):
        error = NO_VECTOR if ids == NULL else WRONG_LENGTH
    else:
        error = misuse(handle, <Call>call, row, workspace, out)
    if error:
        return error if PyGILState_Check() else MISUSED
    if call == SEARCH:
        status = handle.kernel.search(handle, row, workspace, out, ids)
    elif call == EMBED:
        status = handle.kernel.embed(handle, row, workspace, out)
    else:
        status = handle.kernel.fill(handle, row, workspace, out)
    return INFINITE_QUERY if status == INFINITE and PyGILState_Check() else status
