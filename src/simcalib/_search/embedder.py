"""Turning queries into vectors, which `Index` and `Embedder` share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._estimators.batches import answer
from .._kernels import Array
from .._runtime.diagnostics import warn_of
from .._runtime.threads import default_threads
from .snapshot import Snapshot


class Embeds:
    _snapshot: Snapshot
    _n_threads: int | None

    def embed(self, queries: ArrayLike, *, missing: Any = None) -> Array:
        """Turn queries into ordinary vectors, for any inner-product index.

        Parameters
        ----------
        queries, missing
            As for `Index.search`.

        Returns
        -------
        ndarray of shape (m, d) or (d,)
            Vectors of length at most 1, whose products with the unit-length candidates are
            the similarities.
        """
        snapshot = self._snapshot
        snapshot.require_embedding()
        if missing is None and (found := snapshot.pipeline.run_plain(queries, 0, self._threads())):
            return found[0]
        table = snapshot.read_queries(queries, missing)
        result = np.empty(table.values.shape, snapshot.store.dtype)
        reports = answer(snapshot.pipeline, table, self._threads(), use_vectors=result.__setitem__)
        warn_of(reports, table.name)
        return result[0] if table.is_vector else result

    def _threads(self) -> int:
        return self._n_threads or default_threads()


@dataclass(eq=False, repr=False)
class Embedder(Embeds):
    """An index's `embed` without its candidates, from `Index.embedder`. It can be pickled."""

    _snapshot: Snapshot
    _n_threads: int | None
