"""Turning queries into vectors, which `Index` and `Embedder` share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arguments import read_queries
from ._blocks import block_size, update_raw
from ._diagnostics import Troubles
from ._fitted import Estimator, Fitted
from ._table import Floats, Reports, Table
from ._threads import default_threads


def require_estimator(fitted: Fitted) -> Estimator:
    if fitted.estimator is None:
        raise ValueError(
            'estimator "masked" has no embedding or valid matrix, as no vector gives its '
            'cosines; build the index with estimator="projection"'
        )
    return fitted.estimator


def embedded(
    fitted: Fitted, table: Table, n_threads: int, items: int = 0, work: float = 0
) -> Iterator[tuple[slice, Floats, Reports]]:
    """Blocks of queries as vectors to score, for a caller that spends that much more on each.

    Iterate over this in a public method, to which its warnings then point.
    """
    m, d = table.values.shape
    items, work = d + items + fitted.items_per_query, d + work + fitted.work_per_query
    size = 1 if m == 1 else block_size(items, work, n_threads, fitted.full_block)
    troubles = Troubles()
    for start in range(0, m, size):
        rows = slice(start, start + size)
        vectors, reports = table.unit_block(rows)
        if fitted.estimator is not None:
            update_raw(fitted.estimator.embed, vectors, reports, n_threads)
        troubles.note(start, reports)
        yield rows, vectors, reports
    troubles.warn(table.name)


class Embeds:
    _fitted: Fitted
    _n_threads: int | None

    def embed(self, queries: ArrayLike, *, missing: Any = None) -> NDArray[Any]:
        """Turn queries into ordinary vectors, for any inner-product index.

        Parameters
        ----------
        queries : array_like or sparse matrix of shape (m, d) or (d,)
            NaN marks a missing feature.
        missing : array_like or sparse matrix, optional
            As for `Index.search`.

        Returns
        -------
        ndarray of shape (m, d) or (d,)
            Vectors of length at most 1, whose products with the unit-length candidates are
            the similarities.
        """
        fitted = self._fitted
        require_estimator(fitted)
        table = read_queries(fitted, queries, missing)
        result = np.empty(table.values.shape, fitted.candidates.dtype)
        for rows, vectors, _ in embedded(fitted, table, self._n_threads or default_threads()):
            result[rows] = vectors
        return result[0] if table.is_vector else result


class Embedder(Embeds):
    """An index's `embed` without its candidates, from `Index.embedder`. It can be pickled."""

    def __init__(self, fitted: Fitted, n_threads: int | None) -> None:
        self._fitted, self._n_threads = fitted, n_threads
