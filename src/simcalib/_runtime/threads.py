"""How many threads a call may use."""

import concurrent.futures.process  # noqa: F401  joblib's import of it fails once main has ended
from functools import cache

from .._kernels.parallel import available_threads


def default_threads() -> int:
    return min(available_threads(), _usable_cores())


@cache
def _usable_cores() -> int:
    """Within a container's CPU quota, which OpenMP does not consider."""
    import joblib

    return int(joblib.cpu_count())
