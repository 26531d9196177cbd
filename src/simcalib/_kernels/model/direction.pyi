from .. import Floats, Ids
from ..scanning.panels import Panels
from ..scanning.store import StoreKernel
from .conditioner import Conditioner

class DirectionKernel(Conditioner):
    def __init__(
        self,
        parts: tuple[Floats, Floats, tuple[Panels, Panels, Panels | None, Floats, Ids] | None],
        n_neighbors: int,
        neighbor_weight: float,
        eps: float,
        pool: StoreKernel | None,
        shrinkage: float,
        close_misfit: float,
        /,
    ) -> None: ...
