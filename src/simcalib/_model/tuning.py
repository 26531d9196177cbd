"""The search for a positive weight, by a loss on what was held out."""

from collections.abc import Callable
from functools import cache

import numpy as np

# A step must lower the loss, a mean of logarithms, by this much.
LEAST_GAIN = 1e-3


def search_weight(
    loss: Callable[[float], float],
    start: float,
    factors: tuple[float, ...],
    limits: tuple[float, float],
    least_gain: float = LEAST_GAIN,
    interpolates: bool = False,
) -> float:
    """Multiply or divide by each factor in turn, for as long as that pays. Each factor is a power
    of the last. If it `interpolates`, it ends at the vertex of a parabola in the logarithm."""
    unit = factors[-1]
    low, high = np.log(np.divide(limits, start)) / np.log(unit) + [-1e-9, 1e-9]

    @cache
    def loss_at(power: int) -> float:
        return loss(start * unit**power)

    best = 0
    for stride in (round(np.log(factor) / np.log(unit)) for factor in factors):
        for step in stride, -stride:
            while low <= best + step <= high and loss_at(best) - least_gain > loss_at(best + step):
                best += step
    vertex = float(best)
    if interpolates and low <= best - 1 and best + 1 <= high:
        below, above = loss_at(best - 1) - loss_at(best), loss_at(best + 1) - loss_at(best)
        vertex += (below - above) / (2 * (below + above)) if below + above > 0 else 0
    return float(start * unit**vertex)
