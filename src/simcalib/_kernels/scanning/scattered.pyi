from .store import StoreKernel

class Scattered(StoreKernel):
    def __init__(self, blocks: object) -> None: ...
