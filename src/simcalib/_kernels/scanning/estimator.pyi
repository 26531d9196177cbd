from collections.abc import Callable
from typing import Self

from .. import Floats, Reports

class EstimatorKernel:
    source: int
    has_axes: bool
    work_per_query: float
    items_per_query: int
    def with_axes(self) -> Self: ...

class KeepsGaps(EstimatorKernel):
    def __init__(self, source: int) -> None: ...

class CallsPython(EstimatorKernel):
    def __init__(
        self,
        function: Callable[[Floats, Reports, int], None],
        work_per_query: float = 0,
        items_per_query: int = 0,
    ) -> None: ...
    def filling(self, source: int) -> CallsPython: ...
