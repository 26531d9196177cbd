"""Computes the cells of a table, each once: a finished cell is kept on disk."""

import warnings
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from tqdm import tqdm

import simcalib


class Cell(NamedTuple):
    """The mean of measure(*arguments, seed), a number or a tuple of them, over the first seeds."""

    measure: Callable[..., Any]
    arguments: tuple[Any, ...]
    n_runs: int = 1


def run(name: str, cells: dict[Hashable, Cell], cache: Path, jobs: int) -> dict[Hashable, Any]:
    cached = joblib.Memory(cache, verbose=0).cache(_call)
    calls = {
        key: [(cell.measure, *cell.arguments, seed) for seed in range(cell.n_runs)]
        for key, cell in cells.items()
    }
    distinct = dict.fromkeys(call for runs in calls.values() for call in runs)
    left = [call for call in distinct if not cached.check_call_in_cache(*call)]
    if n_kept := len(distinct) - len(left):
        print(f"{name}: reusing {n_kept} results; delete {cache} if the code or data has changed")
    pool = joblib.Parallel(jobs, batch_size=1, return_as="generator_unordered")
    finished = pool(joblib.delayed(cached)(*call) for call in left)
    for _ in tqdm(finished, name, len(distinct), initial=n_kept):
        pass
    return {key: np.mean([cached(*call) for call in runs], axis=0) for key, runs in calls.items()}


def _call(measure: Callable[..., Any], *arguments: Any) -> Any:
    # A short document can lose all its words.
    with warnings.catch_warnings(action="ignore", category=simcalib.EmptyQueryWarning):
        return measure(*arguments)
