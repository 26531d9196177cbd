"""LRMC: the least nuclear norm that keeps the observed entries, by ADMM."""

import numpy as np

from .._kernels import Floats
from .._kernels.lapack import gram, matmul
from .._runtime.progress import CountStep
from .._solvers.eigenbasis import eigh_in_place

DEFAULT_STEPS = 1000
TOL = 1e-5


def complete_low_rank(
    table: Floats, n_steps: int, count_step: CountStep
) -> tuple[Floats, Floats, bool]:
    """The filled table, the nuclear norm at each step, and whether it converged."""
    is_wide = table.shape[0] < table.shape[1]
    table = np.ascontiguousarray(table.T if is_wide else table)
    gaps = np.isnan(table)
    x = np.nan_to_num(table)
    dual = np.zeros_like(table)
    # A tenth of a typical singular value of a standardised table.
    threshold = 0.1 * np.sqrt(len(x))
    goal = TOL**2 * np.sum(x * x)
    history: list[float] = []
    converged = False
    while len(history) < n_steps and not converged:
        low_rank, nuclear_norm = shrink_singular_values(x + dual, threshold)
        history.append(nuclear_norm)
        converged = bool(np.sum((x - low_rank) ** 2) <= goal)  # both residuals, in one sum
        np.copyto(x, low_rank, where=gaps)
        dual += x - low_rank
        count_step()
    return (x.T if is_wide else x), np.array(history), converged


def shrink_singular_values(tall: Floats, threshold: float) -> tuple[Floats, float]:
    vectors = gram(tall)
    values = np.sqrt(np.maximum(eigh_in_place(vectors), threshold**2))
    shrinker = gram(np.sqrt(1 - threshold / values.clip(threshold))[:, None] * vectors)
    return matmul(tall, shrinker), float(np.sum(values - threshold))
