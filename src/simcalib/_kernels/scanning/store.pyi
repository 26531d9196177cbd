from collections.abc import Callable
from typing import Any

from .. import Array, DType, Floats, Ids
from .filter import RowFilter

PRODUCTS: int
MASKED_COSINES: int
DISTANCES: int
PAIRWISE_COSINES: int
PAIRWISE_PRODUCTS: int
PAIRWISE_DISTANCES: int
PAIRWISE_CORRELATIONS: int
GIVEN: int
MOST_SHORTLISTED: int
MATCH: DType

class StoreKernel:
    shape: tuple[int, int]
    dtype: DType
    scan_dtype: DType
    n_items: int
    scan_work: float
    calls_python: bool
    has_head: bool
    hidden: Array | None
    def score(
        self,
        vectors: Floats,
        source: int,
        out: Array,
        n_threads: int,
        n_rows: int | None = None,
        row_filter: RowFilter | None = None,
    ) -> None: ...
    def combine(self, vectors: Floats, source: int, n_threads: int) -> Floats: ...
    def top_k(
        self,
        vectors: Floats,
        source: int,
        k: int,
        n_threads: int,
        row_filter: RowFilter | None = None,
        guides: Floats | None = None,
        shortlist: int = 0,
    ) -> tuple[Array, Ids]: ...
    def within(
        self,
        vectors: Floats,
        source: int,
        floor: float,
        room: int,
        n_threads: int,
        row_filter: RowFilter | None = None,
    ) -> tuple[Array, int]: ...
    def total(self, function: Callable[..., Floats], *arguments: Any) -> Floats: ...
