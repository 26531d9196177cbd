"""The long cases of the suite, which run only with SIMCALIB_SLOW=1."""

import inspect
import os
from typing import Any

from asv_runner.benchmarks.mark import skip_benchmark

RUNS_SLOW = os.environ.get("SIMCALIB_SLOW") == "1"


def slow(target: Any) -> Any:
    """Marks a benchmark, or all those of a class."""
    if RUNS_SLOW:
        return target
    if not inspect.isclass(target):
        return skip_benchmark(target)
    for name, method in inspect.getmembers(target, inspect.isfunction):
        setattr(target, name, skip_benchmark(method))
    return target


def always_and_slow(always: list[Any], every: Any) -> list[Any]:
    """The values of a parameter: those of the short suite, or every one."""
    return list(every) if RUNS_SLOW else always
