import numpy as np
from numpy.typing import NDArray

from .panels import Panels
from .projection import EigenSolver

class FusedProjection:
    work_per_query: float
    items_per_query: int
    def __init__(self, rows: Panels, solver: EigenSolver) -> None: ...
    def embed(
        self, queries: NDArray[np.float64], reports: NDArray[np.void], n_threads: int
    ) -> None: ...
