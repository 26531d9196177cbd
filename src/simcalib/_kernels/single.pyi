from typing import Any

import numpy as np
from numpy.typing import NDArray

from .fused import FusedProjection
from .gaussian import GaussianModel
from .panels import Panels

class SingleQuery:
    def __init__(
        self,
        candidates: Panels,
        consulted: Panels,
        projection: FusedProjection | None,
        model: GaussianModel | None,
        max_k: int,
    ) -> None: ...
    def search(
        self, query: object, k: object, n_threads: int
    ) -> tuple[NDArray[Any], NDArray[np.int64]] | None: ...
    def as_array(self) -> NDArray[np.uint8]: ...
    @property
    def workspace_items(self) -> int: ...

def run_query_address() -> int: ...
