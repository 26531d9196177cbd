from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

PRODUCTS: int
MASKED_COSINES: int
PAIRWISE_COSINES: int

class Panels:
    def __init__(self, data: NDArray[Any], n_rows: int) -> None: ...
    @staticmethod
    def zeros(n_rows: int, n_features: int, dtype: DTypeLike) -> Panels: ...
    @staticmethod
    def of(rows: NDArray[Any], dtype: DTypeLike = ...) -> Panels: ...
    @property
    def data(self) -> NDArray[Any]: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def write(self, first: int, rows: NDArray[np.float64]) -> None: ...
    def take(self, ids: NDArray[np.int64]) -> NDArray[np.float64]: ...
    def score(
        self,
        vectors: NDArray[np.float64],
        source: int,
        out: NDArray[Any],
        n_threads: int,
        n_rows: int | None = None,
    ) -> None: ...
    def top_k(
        self, vectors: NDArray[np.float64], source: int, k: int, n_threads: int
    ) -> tuple[NDArray[Any], NDArray[np.int64]]: ...
