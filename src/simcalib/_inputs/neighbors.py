"""The `neighbors` of `Embedder.refine`."""

from typing import Any

import numpy as np

from .._kernels import Array

REMEDY = "pass index.vectors()[ids], for the ids that the other index found"


def check_neighbors(neighbors: Any, d: int, n_lifted: int) -> Array:
    """As floats of shape (m, r, d or more). A lifted coordinate may have been dropped."""
    given = np.asarray(neighbors)
    if given.dtype.kind != "f":
        raise TypeError(
            f"neighbors has dtype {given.dtype}, but it is the rows as floats; {REMEDY}"
        )
    if given.ndim not in (2, 3) or given.shape[-1] not in (d, d + n_lifted) or not given.shape[-2]:
        raise ValueError(
            f"neighbors has shape {given.shape}, and needs (queries, at least 1, {d + n_lifted}); "
            + REMEDY
        )
    dtype = np.float32 if given.itemsize <= 4 else np.float64
    given = np.require(given if given.ndim == 3 else given[None], dtype, "CA")
    if not np.isfinite(given).all():
        query, place, _ = np.argwhere(~np.isfinite(given))[0]
        raise ValueError(
            f"neighbour {place} of query {query} holds NaN or infinity; where the other index "
            "found too few, repeat one of those that it found"
        )
    return given


def match_neighbors(neighbors: Any, n_queries: int) -> None:
    shape = np.shape(neighbors)
    if (shape[0] if len(shape) == 3 else 1) != n_queries:
        raise ValueError(
            f"neighbors has shape {shape}, but there are {n_queries} queries, and each needs its "
            f"own rows; {REMEDY}"
        )
