from ..scanning.store import StoreKernel
from .conditioner import Conditioner, _Parts

class DirectionKernel(Conditioner):
    def __init__(
        self,
        parts: _Parts,
        n_neighbors: int,
        neighbor_weight: float,
        eps: float,
        pool: StoreKernel | None,
        shrinkage: float,
        close_misfit: float,
        /,
    ) -> None: ...
