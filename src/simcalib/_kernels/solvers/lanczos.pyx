"""The solver "cg": minimise |P x - v0| subject to |x| <= 1, by products with P and P' alone.

Golub and Kahan's form of Lanczos's recurrence builds orthonormal u_k and v_k, from u_0 = v0 / |v0|:

    alpha_k v_k = P' u_k - beta_k v_(k-1),        beta_(k+1) u_(k+1) = P v_k - alpha_k u_k.

The v_k span the Krylov space in which conjugate gradients solve (P'P + mu) x = P'v0, whatever mu
is. So one run serves the whole search for mu, which bidiagonal.pyx does on the coefficients.
Rows whose v0 is unknown are held at 0 in every u_k, which leaves them out of the problem.

Up to MAX_VECTORS queries advance together to share the products, and one that ends gives its
slot to the next. While mu is 0, as it is in the longest runs, x follows by CG's short recurrence.
Otherwise x = sum z_k v_k needs the v_k, and a query that has outrun its store repeats the
recurrence once z is known.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, isfinite, isnan, sqrt
from libc.string cimport memcpy, memset

from .bidiagonal cimport Bidiagonal, solve_bidiagonal
from ..scanning.operators cimport (
    MAX_VECTORS, SIMILARITIES, operator_workspace, pull_back, push_forward,
)
from ..reports cimport BOUNDARY, INTERIOR, MAX_ITER
from ..vectors cimport dot, scaled_norm

cdef enum:
    # A check costs O(k), so after this many steps it is made only each time k grows by 1 in this.
    CHECK_SPACING = 32


cdef struct Slot:
    const double *target
    double *solution
    Report *report
    double *u
    double *v
    double *pulled  # P'u
    double *pushed  # P v, and |v|^2
    double *kept
    double *direction  # with omega and carried, the state of the short recurrence
    double omega, carried, inverse_pivot
    Bidiagonal small
    double unit  # of z: |v0| if that is below 1, so that the squares of z stay in range
    double largest  # about the largest eigenvalue of S
    Py_ssize_t k
    Py_ssize_t next_check
    Py_ssize_t n_terms  # in x, while the recurrence is being repeated; else 0


cdef inline Py_ssize_t slot_items(const Krylov *krylov) noexcept nogil:
    cdef Py_ssize_t n_steps = krylov.max_iter
    return 2 * krylov.op.n + 1 + (3 + krylov.n_kept) * krylov.op.width + 4 * (n_steps + 1)


cdef size_t lanczos_workspace(const Krylov *krylov, Py_ssize_t n_queries) noexcept nogil:
    cdef size_t n_slots = min(n_queries, <Py_ssize_t>MAX_VECTORS)
    return operator_workspace(&krylov.op) + n_slots * slot_items(krylov) * sizeof(double)


cdef void solve_by_lanczos(const Krylov *krylov, Queries queries, char *workspace) noexcept nogil:
    cdef const Operator *op = &krylov.op
    cdef double *memory = <double *>(workspace + operator_workspace(op))
    cdef Slot[MAX_VECTORS] slots
    cdef double *given[MAX_VECTORS]
    cdef double *results[MAX_VECTORS]
    cdef int n_slots = min(queries.count, <Py_ssize_t>MAX_VECTORS), n_active = 0, s
    cdef Py_ssize_t n_started = 0
    for s in range(n_slots):
        lay_out(krylov, memory + s * slot_items(krylov), &slots[s])

    while (n_active or n_started < queries.count) and not krylov.abandoned[0]:
        while n_active < n_slots and n_started < queries.count:
            start(op, queries, n_started, &slots[n_active])
            n_active += 1
            n_started += 1
        for s in range(n_active):
            given[s], results[s] = slots[s].u, slots[s].pulled
        pull_back(op, given, results, n_active, workspace)
        for s in range(n_active):
            next_v(op, &slots[s])
            given[s], results[s] = slots[s].v, slots[s].pushed
        push_forward(op, given, results, n_active, workspace)
        for s in range(n_active - 1, -1, -1):
            if advance(krylov, &slots[s]):
                n_active -= 1
                slots[s], slots[n_active] = slots[n_active], slots[s]


cdef void lay_out(const Krylov *krylov, double *memory, Slot *slot) noexcept nogil:
    cdef Py_ssize_t n = krylov.op.n, width = krylov.op.width, steps = krylov.max_iter
    slot.u = memory
    slot.pushed = slot.u + n
    slot.v = slot.pushed + n + 1
    slot.pulled = slot.v + width
    slot.direction = slot.pulled + width
    slot.kept = slot.direction + width
    slot.small.alpha = slot.kept + krylov.n_kept * width
    slot.small.beta = slot.small.alpha + steps + 1
    slot.small.pivots = slot.small.beta + steps + 1
    slot.small.z = slot.small.pivots + steps + 1


cdef void start(const Operator *op, Queries queries, Py_ssize_t query, Slot *slot) noexcept nogil:
    slot.target = queries.targets + query * op.n
    slot.solution = queries.solutions + query * op.width
    slot.report = queries.reports + query
    memset(slot.solution, 0, op.width * sizeof(double))
    cdef double norm = restart(op, slot)
    slot.unit = min(norm, 1.0)
    slot.small.beta[0] = max(norm, 1.0)
    slot.small.radius = 1 / slot.unit
    slot.small.mu = 0
    slot.next_check = 1
    slot.n_terms = 0


cdef double restart(const Operator *op, Slot *slot) noexcept nogil:
    """Go back to u_0, and return |v0|."""
    cdef double scale, norm = scaled_norm(slot.target, op.n, &scale)
    cdef Py_ssize_t i
    for i in range(op.n):
        slot.u[i] = 0 if isnan(slot.target[i]) or norm == 0 else slot.target[i] * scale / norm
    memset(slot.v, 0, op.width * sizeof(double))
    slot.k = 0
    slot.largest = 0
    return norm / scale


cdef inline void next_v(const Operator *op, Slot *slot) noexcept nogil:
    """Leaves alpha_k v_k."""
    cdef double beta = slot.small.beta[slot.k]
    cdef Py_ssize_t j
    for j in range(op.width):
        slot.v[j] = slot.pulled[j] - beta * slot.v[j]


cdef bint advance(const Krylov *krylov, Slot *slot) noexcept nogil:
    """Finish step k, now that P (alpha_k v_k) is known. Returns whether the query is done."""
    cdef const Operator *op = &krylov.op
    cdef Py_ssize_t k = slot.k, width = op.width, i
    if not isfinite(slot.pushed[op.n]):  # the rows hold NaN or infinity
        slot.solution[0] = NAN
        return True
    cdef double alpha = find_alpha(op, slot), inverse = 1 / alpha
    slot.small.alpha[k] = alpha
    if slot.n_terms == 0 and has_ended(krylov, slot):
        if slot.small.mu == 0:
            return True
        memset(slot.solution, 0, width * sizeof(double))
        if k > krylov.n_kept:
            slot.n_terms = k
            restart(op, slot)
            return False
        for i in range(k):
            add_term(slot, i, slot.kept + i * width, width)
        return True

    for i in range(width):
        slot.v[i] *= inverse
    if slot.n_terms:
        add_term(slot, k, slot.v, width)
        if k + 1 == slot.n_terms:
            return True
    elif k < krylov.n_kept:
        memcpy(slot.kept + k * width, slot.v, width * sizeof(double))

    cdef double item
    for i in range(op.n):
        item = slot.pushed[i] * inverse - alpha * slot.u[i]
        slot.u[i] = item if slot.target[i] == slot.target[i] else 0
    cdef double beta = sqrt(dot(slot.u, slot.u, op.n))
    inverse = 1 / beta if beta > 0 else 0
    for i in range(op.n):
        slot.u[i] *= inverse
    slot.small.beta[k + 1] = beta
    slot.largest = max(slot.largest, alpha * alpha + beta * beta)
    if slot.small.mu == 0:
        step_without_constraint(slot, width)
    slot.k += 1
    return False


cdef void step_without_constraint(Slot *slot, Py_ssize_t width) noexcept nogil:
    """x = (V L'^-1) (D^-1 L^-1 alpha_0 beta_0 e_1) for B'B = L D L', one term at a time."""
    cdef Py_ssize_t k = slot.k, j
    cdef double alpha = slot.small.alpha[k], beta = slot.small.beta[k], below = 0
    if k == 0:
        slot.omega = alpha * alpha
        slot.carried = alpha * beta
        memset(slot.direction, 0, width * sizeof(double))
    else:
        below = alpha * beta * slot.inverse_pivot
        slot.omega *= alpha * alpha * slot.inverse_pivot
        slot.carried *= -below
    slot.inverse_pivot = 1 / (slot.omega + slot.small.beta[k + 1] ** 2)
    cdef double weight = slot.unit * slot.carried * slot.inverse_pivot
    for j in range(width):
        slot.direction[j] = slot.v[j] - below * slot.direction[j]
        slot.solution[j] += weight * slot.direction[j]


cdef double find_alpha(const Operator *op, const Slot *slot) noexcept nogil:
    """0 once it is lost in rounding: the Krylov space is then exhausted."""
    cdef double square = slot.pushed[op.n], eps = 16 * DBL_EPSILON
    # Weights y can grow without bound in S's null space. y'S y then drowns before |P'y| does.
    cdef double noise = op.noise + (eps if op.kind == SIMILARITIES else eps * eps) * slot.largest
    return sqrt(square) if square > noise * dot(slot.v, slot.v, op.width) + 1e-200 else 0


cdef bint has_ended(const Krylov *krylov, Slot *slot) noexcept nogil:
    cdef Py_ssize_t k = slot.k
    cdef bint is_exhausted = slot.small.alpha[k] == 0
    if not (is_exhausted or k == slot.next_check or k == krylov.max_iter):
        return False
    slot.next_check = k + 1 + k // CHECK_SPACING
    cdef bint has_converged = k == 0 or solve_bidiagonal(&slot.small, k) <= krylov.tol
    slot.report.multiplier = slot.small.mu
    slot.report.iterations = k
    slot.report.status = BOUNDARY if slot.small.mu > 0 else INTERIOR
    if not has_converged:
        slot.report.status = MAX_ITER
    return has_converged or k == krylov.max_iter


cdef inline void add_term(
    Slot *slot, Py_ssize_t k, const double *v, Py_ssize_t width
) noexcept nogil:
    cdef double weight = slot.unit * slot.small.z[k]
    cdef Py_ssize_t j
    for j in range(width):
        slot.solution[j] += weight * v[j]
