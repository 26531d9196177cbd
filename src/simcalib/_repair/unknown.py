"""The nearest PSD matrix when some entries are unknown, by the augmented Lagrangian method.

With a multiplier Z for the cone and a penalty s, each round minimises

    sum W (X - A)^2 / (2 s) + |(Z / s - X)_+|^2 / 2

over the free entries of X, which is a problem for `Newton`, and sets Z = s (Z / s - X)_+.
W is 1 on the known entries and 0 on the others.
"""

import numpy as np

from .._kernels import Floats, Mask
from .fixed import FixedEntries
from .newton import Budget, Entries, Newton

FIRST_PENALTY, PENALTY_GROWTH, MAX_PENALTY = 1.0, 5.0, 1e7
MAX_ROUNDS = 100


def nearest_where_known(
    start: Floats, fixed: FixedEntries, known: Mask, tol: float, budget: Budget
) -> tuple[Floats, bool]:
    """A matrix that differs from `start` in the free entries only, PSD to tol if it converged."""
    free = Entries.where(~fixed.mask)
    weights = known[free.rows, free.columns].astype(np.float64)
    zeros = x = np.zeros_like(weights)
    multiplier = np.zeros_like(start)
    penalty = FIRST_PENALTY
    accuracy = 1.0
    for _ in range(MAX_ROUNDS):
        # y = -x, where x is the move from the start.
        newton = Newton(
            multiplier / penalty - start, free, zeros, -x, weights / penalty, fixed.face, dual=True
        )
        solved = newton.minimise(max(tol, accuracy) / penalty, budget)
        x = -newton.y
        previous = multiplier
        multiplier = penalty * newton.projection()
        infeasibility = float(np.sqrt(np.sum((multiplier - previous) ** 2))) / penalty
        converged = solved and max(accuracy, infeasibility) <= tol
        if converged or (not solved and budget.used >= budget.limit):
            break
        accuracy = min(accuracy / 5, infeasibility)
        penalty = min(MAX_PENALTY, PENALTY_GROWTH * penalty)
    result = start.copy()
    free.add_to(result, x)
    return result, converged
