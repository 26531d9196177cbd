from .. import Floats, Ids
from ..scanning.estimator import EstimatorKernel
from ..scanning.panels import Panels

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
