from .. import Array, Floats, Ids, Reports
from .estimator import EstimatorKernel
from .filter import RowFilter
from .metric import MetricKernel
from .store import StoreKernel

class Pipeline:
    metric: MetricKernel
    estimator: EstimatorKernel
    store: StoreKernel
    calls_python: bool
    embeds: bool
    def __init__(
        self, metric: MetricKernel, estimator: EstimatorKernel, store: StoreKernel
    ) -> None: ...
    def run(
        self,
        queries: Floats,
        n_threads: int,
        scores: Array | None = None,
        ids: Ids | None = None,
        row_filter: RowFilter | None = None,
    ) -> Reports: ...
    def run_plain(
        self, query: object, k: int, n_threads: int, row_filter: RowFilter | None = None
    ) -> tuple[Array, Ids] | None: ...
