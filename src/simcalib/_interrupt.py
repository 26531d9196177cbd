"""Lets Ctrl-C through a long compiled call, which cannot check for signals itself."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def interruptibly(call: Callable[[], T], cancel: Callable[[], object] = lambda: None) -> T:
    """Run `call` on another thread, and wait. It must own its arrays, as it may be left behind."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(call).result()
    finally:
        cancel()
        pool.shutdown(wait=False)
