from .. import Floats, Reports
from ..scanning.store import StoreKernel

TYPICAL_STEPS: int

class KrylovSolver:
    work_per_query: float
    def __init__(
        self,
        data: StoreKernel,
        noise: float | None,
        tol: float,
        max_iter: int,
        kept_items: int,
        taylor_tol: float,
    ) -> None: ...
    def solve(
        self, targets: Floats, reports: Reports, n_threads: int, abandoned: bytearray
    ) -> Floats: ...
