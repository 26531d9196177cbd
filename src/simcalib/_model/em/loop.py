"""The loop that every EM fit runs in. A model gives the step, an E step and then an M step."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from ..._runtime.progress import CountStep, tick

State = TypeVar("State")

# A fit has converged when a step moves it by this share of its sampling error. A covariance that
# is itself the result is taken further.
TOL, FINE_TOL = 0.1, 0.005
# A fit takes as many steps as fit in so many multiply-adds, within these limits.
BUDGET, STEP_LIMITS = 3e8, (10, 100)


class Run(NamedTuple, Generic[State]):
    found: State
    iterations: int
    converged: bool


def run_em(
    step: Callable[[State], tuple[State, float]],
    start: State,
    tol: float = TOL,
    max_iter: int = STEP_LIMITS[1],
    count_step: CountStep = tick,
) -> Run[State]:
    """Take steps from `start` until one changes it by at most `tol`, or there have been `max_iter`.

    `step` gives the next state, and its distance from the one that it was given.
    """
    state = start
    for iteration in range(1, max_iter + 1):
        count_step()
        state, change = step(state)
        if change <= tol:
            return Run(state, iteration, True)
    return Run(state, max_iter, False)


def affordable_steps(work: float) -> int:
    """The limit of steps for a fit in which each takes that many multiply-adds."""
    return int(min(max(BUDGET / work, STEP_LIMITS[0]), STEP_LIMITS[1]))
