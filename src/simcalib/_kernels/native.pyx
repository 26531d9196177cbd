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


cdef extern from "tree.h" nogil:
    void sc_run_tree(const sc_sweep *, Py_ssize_t, Py_ssize_t, void *)


cdef extern from "quantized.h" nogil:
    void sc_quantize(const sc_panels *, const sc_quantized *, Py_ssize_t, Py_ssize_t)
    size_t sc_screen_workspace(const sc_panels *, Py_ssize_t, Py_ssize_t)
    size_t sc_extra_workspace(const sc_quantized *, Py_ssize_t)
    void sc_run_screened(const sc_sweep *, Py_ssize_t, Py_ssize_t, void *)


cdef extern from "cholesky.h" nogil:
    void sc_add_cross_product(double, sc_matrix, sc_matrix, sc_matrix)
    void sc_factor(sc_matrix)
    void sc_solve_transposed(sc_matrix, sc_matrix)


cdef extern from "gaps.h" nogil:
    double sc_factor_gaps(const sc_gaps *)
    void sc_eliminate_gaps(const sc_gaps *, sc_matrix, sc_matrix, sc_matrix, void *)


cdef extern from "listed.h" nogil:
    void sc_add_listed(const double *, sc_lists, double *)


cdef extern from "sparse.h" nogil:
    void sc_run_sparse(
        const sc_sparse *, sc_sparse_job, const double *const *, double *const *, int, void *
    )


sweep_workspace = sc_sweep_workspace
run_sweep = sc_run_sweep
run_tree = sc_run_tree
quantize = sc_quantize
screen_workspace = sc_screen_workspace
extra_workspace = sc_extra_workspace
run_screened = sc_run_screened
add_cross_product = sc_add_cross_product
factor = sc_factor
solve_transposed = sc_solve_transposed
factor_gaps = sc_factor_gaps
eliminate_gaps = sc_eliminate_gaps
add_listed = sc_add_listed
run_sparse = sc_run_sparse

# In the order of sc_instruction_set.
INSTRUCTION_SETS = ("portable", "neon", "avx2", "avx512", "avx512-vnni")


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
