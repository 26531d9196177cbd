"""The `progress` argument of the long-running functions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from .extras import import_extra

CountStep = Callable[..., object]

# Seconds before a bar appears that the user did not ask for.
LONG_RUN = 2.0


@contextmanager
def progress_bar(progress: bool | None, label: str, total: int | None) -> Iterator[CountStep]:
    """Yields the function that counts steps. None shows a bar on a long run, if tqdm is there."""
    if not (find_spec("tqdm") if progress is None else progress):
        yield lambda count=1: None
        return
    tqdm = import_extra("tqdm", "progress").tqdm
    with tqdm(desc=label, total=total, delay=0 if progress else LONG_RUN, leave=False) as bar:
        yield bar.update
