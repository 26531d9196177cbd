"""The `neighbors` of `Embedder.refine`."""

from typing import Any

import numpy as np

from .._kernels import Array

REMEDY = "pass rows of index.vectors(), for the ids that the other index found"
# Wide enough for the rows that a quantised index gives back.
UNIT_SQUARES = 0.25, 2.25
ANY_SQUARES = 0.0, np.inf


def check_neighbors(neighbors: Any, width: int, limits: tuple[float, float]) -> Array:
    """As floats of shape (m, r, width). Each row has a square within the limits, or is all NaN."""
    given = np.asarray(neighbors)
    if given.dtype.kind != "f":
        raise TypeError(f"neighbors must be rows of floats, not {given.dtype}; {REMEDY}")
    if given.ndim not in (2, 3) or given.shape[-1] != width or given.shape[-2] == 0:
        raise ValueError(
            f"neighbors has shape {given.shape}, and needs (queries, at least 1, {width}); {REMEDY}"
        )
    dtype = np.float32 if given.itemsize <= 4 else np.float64
    given = np.require(given if given.ndim == 3 else given[None], dtype, ["C", "A"])
    squares = np.einsum("qrj,qrj->qr", given, given)
    least, most = limits
    if not (is_plain := (least <= squares) & (squares < most)).all():
        rows = given[~is_plain]
        is_bad = rows.any(axis=1) & ~np.isnan(rows).all(axis=1)
        if is_bad.any():
            query, position = np.argwhere(~is_plain)[is_bad][0]
            raise ValueError(
                f"neighbour {position} of query {query} is not a stored row, as its length is "
                f"{squares[query, position] ** 0.5:.3g}; {REMEDY}"
            )
    return given


def match_neighbors(neighbors: Any, n_queries: int) -> None:
    shape = np.shape(neighbors)
    if (shape[0] if len(shape) == 3 else 1) != n_queries:
        raise ValueError(
            f"neighbors has shape {shape}, but there are {n_queries} queries, and each needs its "
            f"own rows; {REMEDY}"
        )
