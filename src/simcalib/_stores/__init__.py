"""The stores, by name. The first that accepts the candidates holds them."""

from typing import Any

from .base import Store
from .dask import DaskStore, QuantizedDaskStore
from .dense import DenseStore
from .partitioned import PartitionedStore
from .quantized import QuantizedStore
from .sparse import SparseStore

PLAIN_STORES: list[type[Store]] = [DaskStore, SparseStore, DenseStore]
# Those of an index, unless it says `narrow=False`.
QUANTIZED_STORES: list[type[Store]] = [QuantizedDaskStore, SparseStore, QuantizedStore]
STORES = {kind.name: kind for kind in PLAIN_STORES + QUANTIZED_STORES}
STORES[PartitionedStore.name] = PartitionedStore


def store_for(rows: Any, narrow: bool = False) -> type[Store]:
    return next(
        kind for kind in (QUANTIZED_STORES if narrow else PLAIN_STORES) if kind.accepts(rows)
    )
