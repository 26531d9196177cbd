"""Links csrc/, lends its functions to the other kernels, and picks its instruction set."""

cdef extern from "dispatch.h":
    ctypedef enum sc_instruction_set:
        pass

    bint sc_can_run(sc_instruction_set)
    void sc_use(sc_instruction_set)
    sc_instruction_set sc_in_use()


cdef extern from "sweep.h" nogil:
    size_t sc_sweep_workspace(const sc_panels *, Py_ssize_t)
    void sc_run_sweep(const sc_sweep *, Py_ssize_t, Py_ssize_t, void *)


cdef extern from "cholesky.h" nogil:
    void sc_add_cross_product(double, sc_matrix, sc_matrix, sc_matrix)
    void sc_factor(sc_matrix)
    void sc_solve_transposed(sc_matrix, sc_matrix, bint)


cdef extern from "sparse.h" nogil:
    void sc_run_sparse(const sc_sparse *, sc_sparse_job, const double **, double **, int, void *)


# In the order of sc_instruction_set.
INSTRUCTION_SETS = ("portable", "avx2", "avx512")


def runnable_instruction_sets():
    """The versions that this CPU can run, fastest last."""
    return [name for code, name in enumerate(INSTRUCTION_SETS) if sc_can_run(code)]


def instruction_set():
    return INSTRUCTION_SETS[<int>sc_in_use()]


def use_instruction_set(name):
    """Force a version, for tests and benchmarks. No other call may be in flight."""
    if name not in runnable_instruction_sets():
        raise ValueError(f"this CPU runs {runnable_instruction_sets()}, not {name!r}")
    sc_use(INSTRUCTION_SETS.index(name))


use_instruction_set(runnable_instruction_sets().pop())


cdef size_t sweep_workspace(const sc_panels *rows, Py_ssize_t n_vectors) noexcept nogil:
    return sc_sweep_workspace(rows, n_vectors)


cdef void run_sweep(
    const sc_sweep *sweep, Py_ssize_t first, Py_ssize_t end, void *workspace
) noexcept nogil:
    sc_run_sweep(sweep, first, end, workspace)


cdef void add_cross_product(double scale, sc_matrix a, sc_matrix b, sc_matrix out) noexcept nogil:
    sc_add_cross_product(scale, a, b, out)


cdef void factor(sc_matrix a) noexcept nogil:
    sc_factor(a)


cdef void solve_transposed(sc_matrix u, sc_matrix b, bint is_lower) noexcept nogil:
    sc_solve_transposed(u, b, is_lower)


cdef void run_sparse(
    const sc_sparse *p, sc_sparse_job job, const double **vectors, double **out, int n_vectors,
    void *workspace,
) noexcept nogil:
    sc_run_sparse(p, job, vectors, out, n_vectors, workspace)
