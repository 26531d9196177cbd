"""The `progress` argument of the long-running functions."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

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
    """Yields the function that counts steps. None shows a bar on a long run, if someone is
    watching and tqdm is there."""
    if not (_is_watched() and find_spec("tqdm") if progress is None else progress):
        yield lambda count=1: None
        return
    tqdm = import_extra("tqdm", "progress").tqdm
    delay, layout = 0 if progress else LONG_RUN, UP_TO_LIMIT if is_limit else None
    layout = WITHOUT_TOTAL if total is None else layout
    with tqdm(desc=label, total=total, delay=delay, leave=False, bar_format=layout) as bar:
        yield bar.update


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
