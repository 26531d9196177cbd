from . import Array, Floats, Ids, Reports
from .estimator import EstimatorKernel
from .metric import MetricKernel
from .sieve import Sieve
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
        sieve: Sieve | None = None,
    ) -> Reports: ...
    def run_plain(
        self, query: object, k: int, n_threads: int, sieve: Sieve | None = None
    ) -> tuple[Array, Ids] | None: ...
