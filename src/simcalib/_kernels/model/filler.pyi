from typing import Any

from .. import Array, Floats
from ..scanning.metric import MetricKernel
from .coding import CodingKernel
from .conditioner import Conditioner

SNAP: float

class Filler:
    def __init__(
        self, coding: CodingKernel, metric: MetricKernel, model: Conditioner, bounds: Floats
    ) -> None: ...
    def run(self, given: Any, n_threads: int) -> Array | None: ...
