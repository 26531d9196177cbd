from . import Array, Floats, Ids, Reports
from .estimator import EstimatorKernel
from .panels import Panels
from .store import StoreKernel

class GaussianModel(EstimatorKernel):
    def __init__(
        self,
        diagonal: Floats,
        moment: Panels | None,
        precision: Panels | None,
        factors: Floats,
        n_neighbors: int,
        neighbor_weight: float,
        shrinkage: float,
        pool: StoreKernel | None = None,
    ) -> None: ...
    def embed_near(
        self,
        queries: Floats,
        reports: Reports,
        near: tuple[Array, Ids, Panels] | None,
        threads: int,
        /,
    ) -> None: ...
