"""Computes the cells of a table, each once: a finished cell is kept on disk."""

import shelve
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


def run(name: str, cells: dict[Hashable, Cell], kept: Path, jobs: int) -> dict[Hashable, Any]:
    """`kept` is a shelf of the finished calls' results, by their text. Editing code leaves it."""
    calls = {}
    texts = {key: [] for key in cells}
    for key, (measure, arguments, n_runs) in cells.items():
        for seed in range(n_runs):
            text = f"{measure.__name__}{(*arguments, seed)}"
            calls[text] = joblib.delayed(_call)(text, measure, *arguments, seed)
            texts[key].append(text)

    with shelve.open(str(kept)) as done:
        left = [call for text, call in calls.items() if text not in done]
        if n_kept := len(calls) - len(left):
            print(f"{name}: reusing {n_kept} results; delete {kept}* after any change")
        finished = joblib.Parallel(jobs, batch_size=1, return_as="generator_unordered")(left)
        for text, result in tqdm(finished, name, len(calls), initial=n_kept):
            done[text] = result
            done.sync()
        return {key: np.mean([done[text] for text in runs], axis=0) for key, runs in texts.items()}


def _call(text: str, measure: Callable[..., Any], *arguments: Any) -> tuple[str, Any]:
    # A short document can lose all its words.
    with warnings.catch_warnings(action="ignore", category=simcalib.EmptyQueryWarning):
        return text, measure(*arguments)
