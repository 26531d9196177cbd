from .. import Array
from .store import StoreKernel

MAX_SPARSE_ROWS: int
QUERIES_PER_PASS: int

class SparseRows(StoreKernel):
    features: Array
    starts: Array
    row_numbers: Array
    values: Array
    def __init__(
        self, features: Array, starts: Array, rows: Array, values: Array, shape: tuple[int, int]
    ) -> None: ...
