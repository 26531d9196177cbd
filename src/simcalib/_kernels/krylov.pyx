"""Runs the solvers that need no eigendecomposition over a batch of queries."""

from .._interrupt import interruptibly

cimport cython
cimport numpy as cnp

from .arrays cimport matrix_data, new_matrix
from .lanczos cimport Krylov, Queries, lanczos_workspace, solve_by_lanczos
from .operators cimport DENSE_ROWS, KERNEL, MAX_VECTORS, SPARSE_ROWS
from .panels cimport Panels
from .parallel cimport allocate, release, run_tasks, threads_worth_using
from .reports cimport HANDED_OVER, MAX_ITER, RAW, report_data
from .sparse cimport SparseRows
from .taylor cimport solve_by_taylor, taylor_workspace

cnp.import_array()

cdef enum:
    # Enough for the slots to stay full while the quick queries are replaced.
    QUERIES_PER_TASK = 16 * MAX_VECTORS

TYPICAL_STEPS = 50
# Even at the step limit, this much typical work ends within a second.
QUICK_WORK = 1 << 25

ctypedef void (*Solver)(const Krylov *, Queries, char *) noexcept nogil


cdef struct Batch:
    const Krylov *krylov
    Solver solver
    Queries queries
    Py_ssize_t n_tasks
    char *workspaces
    size_t workspace_bytes


@cython.final
cdef class KrylovSolver:
    """Solves for the x with |x| <= 1 whose similarities P x are nearest to each target.

    `data` is the rows P, dense or sparse, or with `kernel_noise` the float64 kernel S = P P'.
    A query stores up to `kept_items` items of its basis. `taylor_tol` turns on Algorithm 2.
    """

    cdef tuple arguments
    cdef Krylov krylov
    cdef double taylor_tol
    cdef readonly double work_per_query

    def __cinit__(
        self, data not None, kernel_noise, double tol, int max_iter, Py_ssize_t kept_items,
        double taylor_tol,
    ):
        self.arguments = data, kernel_noise, tol, max_iter, kept_items, taylor_tol
        n, d = data.shape
        if n == 0 or max_iter < 1 or kernel_noise is not None and (n, data.dtype) != (d, "f8"):
            raise ValueError("a solver was given no rows, no steps or a wrong kernel")
        if isinstance(data, SparseRows):
            self.krylov.op.kind, self.krylov.op.columns = SPARSE_ROWS, (<SparseRows>data).matrix
        else:
            self.krylov.op.kind = DENSE_ROWS if kernel_noise is None else KERNEL
            self.krylov.op.panels = (<Panels?>data).rows
        self.krylov.op.n = n
        self.krylov.op.width = d if self.krylov.op.kind == DENSE_ROWS else n
        self.krylov.op.noise = kernel_noise or 0
        self.krylov.tol, self.krylov.max_iter, self.taylor_tol = tol, max_iter, taylor_tol
        self.krylov.n_kept = max(1, min(max_iter, kept_items // self.krylov.op.width))
        self.work_per_query = 8 * TYPICAL_STEPS * data.n_items

    def __reduce__(self):
        return KrylovSolver, self.arguments

    def solve(self, cnp.ndarray targets, cnp.ndarray reports, int n_threads):
        """Return each x for dense rows, and otherwise the y of x = P'y. NaN in a target is unknown.

        |x| can exceed 1 by about tol, which the caller has to scale away.
        """
        cancelled = bytearray(1)
        if len(targets) * self.work_per_query <= QUICK_WORK:
            return self.solve_now(targets, reports, n_threads, cancelled)
        return interruptibly(
            lambda: self.solve_now(targets, reports, n_threads, cancelled),
            lambda: cancelled.__setitem__(0, 1),
        )

    cdef solve_now(self, cnp.ndarray targets, cnp.ndarray reports, int n_threads, cancelled):
        cdef Krylov krylov = self.krylov
        krylov.cancelled = <bytearray>cancelled
        if not self.taylor_tol:
            return self.run(krylov, solve_by_lanczos, targets, reports, n_threads)
        cdef Krylov taylor = krylov
        taylor.tol = self.taylor_tol
        solutions = self.run(taylor, solve_by_taylor, targets, reports, n_threads)
        left = reports["status"] == RAW
        rest = reports[left]
        solutions[left] = self.run(krylov, solve_by_lanczos, targets[left], rest, n_threads)
        rest["status"][rest["status"] != MAX_ITER] = HANDED_OVER
        rest["iterations"] += reports["iterations"][left]
        reports[left] = rest
        return solutions

    cdef run(
        self, Krylov krylov, Solver solver, cnp.ndarray targets, cnp.ndarray reports, int n_threads
    ):
        cdef double *items = <double *>matrix_data(targets, cnp.NPY_DOUBLE, -1, krylov.op.n)
        cdef Py_ssize_t m = targets.shape[0]
        cdef cnp.ndarray solutions = new_matrix(cnp.NPY_DOUBLE, m, krylov.op.width)
        cdef Batch batch
        batch.krylov, batch.solver = &krylov, solver
        batch.queries = Queries(
            items, <double *>cnp.PyArray_DATA(solutions), report_data(reports, m), m
        )
        n_threads = threads_worth_using(min(n_threads, m), m * self.work_per_query)
        if solver == solve_by_taylor:
            batch.n_tasks, batch.workspace_bytes = m, taylor_workspace(&krylov, 1)
        else:
            batch.n_tasks = min(m, n_threads * (1 + m // (n_threads * QUERIES_PER_TASK + 1)))
            batch.workspace_bytes = lanczos_workspace(&krylov, (m + n_threads - 1) // n_threads)
        batch.workspaces = <char *>allocate(n_threads * batch.workspace_bytes)
        with nogil:
            run_tasks(run_task, &batch, batch.n_tasks, n_threads)
        release(batch.workspaces)
        return solutions


cdef void run_task(void *context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Batch *batch = <const Batch *>context
    cdef Queries part = batch.queries
    cdef Py_ssize_t first = part.count * index // batch.n_tasks
    part.count = part.count * (index + 1) // batch.n_tasks - first
    part.targets += first * batch.krylov.op.n
    part.solutions += first * batch.krylov.op.width
    part.reports += first
    batch.solver(batch.krylov, part, batch.workspaces + thread * batch.workspace_bytes)
