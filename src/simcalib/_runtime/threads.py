"""How many threads a call may use."""

import concurrent.futures.process  # noqa: F401  joblib's import of it fails once main has ended
from functools import cache

from .._kernels.parallel import available_threads


def default_threads() -> int:
    return _within_quota(available_threads())


@cache
def _within_quota(n_threads: int) -> int:
    """A container's CPU quota, which OpenMP does not consider."""
    import joblib

    return min(n_threads, int(joblib.cpu_count()))
