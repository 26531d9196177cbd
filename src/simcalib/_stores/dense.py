"""Dense rows in memory, in the panels of csrc/sweep.h."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from .._inputs.table import Table
from .._io.container import Arrays, saved_panels
from .._kernels import Array, DType, Floats, Ids
from .._kernels.panels import Panels
from .._kernels.reports import count_status
from .._kernels.store import PRODUCTS
from .._metrics.base import Metric
from .._runtime.blocks import row_blocks
from .._solvers.eigenbasis import Eigenbasis, decompose_dense_rows
from .base import MemoryStore, Store
from .moments import blocks_of


class DenseStore(MemoryStore):
    name = "dense"
    kernel: Panels

    @staticmethod
    def accepts(rows: Any) -> bool:
        return True

    @classmethod
    def of(cls, table: Table, metric: Metric, dtype: DType) -> Self:
        n, d = table.values.shape
        panels = Panels.zeros(n, d, dtype)
        has_gaps = False
        for rows in row_blocks(n, d):
            block, reports = metric.encode(table, rows)
            if count_status(reports, "complete") < len(block):
                has_gaps |= bool((reports["n_observed"] < d).any())
            panels.write(rows.start, block)
        return cls(panels, table.eps, has_gaps)

    @classmethod
    def of_some(cls, source: Store, ids: Ids) -> Self:
        panels = Panels.zeros(len(ids), source.shape[1], source.dtype)
        for rows in row_blocks(*panels.shape):
            panels.write(rows.start, source.take(ids[rows]))
        return cls(panels, source.eps)

    def take(self, ids: Ids) -> Floats:
        return self.kernel.take(ids)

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
        return type(self)(joined, max(self.eps, more.eps))

    def own_products(self, n_threads: int) -> Iterator[tuple[slice, Array]]:
        for rows, block in blocks_of(self.kernel, self.shape[0]):
            products = np.empty((len(block), self.shape[0]), self.dtype)
            self.kernel.score(block, PRODUCTS, products, n_threads, rows.stop)
            yield rows, products[:, : rows.stop]

    def state(self, name: str) -> Arrays:
        return {name: self.kernel.data}

    @classmethod
    def restore(cls, arrays: Arrays, name: str, shape: tuple[int, int], eps: float) -> Self:
        return cls(saved_panels(arrays, name, shape), eps)
