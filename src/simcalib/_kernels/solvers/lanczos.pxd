from ..scanning.operators cimport Operator
from ..reports cimport Report


cdef struct Krylov:
    Operator op
    double tol
    int max_iter
    Py_ssize_t n_kept  # how many basis vectors a query may store; at least 1
    char *abandoned  # another thread sets this to end the run, whose results are then dropped


# targets has rows of n, with NaN for an unknown entry, and solutions rows of `width`.
cdef struct Queries:
    const double *targets
    double *solutions
    Report *reports
    Py_ssize_t count


cdef size_t lanczos_workspace(const Krylov *krylov, Py_ssize_t n_queries) noexcept nogil
cdef void solve_by_lanczos(const Krylov *krylov, Queries queries, char *workspace) noexcept nogil
