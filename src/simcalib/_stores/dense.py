"""Dense rows in memory, in the panels of csrc/sweep.h."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from .._inputs.table import Table
from .._io.container import Arrays, saved_panels
from .._kernels import Array, DType, Floats, Ids, Mask
from .._kernels.panels import Panels
from .._kernels.store import PRODUCTS
from .._metrics.base import Metric
from .._runtime.blocks import row_blocks
from .._solvers.eigenbasis import Eigenbasis, decompose_dense_rows
from .base import Encoder, MemoryStore, Store
from .fills import Fills, pack
from .moments import blocks_of


class DenseStore(MemoryStore):
    name = "dense"
    kernel: Panels

    def __init__(
        self, kernel: Panels, eps: float, has_gaps: bool = False, fills: Fills | None = None
    ) -> None:
        super().__init__(kernel, eps, has_gaps)
        self.fills = fills

    @staticmethod
    def accepts(rows: Any) -> bool:
        return True

    @classmethod
    def of(cls, table: Table, metric: Metric, dtype: DType) -> Self:
        return cls.of_filled(table, metric, dtype, 1)

    @classmethod
    def of_filled(cls, table: Table, encoder: Encoder, dtype: DType, n_threads: int) -> Self:
        n, d = table.values.shape
        panels = Panels.zeros(n, d, dtype)
        is_empty = np.zeros(n, bool)
        has_gaps = False
        fills = None
        for rows in row_blocks(n, d):
            encoded = encoder.for_store(table, rows, n_threads)
            panels.write(rows.start, encoded.rows)
            if encoded.n_observed.min() == d:
                continue
            is_empty[rows] = encoded.n_observed == 0
            if encoded.filled is None:
                has_gaps = True
            else:
                fills = fills or Fills.none((n, d))
                fills.gaps[rows], fills.doubts[rows] = pack(encoded.filled), encoded.doubts
        return cls(_hiding(panels, is_empty), table.eps, has_gaps, fills)

    @classmethod
    def of_some(cls, source: Store, ids: Ids) -> Self:
        panels = Panels.zeros(len(ids), source.shape[1], source.dtype)
        for rows in row_blocks(*panels.shape):
            panels.write(rows.start, source.take(ids[rows]))
        return cls(panels, source.eps)

    def take(self, ids: Ids) -> Floats:
        return self.kernel.take(ids)

    def doubts(self, ids: Ids) -> Floats | None:
        return self.fills and self.fills.take(ids, self.shape[1])

    def subset(self, ids: Ids) -> Self:
        return self.of_some(self, ids)

    def gather(self, ids: Ids) -> tuple[Ids, Panels]:
        return ids, self.kernel

    def eigenbasis(self, gram: Floats | None = None) -> Eigenbasis:
        n, d = self.shape
        if n >= d:
            return super().eigenbasis(gram)
        return decompose_dense_rows(self.take(np.arange(n)), self.noise)

    def append(self, more: Self) -> Self:
        n, d = self.shape
        joined = Panels.zeros(n + more.shape[0], d, self.dtype)
        joined.data[: len(self.kernel.data)] = self.kernel.data
        for rows, block in blocks_of(more.kernel):
            joined.write(n + rows.start, block)
        is_empty = np.zeros(joined.shape[0], bool)
        is_empty[self.empty_rows()] = is_empty[n + more.empty_rows()] = True
        fills = None
        if self.fills or more.fills:
            parts = (store.fills or Fills.none(store.shape) for store in (self, more))
            fills = Fills(*map(np.concatenate, zip(*parts, strict=True)))
        has_gaps = self.has_gaps or more.has_gaps
        return type(self)(_hiding(joined, is_empty), max(self.eps, more.eps), has_gaps, fills)

    def own_products(self, n_threads: int) -> Iterator[tuple[slice, Array]]:
        for rows, block in blocks_of(self.kernel, self.shape[0]):
            products = np.empty((len(block), self.shape[0]), self.dtype)
            self.kernel.score(block, PRODUCTS, products, n_threads, rows.stop)
            yield rows, products[:, : rows.stop]

    def state(self, name: str) -> Arrays:
        state = {name: self.kernel.data}
        if self.kernel.hidden is not None:
            state[f"{name}.empty"] = self.kernel.hidden
        if self.has_gaps:
            state[f"{name}.has_gaps"] = np.ones(1, bool)
        return state | (self.fills.state(name) if self.fills else {})

    @classmethod
    def restore(cls, arrays: Arrays, name: str, shape: tuple[int, int], eps: float) -> Self:
        panels = Panels(
            saved_panels(arrays, name, shape).data, shape[0], arrays.get(f"{name}.empty")
        )
        return cls(panels, eps, f"{name}.has_gaps" in arrays, Fills.restore(arrays, name, shape))


def _hiding(panels: Panels, rows: Mask) -> Panels:
    return Panels(panels.data, len(rows), pack(rows)) if rows.any() else panels
