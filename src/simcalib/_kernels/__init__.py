"""The compiled kernels, and the arrays that they take. They check only what memory safety needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .fork import INHERITS_OPENMP as INHERITS_OPENMP  # before any kernel loads libgomp

Array = NDArray[Any]
DType = np.dtype[Any]
Floats = NDArray[np.float64]
Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]
Reports = NDArray[np.void]
