from .. import Array, Floats
from .rows import Rows

class Matcher:
    def __init__(
        self, rows: Rows, donors: Array, columns: Array, n_targets: int, least_noise: float
    ) -> None: ...
    def draw(
        self,
        rows: Rows,
        takers: Array,
        keys: Array,
        seed: int,
        bounds: tuple[Floats, Floats] | None = None,
    ) -> Array: ...
