"""The limits of a model's weights, and their form in a file."""

import math
from typing import Any

from .._inputs.scalars import check_real

# Outside these, the factorisations would lose most of their digits.
LIMITS = {
    "ridge": (0.0, 1e8),
    "neighbor_weight": (0.0, 1e4),
    "neighbor_ridge": (0.0, 1e4),
    "shrinkage": (0.0, 1e8),
    "least_variance": (0.0, 1.0),
    "variance_weight": (0.0, 1e4),
    "degrees_of_freedom": (0.1, math.inf),
}


def check_weights(weights: dict[str, Any]) -> dict[str, float]:
    """As floats, or an error that names one beyond its limits."""
    return {name: check_real(weights[name], name, *LIMITS[name], closed=True) for name in weights}


def finite(weights: dict[str, float]) -> dict[str, float | None]:
    """With None for infinity, which JSON cannot hold."""
    return {name: value if value < math.inf else None for name, value in weights.items()}


def saved_weights(weights: dict[str, Any]) -> dict[str, float]:
    """Checked, from a file, in which null stands for infinity."""
    return check_weights({name: math.inf if own is None else own for name, own in weights.items()})
