from . import Array, Ids
from .scanning.filter import RowFilter
from .scanning.pipeline import Pipeline

def handle_of(
    pipeline: Pipeline, max_k: int, row_filter: RowFilter | None = None, names: Ids | None = None
) -> tuple[Array, int]: ...
def run_query_address() -> int: ...
