"""How many threads a call may use."""

import math
from functools import cache
from pathlib import Path
from typing import Any

from ._kernels.parallel import available_threads
from ._parameters import check_count

# libgomp aborts the process if it cannot create a thread.
MAX_THREADS = 1024

# Each entry holds a quota and its period: cgroup v2, then v1.
QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def check_threads(n_threads: Any) -> int | None:
    return None if n_threads is None else min(check_count(n_threads, "n_threads"), MAX_THREADS)


def default_threads() -> int:
    return min(available_threads(), quota_cores())


@cache
def quota_cores(cgroup: str = "/sys/fs/cgroup") -> int:
    """The cores that a container's CPU quota pays for, which OpenMP does not consider."""
    for names in QUOTA_FILES:
        try:
            quota, period = " ".join(Path(cgroup, name).read_text() for name in names).split()
        except OSError:
            continue
        if quota.isdigit():  # "max" and "-1" mean no quota
            return math.ceil(int(quota) / int(period))
    return MAX_THREADS
