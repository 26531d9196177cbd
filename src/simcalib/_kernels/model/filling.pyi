from .. import Array, Floats
from ..scanning.store import StoreKernel
from .conditioner import Conditioner, _Parts

FARTHEST: float

class FillKernel(Conditioner):
    def __init__(
        self,
        parts: _Parts,
        n_neighbors: int,
        neighbor_weight: float,
        eps: float,
        pool: StoreKernel | None,
        pool_gaps: Array,
        columns: Floats,
        mean: Floats,
        row_degrees: float,
        variance_factor: float,
        variance_weight: float,
        /,
    ) -> None: ...
    def restore(self, rows: Floats, fills: Floats, deviations: Floats) -> None: ...
