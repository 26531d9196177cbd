import numpy as np
from numpy.typing import NDArray

def newton_direction(
    eigenvalues: NDArray[np.float64],
    eigenvectors: NDArray[np.float64],
    rows: NDArray[np.int32],
    columns: NDArray[np.int32],
    damping: NDArray[np.float64],
    gradient: NDArray[np.float64],
    tol: float,
    max_iter: int,
    rest_is_positive: bool,
) -> NDArray[np.float64]: ...
