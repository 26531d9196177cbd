import numpy as np
from numpy.typing import NDArray

from .panels import Panels
from .sparse import SparseRows

TYPICAL_STEPS: int

class KrylovSolver:
    def __init__(
        self,
        data: Panels | SparseRows,
        kernel_noise: float | None,
        tol: float,
        max_iter: int,
        kept_items: int,
        taylor_tol: float,
    ) -> None: ...
    @property
    def work_per_query(self) -> float: ...
    def solve(
        self, targets: NDArray[np.float64], reports: NDArray[np.void], n_threads: int
    ) -> NDArray[np.float64]: ...
