import numpy as np
from numpy.typing import NDArray

def normalize_rows(rows: NDArray[np.float64]) -> NDArray[np.void]: ...
