"""Finds the rows that repeat a held-out row nearly, which would give its hidden entries away."""

import numpy as np

from ..._kernels import Floats, Ids
from ..._kernels.scanning.store import DISTANCES, StoreKernel
from ..base import N_NEIGHBORS

# Squared distances, as shares of that between two random rows: of a near copy, and of one that has
# the same gaps too, which chance seldom gives two rows.
NEAR, NEAR_WITH_SAME_GAPS = 0.002, 0.02
# In a dense cloud, near rows are only neighbours. A copy is this much nearer than those.
APART = 0.05
# With few rows, and fewer columns than this, nothing tells a copy from a tight cluster.
LEAST_COLUMNS = 4
# If none of so many rows has a copy, the others are not searched.
PROBED = 48


def near_copies(
    held_out: Floats, rows: StoreKernel, n_threads: int, gaps: tuple[Ids, Ids] | None = None
) -> Ids:
    """For each held-out row, the numbers of its near copies among the rows, padded with -1. It may
    be among those itself. Their gaps hold zeros, and `gaps` numbers the masks of both, with 0 for
    one that has no gaps to speak of."""
    k = min(N_NEIGHBORS + 2, rows.shape[0])
    if k <= N_NEIGHBORS and rows.shape[1] < LEAST_COLUMNS:
        return np.full((len(held_out), 0), -1)
    typical = np.median(np.sum((held_out - np.roll(held_out, 1, axis=0)) ** 2, axis=1))
    for count in PROBED, len(held_out):
        values, found = rows.top_k(held_out[:count], DISTANCES, k, n_threads)
        is_copy = -values < np.minimum(NEAR * typical, -APART * values[:, -1:])
        if gaps is not None:
            own = gaps[0][:count, None]
            is_alike = (own > 0) & (own == gaps[1][found])
            is_copy |= is_alike & (values < 0) & (-values < NEAR_WITH_SAME_GAPS * typical)
        if not is_copy[:, 1:].any():
            return np.full((len(held_out), 0), -1)
    return np.where(is_copy, found, -1)
