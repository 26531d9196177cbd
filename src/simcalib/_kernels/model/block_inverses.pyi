from typing import Any

from .. import Floats, Mask
from ..scanning.panels import Panels

def solve_blocks(
    matrix: Panels,
    chosen: Mask,
    vectors: Floats,
    with_sum: bool,
    n_threads: int,
    diagonals: Floats | None = None,
) -> tuple[Floats, Any]: ...
