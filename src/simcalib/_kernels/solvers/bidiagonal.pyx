"""The trust-region problem within a Krylov space, and how far its solution is from the true one.

With x = V z, the residual of the optimality condition is rho = |(P'P + mu) x - P'v0|, which is
alpha[k] beta[k] |z[k - 1]|. Two bounds on |P x - P x*|^2 follow from it:

- rho^2 / omega, a Gauss-Radau bound on twice the duality gap. omega >= mu is what the next pivot
  of B'B + mu would be if the next beta were 0. At mu = 0 the bound is |P x - v0|^2, so an almost
  feasible query stops as soon as a valid vector is close enough to v0.
- 2 radius rho, from the monotonicity of the gradient. This one falls to 0 when mu = 0 and v0 is
  out of P's range.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, sqrt

cdef double NEWTON_TOL = 1e-13
cdef int MAX_NEWTON_STEPS = 100


cdef double solve_bidiagonal(Bidiagonal *problem, Py_ssize_t k) noexcept nogil:
    """Set z and mu, and return the bound on |P x - P x*| / |P x|. Needs alpha[0] > 0 and k >= 1."""
    cdef const double *alpha = problem.alpha
    cdef const double *beta = problem.beta
    cdef double gradient = alpha[0] * beta[0], norm, weighted, step
    cdef double omega = 0
    cdef int _
    problem.mu = max(problem.mu, gradient / problem.radius - alpha[0] ** 2 - beta[1] ** 2)
    # Newton on 1 / |z| - 1 / radius rises to the root without passing it, as in secular.pyx.
    for _ in range(MAX_NEWTON_STEPS):
        omega = solve_shifted(problem, k, &norm, &weighted)
        step = (norm / problem.radius - 1) * norm * norm / weighted
        if norm <= problem.radius * (1 + NEWTON_TOL) or step <= DBL_EPSILON * problem.mu:
            break
        problem.mu += step

    cdef double rho = alpha[k] * beta[k] * fabs(problem.z[k - 1]), square = 0, item
    cdef Py_ssize_t j
    if rho <= DBL_EPSILON * gradient:  # as near as the arithmetic can tell
        return 0
    for j in range(k + 1):
        item = (alpha[j] * problem.z[j] if j < k else 0) + (beta[j] * problem.z[j - 1] if j else 0)
        square += item * item
    return sqrt(min(rho / omega, 2 * problem.radius) * rho / square)


cdef double solve_shifted(
    Bidiagonal *problem, Py_ssize_t k, double *norm, double *weighted
) noexcept nogil:
    """z = T^-1 alpha[0] beta[0] e_1 for T = B'B + mu = L D L'; gives |z|, z'T^-1 z and omega."""
    cdef const double *alpha = problem.alpha
    cdef const double *beta = problem.beta
    cdef double *inverse = problem.pivots
    cdef double *z = problem.z
    cdef double omega = alpha[0] ** 2 + problem.mu, carried = alpha[0] * beta[0], square = 0
    cdef Py_ssize_t j
    for j in range(k):  # sums of positive terms only, so the pivots are accurate
        inverse[j] = 1 / (omega + beta[j + 1] ** 2)
        omega = problem.mu + alpha[j + 1] ** 2 * omega * inverse[j]
        z[j] = carried * inverse[j]
        carried = -alpha[j + 1] * beta[j + 1] * z[j]
    for j in range(k - 2, -1, -1):
        z[j] -= alpha[j + 1] * beta[j + 1] * inverse[j] * z[j + 1]

    weighted[0] = carried = 0
    for j in range(k):
        carried += z[j]
        square += z[j] * z[j]
        weighted[0] += carried * carried * inverse[j]
        carried *= -alpha[j + 1] * beta[j + 1] * inverse[j]
    norm[0] = sqrt(square)
    return omega
