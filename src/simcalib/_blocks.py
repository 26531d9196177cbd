"""How a batch of queries is cut into blocks, which bound its scratch and let Ctrl-C through."""

from collections.abc import Callable

from ._kernels.reports import STATUS_CODES, count_status
from ._table import BLOCK_ITEMS, Floats, Reports

# Multiply-adds that a thread does between two chances to notice Ctrl-C.
BLOCK_WORK = 1 << 31
# Fewer queries than this leave lanes of the batch kernels idle.
FULL_BLOCK = 32
# For "cg", whose queries take very different numbers of steps, and for Dask, where each block
# builds a graph. Both notice Ctrl-C within a block.
FULL_LONG_BLOCK = 128
# To be full, a block may take this many times the usual scratch, and the usual time.
SCRATCH_OVERDRAFT, WORK_OVERDRAFT = 16, 4


def block_size(
    items_per_query: int, work_per_query: float, n_threads: int, full_block: int = FULL_BLOCK
) -> int:
    by_scratch, by_work = BLOCK_ITEMS / items_per_query, BLOCK_WORK * n_threads / work_per_query
    if (wanted := int(min(by_scratch, by_work))) >= full_block * n_threads:
        return wanted - wanted % full_block
    most = min(full_block * n_threads, SCRATCH_OVERDRAFT * by_scratch)
    return max(1, int(most if full_block > FULL_BLOCK else min(most, WORK_OVERDRAFT * by_work)))


def update_raw(
    update: Callable[[Floats, Reports, int], None],
    vectors: Floats,
    reports: Reports,
    n_threads: int,
) -> None:
    """Let `update` overwrite the rows of status "raw". The others are their own answers."""
    n_raw = count_status(reports, "raw")
    if n_raw == len(vectors):
        update(vectors, reports, n_threads)
    elif n_raw:
        raw = reports["status"] == STATUS_CODES["raw"]
        some_vectors, some_reports = vectors[raw], reports[raw]
        update(some_vectors, some_reports, n_threads)
        vectors[raw], reports[raw] = some_vectors, some_reports
