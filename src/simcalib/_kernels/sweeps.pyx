"""Cuts a sweep into tasks for the threads: blocks of vectors times slices of the rows."""

from .native cimport (
    SC_COMBINE,
    SC_COMBINE_PRECISELY,
    SC_GIVEN,
    SC_LINE_BYTES,
    SC_STORE,
    SC_TOP_K,
    run_sweep,
    sc_offer_hit,
    sc_sort_hits,
    sweep_workspace,
)
from .parallel cimport allocate, release, run_tasks, threads_worth_using

cdef enum:
    # Of a block's vectors in the rows' type. A larger block reads the rows less often, until its
    # own lists and partial sums no longer stay in cache.
    BLOCK_BYTES = 1 << 19
    MAX_BLOCK = 96
    # With fewer tasks than this, threads would wait for the one that drew the last.
    TASKS_PER_THREAD = 8


cdef struct Plan:
    sc_sweep sweep
    Py_ssize_t block_size
    Py_ssize_t n_panels
    Py_ssize_t n_slices
    char *workspaces
    size_t workspace_bytes
    # Slice 0 writes its hits or sums to the sweep's own; each later slice has a copy here.
    char *later_results
    size_t result_bytes


cdef inline Py_ssize_t count_parts(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef sc_sweep sweep_of(
    const sc_panels *rows, sc_source source, const double *vectors, Py_ssize_t n_vectors
) noexcept nogil:
    return sc_sweep(rows[0], source, SC_STORE, vectors, n_vectors, NULL, 0, NULL, 0, NULL)


cdef int store_values(
    sc_sweep sweep, void *values, Py_ssize_t stride, Team team
) except -1 nogil:
    sweep.sink, sweep.values, sweep.values_stride = SC_STORE, values, stride
    return run(&sweep, 0, team)


cdef int combine_rows(sc_sweep sweep, double *sums, bint precisely, Team team) except -1 nogil:
    sweep.sink, sweep.sums = SC_COMBINE_PRECISELY if precisely else SC_COMBINE, sums
    return run(&sweep, sweep.n_vectors * sweep.rows.n_features * sizeof(double), team)


cdef int find_best(sc_sweep sweep, sc_hit *hits, Py_ssize_t k, Team team) except -1 nogil:
    """Each vector's k hits, best first. Requires 1 <= k <= the number of rows."""
    cdef Py_ssize_t q
    sweep.sink, sweep.hits, sweep.k = SC_TOP_K, hits, k
    run(&sweep, sweep.n_vectors * k * sizeof(sc_hit), team)
    for q in range(sweep.n_vectors):
        sc_sort_hits(hits + q * k, k)
    return 0


cdef int run(const sc_sweep *sweep, size_t result_bytes, Team team) except -1 nogil:
    cdef Py_ssize_t lanes = SC_LINE_BYTES // sweep.rows.itemsize
    cdef Py_ssize_t lines_per_feature = BLOCK_BYTES // (SC_LINE_BYTES * sweep.rows.n_features)
    cdef Py_ssize_t n_blocks, slice_number
    cdef Plan plan
    if sweep.n_vectors == 0 or sweep.rows.n_rows == 0:
        return 0
    cdef int n_threads = threads_worth_using(
        team.n_threads, <double>sweep.n_vectors * sweep.rows.n_rows * sweep.rows.n_features
    )

    plan.sweep = sweep[0]
    plan.block_size = min(sweep.n_vectors, MAX_BLOCK, lanes * max(1, lines_per_feature))
    plan.n_panels = count_parts(sweep.rows.n_rows, lanes)
    n_blocks = count_parts(sweep.n_vectors, plan.block_size)
    plan.n_slices = min(
        n_threads, plan.n_panels, count_parts(TASKS_PER_THREAD * n_threads, n_blocks)
    )
    plan.workspace_bytes = sweep_workspace(&sweep.rows, plan.block_size)
    plan.result_bytes = result_bytes
    plan.workspaces = team.workspace
    if team.workspace == NULL:
        plan.workspaces = <char *>allocate(
            n_threads * plan.workspace_bytes + (plan.n_slices - 1) * result_bytes
        )
    plan.later_results = plan.workspaces + n_threads * plan.workspace_bytes

    run_tasks(run_task, &plan, n_blocks * plan.n_slices, n_threads)
    for slice_number in range(1, plan.n_slices):
        merge(sweep, plan.later_results + (slice_number - 1) * result_bytes)
    if team.workspace == NULL:
        release(plan.workspaces)
    return 0


cdef void run_task(void *context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Plan *plan = <const Plan *>context
    cdef sc_sweep part = plan.sweep
    cdef Py_ssize_t slice_number = index % plan.n_slices
    cdef Py_ssize_t first = index // plan.n_slices * plan.block_size
    cdef char *results
    if slice_number > 0:
        results = plan.later_results + (slice_number - 1) * plan.result_bytes
        part.hits, part.sums = <sc_hit *>results, <double *>results

    part.n_vectors = min(plan.block_size, part.n_vectors - first)
    part.vectors += first * (part.rows.n_rows if part.source == SC_GIVEN else part.rows.n_features)
    if part.sink == SC_STORE:
        part.values = <char *>part.values + first * part.values_stride * part.rows.itemsize
    elif part.sink == SC_TOP_K:
        part.hits += first * part.k
    else:
        part.sums += first * part.rows.n_features
    run_sweep(
        &part,
        plan.n_panels * slice_number // plan.n_slices,
        plan.n_panels * (slice_number + 1) // plan.n_slices,
        plan.workspaces + thread * plan.workspace_bytes,
    )


cdef void merge(const sc_sweep *sweep, const void *results) noexcept nogil:
    cdef Py_ssize_t q, i
    if sweep.sink in (SC_COMBINE, SC_COMBINE_PRECISELY):
        for i in range(sweep.n_vectors * sweep.rows.n_features):
            sweep.sums[i] += (<const double *>results)[i]
    elif sweep.sink == SC_TOP_K:
        for q in range(sweep.n_vectors):
            for i in range(q * sweep.k, (q + 1) * sweep.k):
                sc_offer_hit(sweep.hits + q * sweep.k, sweep.k, (<const sc_hit *>results)[i])
