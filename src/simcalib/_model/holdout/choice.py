"""The search for a positive weight, by a loss on what was held out."""

from collections.abc import Callable

import numpy as np

from ..._kernels import Floats

# A step must lower the loss, a mean of logarithms, by this much.
LEAST_GAIN = 1e-3

# One number, or one for each held-out row.
Loss = Floats | float


def noise_of(difference: Loss) -> float:
    """The standard error of its mean, widened where few values tell it."""
    count = np.size(difference)
    return float(np.std(difference, ddof=1) * (1 + 5 / count) / count**0.5) if count > 1 else 0.0


def wins(loss: Loss, other: Loss, least_gain: float = 0.0, deviations: float = 1.0) -> bool:
    """Whether it is lower by that gain, and by so many standard errors."""
    gains = np.subtract(other, loss)
    return bool(np.mean(gains) > max(least_gain, deviations * noise_of(gains)))


def search_weight(
    loss: Callable[[float], Loss],
    start: float,
    factors: tuple[float, ...],
    limits: tuple[float, float],
    least_gain: float = LEAST_GAIN,
    *,
    scans: bool = False,
    leans_high: bool = False,
    interpolates: bool = False,
) -> float:
    """Multiply or divide by each factor in turn, for as long as that pays. Each factor is a power
    of the last.

    If it `scans`, the first factor spans the limits, as the loss may be flat about the start. If
    it `leans_high`, it takes the largest weight that it tried and that the best does not beat. If
    it `interpolates`, it ends at the vertex of a parabola.
    """
    unit = factors[-1]
    low, high = np.log(np.divide(limits, start)) / np.log(unit) + [-1e-9, 1e-9]
    strides = [round(np.log(factor) / np.log(unit)) for factor in factors]
    tried: dict[int, Loss] = {}

    def loss_at(power: int) -> float:
        if power not in tried:
            tried[power] = loss(start * unit**power)
        return float(np.mean(tried[power]))

    best = 0
    if scans:
        stride = strides.pop(0)
        grid = stride * np.arange(np.ceil(low / stride), high // stride + 1).astype(int)
        for power in sorted(grid.tolist(), key=abs):
            best = power if loss_at(best) - least_gain > loss_at(power) else best
    for step in (sign * stride for stride in strides for sign in (1, -1)):
        while low <= best + step <= high and loss_at(best) - least_gain > loss_at(best + step):
            best += step
    if leans_high and tried:
        best = max(power for power in tried if not wins(tried[best], tried[power]))
    vertex = float(best)
    if interpolates and low <= best - 1 and best + 1 <= high:
        below, above = loss_at(best - 1) - loss_at(best), loss_at(best + 1) - loss_at(best)
        vertex += (below - above) / (2 * (below + above)) if below + above > 0 else 0
    return float(start * unit**vertex)
