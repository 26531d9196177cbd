import numpy as np
from numpy.typing import NDArray

def fill_rows(
    given: NDArray[np.float64],
    rows: NDArray[np.float64],
    atoms: NDArray[np.float64],
    inverse: NDArray[np.float64],
    gamma: float,
    degree: int,
    step_sizes: NDArray[np.float64],
    decays: tuple[float, float],
    n_threads: int,
) -> None: ...
