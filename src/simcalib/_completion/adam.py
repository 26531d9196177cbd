"""The optimiser that the methods with a Mercer function share."""

import numpy as np

from .._kernels import Floats

# Of the gradient's mean and of its square. The second is short, because the objective changes
# as its shift is lowered.
DECAYS = 0.9, 0.9


class Adam:
    def __init__(self) -> None:
        self._mean: Floats | float = 0.0
        self._square: Floats | float = 0.0
        self._steps = 0

    def direction(self, gradient: Floats) -> Floats:
        """Of entries up to about 1. The gradient's overall size does not matter."""
        gradient = gradient / (np.sqrt(np.mean(gradient * gradient)) or 1)
        self._steps += 1
        self._mean = self._mean + (1 - DECAYS[0]) * (gradient - self._mean)
        self._square = self._square + (1 - DECAYS[1]) * (gradient * gradient - self._square)
        mean_bias, square_bias = (1 - decay**self._steps for decay in DECAYS)
        return np.asarray(-self._mean / mean_bias / (np.sqrt(self._square / square_bias) + 1e-8))


def has_settled(history: Floats) -> bool:
    """Whether the objective's last three steps changed it by under 1% of its largest value."""
    return len(history) > 3 and bool(np.ptp(history[-4:]) <= 0.01 * np.abs(history).max() + 1e-6)
