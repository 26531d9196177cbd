from typing import Any

from .. import Array, Floats
from .panels import Panels

BLOCK_ROWS: int
STRIP_ROWS: int
MOST_FEATURES: int
MOST_HEAD_CODES: int

def block_bytes(n_features: int) -> int: ...
def head_block_bytes(n_codes: int) -> int: ...

class ScreenedPanels(Panels):
    blocks: Array
    frame: Floats
    head: Any
    partitions: Any
    def __init__(
        self,
        data: Array,
        n_rows: int,
        hidden: Array | None,
        blocks: Array,
        frame: Floats,
        is_forced: bool = False,
        head: Any = None,
        partitions: Any = None,
        /,
    ) -> None: ...
    @staticmethod
    def blank(panels: Panels, frame: Floats, is_forced: bool = False) -> ScreenedPanels: ...
    def blocks_with(self, is_new: Array) -> Array: ...
    def with_parts(self, blocks: Array, head: Any, partitions: Any) -> ScreenedPanels: ...
    def quantize(self, first: int, end: int) -> None: ...
