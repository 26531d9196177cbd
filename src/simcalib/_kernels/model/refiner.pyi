from .. import Array
from .conditioner import Conditioner
from ..scanning.estimator import EstimatorKernel
from ..scanning.metric import MetricKernel

class Refiner(EstimatorKernel):
    def __init__(
        self, conditioner: Conditioner, metric: MetricKernel, neighbors: Array
    ) -> None: ...
