"""The stores, by name. The first that accepts the candidates holds them."""

from typing import Any

from .base import Store
from .dask import DaskStore, NarrowDaskStore
from .dense import DenseStore
from .narrow import NarrowStore
from .sparse import SparseStore

PLAIN_STORES: list[type[Store]] = [DaskStore, SparseStore, DenseStore]
# Those of an index, unless it says `narrow=False`.
NARROW_STORES: list[type[Store]] = [NarrowDaskStore, SparseStore, NarrowStore]
STORES = {kind.name: kind for kind in PLAIN_STORES + NARROW_STORES}


def store_for(rows: Any, narrow: bool = False) -> type[Store]:
    return next(kind for kind in (NARROW_STORES if narrow else PLAIN_STORES) if kind.accepts(rows))
