"""The stores, by name. The first that accepts the candidates holds them."""

from typing import Any

from .base import Store
from .dask import DaskStore
from .dense import DenseStore
from .sparse import SparseStore

STORES: dict[str, type[Store]] = {kind.name: kind for kind in (DaskStore, SparseStore, DenseStore)}


def store_for(rows: Any) -> type[Store]:
    return next(kind for kind in STORES.values() if kind.accepts(rows))
