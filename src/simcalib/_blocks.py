"""How a batch of queries is cut into blocks, which bound its scratch and let Ctrl-C through."""

from collections.abc import Callable

from ._kernels.reports import STATUS_CODES, count_status
from ._table import BLOCK_ITEMS, Floats, Reports

# Multiply-adds that a thread does between two chances to notice Ctrl-C.
BLOCK_WORK = 1 << 32
# Fewer queries than this leave lanes of the batch kernels idle. To reach it, a block may take
# this many times the usual scratch.
FULL_BLOCK = 32
SCRATCH_OVERDRAFT = 16
# Queries take very different numbers of steps of "cg", so its lanes need more to draw on.
FULL_KRYLOV_BLOCK = 128


def block_size(
    items_per_query: int, work_per_query: float, n_threads: int, full_block: int = FULL_BLOCK
) -> int:
    wanted = min(BLOCK_ITEMS // items_per_query, int(BLOCK_WORK * n_threads / work_per_query))
    if wanted >= full_block * n_threads:
        return wanted - wanted % full_block
    return max(1, min(full_block * n_threads, SCRATCH_OVERDRAFT * BLOCK_ITEMS // items_per_query))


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
