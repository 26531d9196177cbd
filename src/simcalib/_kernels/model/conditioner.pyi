from .. import Floats, Ids
from ..scanning.estimator import EstimatorKernel
from ..scanning.panels import Panels
from .kept import KeptFactors

_Dense = tuple[Panels, Panels, Panels | None, Floats, Ids, KeptFactors]
_Parts = tuple[Floats, Floats, _Dense | None]

class Conditioner(EstimatorKernel):
    def guided_by(self, guide: Conditioner, shortlist: int) -> Conditioner: ...
    def scored_by(self, source: int) -> Conditioner: ...
    def run(
        self,
        queries: Floats,
        neighbors: tuple[Ids, Panels] | None,
        n_threads: int,
        *,
        deviations: Floats | None = None,
        covariance: Floats | None = None,
    ) -> None: ...
