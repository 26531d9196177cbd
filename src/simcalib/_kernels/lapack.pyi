from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_EIGH_ORDER: int

def add_gram(rows: NDArray[np.float64], gram: NDArray[np.float64]) -> None: ...
def eigh_in_place(matrix: NDArray[np.float64]) -> NDArray[np.float64]: ...
def mirror_lower(matrix: NDArray[Any]) -> None: ...
