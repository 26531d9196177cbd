from typing import Any

import numpy as np
from numpy.typing import NDArray

from .panels import Panels

class GaussianModel:
    def __init__(
        self,
        diagonal: NDArray[np.float64],
        moment: Panels | None,
        precision: Panels | None,
        factors: NDArray[np.float64],
        n_neighbors: int,
        neighbor_weight: float,
        shrinkage: float,
    ) -> None: ...
    def embed(
        self,
        queries: NDArray[np.float64],
        reports: NDArray[np.void],
        neighbors: tuple[NDArray[Any], NDArray[np.int64], Panels] | None,
        n_threads: int,
    ) -> None: ...
    @property
    def work_per_query(self) -> float: ...
