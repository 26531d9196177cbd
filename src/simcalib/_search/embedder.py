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
            Vectors whose products with `Index.vectors` rank the candidates as a search does. For
            the cosine and the correlation, their length is at most 1 and the products are the
            similarities. A Euclidean index has d + 1 coordinates, and its products rank only
            as well as its `dtype` can tell squared lengths apart.
        """
        snapshot = self._snapshot
        snapshot.require_embedding()
        if missing is None and (found := snapshot.pipeline.run_plain(queries, 0, self._threads())):
            return found[0]
        table = snapshot.read_queries(queries, missing)
        m, d = table.values.shape
        result = np.ones((m, d + snapshot.metric.kernel.n_lifted), snapshot.store.dtype)
        use_vectors = result[:, :d].__setitem__
        reports = answer(snapshot.pipeline, table, self._threads(), use_vectors=use_vectors)
        warn_of(reports, table.name)
        return result[0] if table.is_vector else result

    def _threads(self) -> int:
        return self._n_threads or default_threads()


@dataclass(eq=False, repr=False)
class Embedder(Embeds):
    """An index's `embed` without its candidates, from `Index.embedder`. It can be pickled."""

    _snapshot: Snapshot
    _n_threads: int | None
