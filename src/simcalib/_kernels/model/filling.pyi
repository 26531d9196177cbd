from .. import Array, Floats, Ids
from ..scanning.panels import Panels
from ..scanning.store import StoreKernel
from .conditioner import Conditioner

FARTHEST: float

class FillKernel(Conditioner):
    def __init__(
        self,
        parts: tuple[Floats, Floats, tuple[Panels, Panels, Panels | None, Floats, Ids] | None],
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
