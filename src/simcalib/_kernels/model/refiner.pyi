from .. import Array
from ..scanning.estimator import EstimatorKernel
from ..scanning.metric import MetricKernel
from .conditioner import Conditioner

class Refiner(EstimatorKernel):
    def __init__(
        self, conditioner: Conditioner, metric: MetricKernel, neighbors: Array
    ) -> None: ...
