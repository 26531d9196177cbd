import numpy as np
from numpy.typing import NDArray

class KernelSpectrum:
    def __init__(self, n: int, d: int, gamma: float, degree: int) -> None: ...
    def power_sum(
        self,
        table: NDArray[np.float64],
        gradient: NDArray[np.float64],
        p: float,
        shift: float,
        n_free: int,
        weight_offset: float,
    ) -> float: ...
    def log_det(
        self, table: NDArray[np.float64], gradient: NDArray[np.float64], shift: float
    ) -> float: ...
