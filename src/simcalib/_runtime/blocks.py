"""How work is cut into blocks of rows, which bound its scratch and let Ctrl-C through."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .._kernels import Floats

if TYPE_CHECKING:
    from .._kernels.scanning.panels import Panels

# The items in a block of rows.
BLOCK_ITEMS = 1 << 19
# So many random rows show what is typical of a table.
SAMPLE_ROWS = 2048
# Multiply-adds that a thread does between two chances to notice Ctrl-C.
BLOCK_WORK = 1 << 31
# Fewer queries than this leave lanes of the batch kernels idle.
FULL_BLOCK = 32
# For "cg", whose queries take very different numbers of steps, and for Dask, where each block
# builds a graph. Both notice Ctrl-C within a block.
FULL_LONG_BLOCK = 128
# To be full, a block may take this many times the usual scratch, and the usual time.
SCRATCH_OVERDRAFT = 16
WORK_OVERDRAFT = 4


def slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    return slices(n_rows, max(1, BLOCK_ITEMS // max(1, width)))


def blocks_of(panels: "Panels", spare_width: int = 0) -> Iterator[tuple[slice, Floats]]:
    for rows in row_blocks(panels.shape[0], panels.shape[1] + spare_width):
        yield rows, panels.take(np.arange(rows.start, rows.stop))


def fitting_blocks(n_rows: int, work: float) -> Iterator[slice]:
    """For rows that each take that much work. The threads change no sum over such blocks."""
    return slices(n_rows, max(FULL_BLOCK, int(2 * WORK_OVERDRAFT * BLOCK_WORK / work)))


def block_size(items: int, work: float, n_threads: int, is_long: bool = False) -> int:
    """For queries that each take that many items of scratch and that much work."""
    by_scratch = BLOCK_ITEMS / items
    by_work = BLOCK_WORK * n_threads / work
    full_block = FULL_LONG_BLOCK if is_long else FULL_BLOCK
    if (wanted := int(min(by_scratch, by_work))) >= full_block * n_threads:
        return wanted - wanted % full_block
    most = min(full_block * n_threads, SCRATCH_OVERDRAFT * by_scratch)
    return max(1, int(most if is_long else min(most, WORK_OVERDRAFT * by_work)))
