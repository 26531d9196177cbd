"""The estimators, by name."""

from .base import Estimator
from .directions import Gaussian, Local
from .masked import Masked
from .projection import Projection

ESTIMATORS: dict[str, type[Estimator]] = {
    kind.name: kind for kind in (Masked, Projection, Gaussian, Local)
}
