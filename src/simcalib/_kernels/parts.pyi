from . import DType
from .store import StoreKernel

class Parts(StoreKernel):
    def __init__(self, parts: object, n_rows: int, n_features: int, dtype: DType) -> None: ...
