from .. import Floats

class KeptFactors:
    n_features: int
    memory: Floats
    def __init__(self, n_features: int) -> None: ...
    def masks(self) -> list[list[int]]: ...
