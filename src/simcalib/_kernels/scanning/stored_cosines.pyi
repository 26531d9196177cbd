from typing import Any

from .. import Floats

class Lists:
    def __init__(self, csr: Any) -> None: ...

def shared_cosines(rows: Lists, columns: Lists, n_threads: int) -> tuple[Floats, Floats]: ...
