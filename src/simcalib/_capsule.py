"""An index or an imputer for compiled code: the struct of simcalib.h, and where that file is."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ._completion.imputer import Imputer
from ._estimators.base import Estimator
from ._inputs.fields import EMPTY, NUMBER
from ._inputs.scalars import check_count
from ._kernels import Array
from ._kernels.handle import capsule_of, handle_of
from ._search.filters import allowing
from ._search.index import Index
from ._search.partitions import probing


def get_include() -> str:
    """The folder that holds ``simcalib.h``, for a C compiler's ``-I``.

    Examples
    --------
    >>> Path(get_include(), "simcalib.h").is_file()
    True
    """
    return str(Path(__file__).with_name("include"))


def capsule(
    index_or_imputer: Index | Imputer,
    max_k: int = 100,
    *,
    allow: Any = None,
    probes: int | str | None = None,
) -> object:
    """Make an index or an imputer of numbers callable from C, without the GIL.

    Parameters
    ----------
    index_or_imputer : Index or Imputer
        An index of dense candidates in memory, with any solver but ``"cg"`` and ``"taylor"``; or
        a ``"gaussian"`` or ``"local"`` imputer without limits.
    max_k : int
        The most results that a search will ask for.
    allow, probes : optional
        As for `Index.search`. For several filters, make a capsule for each; they share the rows.

    Returns
    -------
    PyCapsule
        Named ``"simcalib.kernel"``, it points to the ``simcalib_kernel`` of ``simcalib.h``. It
        keeps alive all that the calls need. A later write to the index does not change it.

    Examples
    --------
    >>> capsule(Index([[3, 4], [0, 2]]))
    <capsule object "simcalib.kernel" at ...>
    """
    return capsule_of(prepared(index_or_imputer, max_k, allow, probes)[0])


def prepared(given: Any, max_k: Any, allow: Any, probes: Any) -> tuple[Array, int]:
    """The bytes of the struct for the arguments of `capsule`, and the size of its workspace."""
    max_k = check_count(max_k, "max_k")
    if isinstance(given, Index):
        return _of_index(given, max_k, allow, probes)
    if not isinstance(given, Imputer):
        raise TypeError(f"{given!r:.60} cannot be compiled; pass a simcalib.Index or Imputer")
    if allow is not None or probes is not None:
        raise ValueError(
            "allow and probes are for an index, and this is an imputer; leave them out"
        )
    for field in given._schema.features:
        if field.kind not in (NUMBER, EMPTY):
            raise ValueError(
                f"a compiled row is an array of numbers, and column {field.label!r} is of the kind "
                f"{field.kind!r}; call `imputer.fill`, or fit it to numbers"
            )
    if (filler := given._compiled()) is None:
        raise ValueError(
            "compiled code needs an imputer that has learned from some entries, with method "
            '"gaussian" or "local" and no detection_limit or upper_limit; fit one, or call '
            "`imputer.fill`"
        )
    return handle_of(filler, None, 0, None, None)


def _of_index(index: Index, max_k: int, allow: Any, probes: Any) -> tuple[Array, int]:
    snapshot = index._snapshot
    if snapshot.metric.has_records:
        raise ValueError(
            'a compiled query is an array of numbers, and metric "mixed" takes records, which '
            'Python must code; call `index.search`, or code them yourself for metric="euclidean"'
        )
    store, names = snapshot.store, snapshot.id_map.names
    numbers = np.arange(store.shape[0])
    if names.is_text:
        numbers[store.live()] = np.arange(store.n_live)
    else:
        numbers = names.at(numbers)
    pipeline = snapshot.pipeline
    if pipeline.calls_python:  # some estimators prefer BLAS, and have a kernel too
        pipeline = Estimator.pipeline(snapshot.estimator, store, snapshot.metric)
    row_filter = probing(probes, snapshot, allowing(allow, snapshot))
    filler = snapshot.estimator.filler(store, snapshot.metric)
    return handle_of(filler, pipeline, min(max_k, store.shape[0]), row_filter, numbers)
