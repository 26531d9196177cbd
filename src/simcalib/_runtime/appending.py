"""Two ways to lengthen what never changes, in amortised time that hardly depends on its length."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._kernels import Array

Run = TypeVar("Run")

# A run is joined to the one before it, unless that is this many times as long and is not short.
RUN_RATIO = 4


class Growing:
    """A vector with spare room after it, which goes to the first longer one that is made of it."""

    __slots__ = "_buffers", "items"

    def __init__(self, items: Array, buffer: Array | None = None) -> None:
        self.items = items
        self._buffers = [] if buffer is None else [buffer]

    def __reduce__(self) -> tuple[Any, ...]:
        return Growing, (self.items,)

    def followed_by(self, more: Array) -> "Growing":
        n, total = len(self.items), len(self.items) + len(more)
        try:
            buffer = self._buffers.pop()  # one step, so that no two threads both get it
        except IndexError:
            buffer = self.items[:0]
        if len(buffer) <= total:
            buffer = np.empty(total + total // 4 + 1, self.items.dtype)
            buffer[:n] = self.items
        buffer[n:total] = more
        return Growing(buffer[:total], buffer)


def with_run(
    runs: tuple[Run, ...],
    last: Run,
    length: Callable[[Run], float],
    short: int,
    join: Callable[[Run, Run], Run],
) -> tuple[Run, ...]:
    """The lengths fall geometrically, so there are O(log n) runs, and copies of each item."""
    while runs and length(runs[-1]) < max(short, RUN_RATIO * length(last)):
        runs, last = runs[:-1], join(runs[-1], last)
    return (*runs, last)
