from .. import Array, Floats
from .panels import Panels

BLOCK_ROWS: int
MOST_FEATURES: int

def block_bytes(n_features: int) -> int: ...

class ScreenedPanels(Panels):
    blocks: Array
    frame: Floats
    def __init__(
        self,
        data: Array,
        n_rows: int,
        hidden: Array | None,
        blocks: Array,
        frame: Floats,
        is_forced: bool = False,
        /,
    ) -> None: ...
    @staticmethod
    def blank(panels: Panels, frame: Floats, is_forced: bool = False) -> ScreenedPanels: ...
    def quantize(self, first: int, end: int) -> None: ...
