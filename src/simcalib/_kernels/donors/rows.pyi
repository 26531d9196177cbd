from .. import Array

class Rows:
    def __init__(
        self, z: Array, seed: int, groups: Array | None = None, keeps_scatter: bool = False
    ) -> None: ...
