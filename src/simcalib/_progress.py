"""The `progress` argument of the long-running functions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._extras import import_extra, is_installed

# Seconds before a bar appears that the user did not ask for.
LONG_RUN = 2.0


@contextmanager
def progress_bar(
    progress: bool | None, label: str, total: int | None
) -> Iterator[Callable[[], object]]:
    """Yields the function that counts a step. None shows a bar on a long run, if tqdm is there."""
    if not (is_installed("tqdm") if progress is None else progress):
        yield lambda: None
        return
    tqdm = import_extra("tqdm", "progress").tqdm
    with tqdm(desc=label, total=total, delay=0 if progress else LONG_RUN, leave=False) as bar:
        yield bar.update
