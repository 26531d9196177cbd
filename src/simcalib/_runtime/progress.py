"""The `progress` argument of the long-running functions."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from math import inf
from time import monotonic
from typing import Any

from .extras import import_extra

CountStep = Callable[..., object]

# Seconds before a bar appears that the user did not ask for.
LONG_RUN = 2.0
# A solver stops long before its limit, so an estimate of the time left would mislead.
UP_TO_LIMIT = "{desc}: step {n_fmt} of at most {total_fmt} [{elapsed}]"
WITHOUT_TOTAL = "{desc}: step {n_fmt} [{elapsed}]"

_TICK: ContextVar[CountStep | None] = ContextVar("tick", default=None)


@contextmanager
def progress_bar(
    progress: bool | None, label: str, total: int | None, is_limit: bool = False
) -> Iterator[CountStep]:
    """Yields the function that counts steps. None shows a bar once the run has been long, if
    someone is watching and tqdm is there. So a short run neither imports that nor makes a bar."""
    layout = WITHOUT_TOTAL if total is None else UP_TO_LIMIT if is_limit else None
    due = monotonic() + LONG_RUN if progress is None else inf
    n_done = 0
    bar: Any = None

    def show() -> None:
        nonlocal bar
        tqdm = import_extra("tqdm", "progress").tqdm
        bar = tqdm(desc=label, total=total, initial=n_done, leave=False, bar_format=layout)

    def count_step(count: int = 1) -> None:
        nonlocal due, n_done
        if monotonic() >= due:
            due = inf
            if _is_watched() and find_spec("tqdm"):
                show()
        n_done += count
        if bar is not None:
            bar.update(count)

    if progress:
        show()
    try:
        yield count_step
    finally:
        due = inf  # an abandoned thread may go on counting
        if bar is not None:
            bar.close()


@contextmanager
def ticking(progress: bool | None, label: str) -> Iterator[None]:
    """A bar for work of unknown length, which each `tick` moves."""
    with progress_bar(progress, label, None) as count_step:
        token = _TICK.set(count_step)
        try:
            yield
        finally:
            _TICK.reset(token)


def tick() -> None:
    if count_step := _TICK.get():
        count_step()


def _is_watched() -> bool:
    """Whether the standard error is a terminal's or a notebook's."""
    is_terminal = getattr(sys.stderr, "isatty", lambda: False)()
    return is_terminal or type(sys.stderr).__module__.startswith("ipykernel")
