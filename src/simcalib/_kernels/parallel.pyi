from collections.abc import Callable
from typing import Any

HAS_OPENMP: bool

def available_threads() -> int: ...
def in_parallel(function: Callable[[Any], Any], items: list[Any], n_threads: int) -> list[Any]: ...
