import numpy as np
from numpy.typing import NDArray

from .panels import Panels

SECULAR_METHODS: dict[str, int]

class EigenSolver:
    def __init__(
        self,
        eigenvalues: NDArray[np.float64],
        basis: Panels,
        method: str,
        tol: float,
        max_iter: int,
    ) -> None: ...
    @property
    def eigenvalues(self) -> NDArray[np.float64]: ...
    @property
    def basis(self) -> Panels: ...
    @property
    def method(self) -> str: ...
    def solve(
        self,
        vectors: NDArray[np.float64],
        reports: NDArray[np.void],
        n_threads: int,
        as_weights: bool = False,
    ) -> None: ...
