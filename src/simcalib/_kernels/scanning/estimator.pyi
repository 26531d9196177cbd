from collections.abc import Callable

from .. import Floats, Reports

class EstimatorKernel:
    source: int
    work_per_query: float
    items_per_query: int

class KeepsGaps(EstimatorKernel):
    def __init__(self, source: int) -> None: ...

class CallsPython(EstimatorKernel):
    def __init__(
        self,
        function: Callable[[Floats, Reports, int], None],
        work_per_query: float = 0,
        items_per_query: int = 0,
    ) -> None: ...
