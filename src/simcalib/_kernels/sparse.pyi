from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_SPARSE_ROWS: int

class SparseRows:
    features: NDArray[np.int64]
    starts: NDArray[np.int64]
    rows: NDArray[np.int32]
    values: NDArray[Any]
    def __init__(
        self,
        features: NDArray[Any],
        starts: NDArray[Any],
        rows: NDArray[Any],
        values: NDArray[Any],
        shape: tuple[int, int],
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def n_items(self) -> int: ...
    def score(
        self, vectors: NDArray[np.float64], source: int, out: NDArray[Any], n_threads: int
    ) -> None: ...
    def top_k(
        self, vectors: NDArray[np.float64], source: int, k: int, n_threads: int
    ) -> tuple[NDArray[Any], NDArray[np.int64]]: ...
    def combine(self, weights: NDArray[np.float64], n_threads: int) -> NDArray[np.float64]: ...
