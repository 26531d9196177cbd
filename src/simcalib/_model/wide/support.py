"""The gaps of a wide table whose column seldom meets those that their row has, as when two batches
measured different columns. Scattered hidden entries cannot tell a wrong fill of those."""

import numpy as np

from ..._kernels import Array, Mask

# Below this support, factors would make up a relation between the batches, and not unlearn it.
LEAST_SUPPORT = 2 / 3


def unsupported_gaps(rows: Array, most: float = LEAST_SUPPORT) -> Mask:
    """The gaps of `rows` (n, d) with at most that support. A gap's support is the count of the rows
    that its column shares with its row's observed ones, over the count for independent gaps."""
    gaps = np.isnan(rows)
    seen = 1 - gaps.astype(np.float32)
    shared = np.linalg.multi_dot([seen, seen.T, seen])
    shared /= seen.sum(axis=1, keepdims=True).clip(1)
    return np.asarray(gaps & (shared <= seen.sum(axis=0) * (most * seen.mean())) & seen.any(axis=0))
