"""The paper's Eq. 4, reduced to rank + m rows.

Write S = F F' with F'F = diag(l). The whole matrix is valid exactly when the m queries have unit
vectors G = [Z R] in rank + m dimensions, with similarities Z F' to the candidates and G G' to
each other. With T the Z for which Z F' is nearest to the raw V0, and Q0 the raw query block, its
squared distance from the raw matrix is

    2 |V0 - T F'|^2 + 2 sum_j l_j |Z_j - T_j|^2 + |G G' - Q0|^2.

L-BFGS minimises this over G, so every iterate is valid. G has room for any rank, which leaves the
convex problem no false minima, and the duality gap says when to stop.
"""

from typing import Any

import numpy as np

from .._kernels import Floats
from .._kernels.lapack import gram, matmul
from .._solvers.eigenbasis import eigh_in_place

# The squared distance is within this share of the least.
RELATIVE_GAP = 2e-4
ABSOLUTE_GAP = 1e-18  # for each pair of queries
MAX_STEPS = 5000
STEPS_PER_CHECK = 10


class JointProblem:
    def __init__(self, eigenvalues: Floats, t: Floats, q0: Floats, out_of_range: float) -> None:
        """Q0 has a unit diagonal, and `out_of_range` is |V0 - T F'|^2."""
        m, self._rank = t.shape
        self._l = np.r_[eigenvalues, np.zeros(m)]
        self._t = np.hstack([t, np.zeros((m, m))])
        self._q0 = q0
        self._constant = 2 * out_of_range

    def solve(self, multiplier: float, start: Floats) -> tuple[Floats, bool]:
        """G, and whether it converged. `start` is a Z, and `multiplier` its typical mu."""
        import scipy.optimize

        m = len(start)
        room = np.sqrt(np.maximum(1 - np.sum(start * start, axis=1), 0.01))
        first = np.hstack([start, np.diag(room)])
        # Each column in units of its curvature.
        scale = 1 / np.sqrt(self._l + 2 * np.sum(first * first, axis=0) + multiplier + 1e-3)
        n_steps = 0

        def unit_rows(flat: Floats) -> tuple[Floats, Floats]:
            rows = flat.reshape(m, -1) * scale
            lengths = np.sqrt(np.sum(rows * rows, axis=1, keepdims=True))
            return rows / lengths, lengths

        def objective(flat: Floats) -> tuple[float, Floats]:
            g, lengths = unit_rows(flat)
            value, tangent, _ = self._objective(g)
            return value, (4 * tangent / lengths * scale).ravel()

        def stop_if_near(intermediate_result: Any) -> None:
            nonlocal n_steps
            n_steps += 1
            if n_steps % STEPS_PER_CHECK == 0 and self._is_near(
                unit_rows(intermediate_result.x)[0]
            ):
                raise StopIteration

        found = scipy.optimize.minimize(
            objective,
            (first / scale).ravel(),
            jac=True,
            method="L-BFGS-B",
            callback=stop_if_near,
            options={"maxiter": MAX_STEPS, "ftol": 0, "gtol": 0},
        )
        g = unit_rows(found.x)[0]
        return g, self._is_near(g)

    def _objective(self, g: Floats) -> tuple[float, Floats, Floats]:
        """The value, a quarter of its gradient along the spheres, and the multiplier M.

        At the solution, (G - T) diag(l) + M G = 0, where M is G G' - Q0 off its diagonal and PSD.
        """
        excess = matmul(g, g, transpose_b=True) - self._q0
        pull = self._l * (g - self._t)
        value = self._constant + 2 * np.sum(pull * (g - self._t)) + np.sum(excess**2)
        gradient = pull + matmul(excess, g)
        outward = np.sum(gradient * g, axis=1)
        return float(value), gradient - outward[:, None] * g, excess - np.diag(outward)

    def _is_near(self, g: Floats) -> bool:
        value, _, vectors = self._objective(g)
        shifts = np.maximum(eigh_in_place(vectors), 0)[:, None]
        multiplier = gram(np.sqrt(shifts) * vectors)
        # The dual function at M: minimise the value + 2 <M, Z Z' - Q> over Z and Q.
        t = matmul(vectors, self._t)[:, : self._rank]
        eigenvalues = self._l[: self._rank]
        bound = self._constant + 2 * np.sum(t * t * eigenvalues * shifts / (eigenvalues + shifts))
        bound -= 2 * np.sum(multiplier * self._q0)
        bound -= np.sum(multiplier**2) - np.sum(multiplier.diagonal() ** 2)
        return bool(value - max(0, bound) <= RELATIVE_GAP * value + ABSOLUTE_GAP * self._q0.size)
