from . import Array
from .conditioner import Conditioner
from .estimator import EstimatorKernel
from .metric import MetricKernel

class Refiner(EstimatorKernel):
    def __init__(
        self, conditioner: Conditioner, metric: MetricKernel, neighbors: Array
    ) -> None: ...
