from . import Array, Ids
from .pipeline import Pipeline
from .sieve import Sieve

def handle_of(
    pipeline: Pipeline, max_k: int, sieve: Sieve | None = None, names: Ids | None = None
) -> tuple[Array, int]: ...
def run_query_address() -> int: ...
