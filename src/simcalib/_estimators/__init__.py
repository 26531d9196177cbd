"""The estimators, by name."""

from .base import Estimator
from .masked import Masked
from .projection import Projection
from .scale_free import Gaussian, Local

ESTIMATORS: dict[str, type[Estimator]] = {
    kind.name: kind for kind in (Masked, Projection, Gaussian, Local)
}
