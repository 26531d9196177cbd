from enum import IntEnum

from . import Array, Ids
from .model.filler import Filler
from .scanning.filter import RowFilter
from .scanning.pipeline import Pipeline

class Call(IntEnum):
    SEARCH = 0
    EMBED = 1
    FILL = 2

def handle_of(
    filler: Filler | None,
    pipeline: Pipeline | None,
    max_k: int,
    row_filter: RowFilter | None,
    names: Ids | None,
) -> tuple[Array, int]: ...
def capsule_of(handle: Array) -> object: ...
def from_numba_address() -> int: ...
