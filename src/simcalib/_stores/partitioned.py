"""Dense rows whose 8-bit copy lies by k-means clusters, so that a search can read only a few.

The rows themselves keep their order. So ids, filters and writes are as in any other store.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from .._io.container import Arrays, require, saved_panels
from .._kernels import Array, Floats, Ids
from .._kernels.scanning.panels import Panels, aligned_zeros
from .._kernels.scanning.screened import BLOCK_ROWS, ScreenedPanels
from .._kernels.scanning.store import DISTANCES, PRODUCTS
from .._runtime.blocks import row_blocks
from .._runtime.progress import tick
from .base import MemoryStore
from .dense import DenseStore
from .head import with_best_head
from .quantized import QuantizedStore, with_copy

# k-means takes this many steps, on this many rows for each partition.
STEPS, ROWS_PER_PARTITION = 8, 40
# At this growth of the probes, a search reads the same number of rows for each of its results.
MOST_GROWTH = 1.0


class Partitions(NamedTuple):
    """As `sc_partitions` in csrc/quantized.h."""

    centroids: Panels
    are_directions: bool  # at unit length, so that the largest product is also the nearest
    asked: int  # their count for a refit, or 0 to choose it
    probes: int = 1  # by default, for a k of up to PROBED_K
    growth: float = 0.0  # the power of k by which those rise past it
    order: Any = None
    starts: Any = None
    keys: Array | None = None

    def nearest(self, rows: Panels, numbers: Ids, n_threads: int) -> Ids:
        """By the sweep that ranks them for a query, so a row's own partition is its first."""
        source, labels = PRODUCTS if self.are_directions else DISTANCES, np.empty_like(numbers)
        centroids = with_copy(self.centroids)
        for some in row_blocks(len(numbers), rows.shape[1]):
            tick()
            labels[some] = centroids.top_k(rows.take(numbers[some]), source, 1, n_threads)[1][:, 0]
        return labels.clip(0)

    def reading(self, probes: int) -> int:
        """As a filter takes so many probes: 0, for an exact search, if they are all."""
        return probes if probes < len(self.starts) - 1 else 0

    def labels(self) -> Ids:
        labels = np.zeros(len(self.order), np.int64)
        labels[self.order] = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        return labels


class PartitionedStore(QuantizedStore):
    name = "partitioned"
    kernel: ScreenedPanels

    @classmethod
    def of_store(
        cls, store: DenseStore, asked: int, are_directions: bool, seed: int, n_threads: int
    ) -> Self:
        n, rng = store.shape[0], np.random.default_rng([seed, 4])
        count = min(asked or round(2 * n**0.5), n)
        sample = rng.choice(n, min(n, ROWS_PER_PARTITION * count), replace=False)
        sampled = DenseStore.of_some(store, sample).kernel
        centroids = sampled.take(np.arange(count))
        partitions = Partitions(Panels.of(centroids, store.dtype), are_directions, asked)
        for _ in range(STEPS):
            labels = partitions.nearest(sampled, np.arange(len(sample)), n_threads)
            centroids = _means(sampled, labels, count, rng)
            if are_directions:
                centroids /= np.linalg.norm(centroids, axis=1, keepdims=True).clip(1e-150)
            partitions = partitions._replace(centroids=Panels.of(centroids, store.dtype))
        return cls._filed(
            store, partitions, partitions.nearest(store.kernel, np.arange(n), n_threads)
        )

    @classmethod
    def _filed(cls, store: DenseStore, partitions: Partitions, labels: Ids) -> Self:
        panels = store.kernel
        if not isinstance(panels, ScreenedPanels):
            panels = with_best_head(with_copy(panels))
        order = np.argsort(labels, kind="stable")
        partitions = partitions._replace(
            order=order.astype(np.uint32),
            starts=labels[order].searchsorted(np.arange(partitions.centroids.shape[0] + 1)),
            keys=None if panels.keys is None else panels.keys[order],
        )
        head = panels.head and panels.head._replace(blocks=_in_order(panels.head.blocks, order))
        panels = panels.with_parts(_in_order(panels.blocks, order), head, partitions)
        return cls(panels, store.eps, False, store.notes)

    @property
    def partitions(self) -> Partitions:
        found: Partitions = self.kernel.partitions
        return found

    @property
    def kind(self) -> type[QuantizedStore]:
        """Added rows are scanned whole, until a merge files them."""
        return QuantizedStore

    def with_probes(self, probes: int, growth: float) -> Self:
        partitions = self.partitions._replace(probes=probes, growth=growth)
        parts = self.kernel.blocks, self.kernel.head, partitions
        return type(self)(self.kernel.with_parts(*parts), self.eps, False, self.notes)

    def laid_out(self, store: MemoryStore, ids: Ids) -> Self:
        assert isinstance(store, DenseStore)
        new = np.flatnonzero(ids >= self.shape[0])
        labels = self.partitions.labels().take(ids, mode="clip")
        labels[new] = self.partitions.nearest(store.kernel, new, 1)
        return self._filed(store, self.partitions, labels)

    def append(self, more: Self) -> Self:
        joined = super().append(more)
        return self.laid_out(joined, np.arange(joined.shape[0]))

    def _mended(self) -> ScreenedPanels:
        plain = DenseStore(super()._mended(), self.eps, False, self.notes)
        return self.laid_out(plain, np.arange(self.shape[0])).kernel

    @classmethod
    def _restore_partitions(cls, arrays: Arrays, name: str, full: DenseStore) -> Partitions:
        name += ".partitions"
        order = arrays[f"{name}.order"]
        starts = arrays[f"{name}.starts"]
        keys = arrays.get(f"{name}.keys")
        centroids = saved_panels(arrays, f"{name}.centroids", (len(starts) - 1, full.shape[1]))
        flag, asked, probes = (
            int(arrays[f"{name}.{own}"].item()) for own in Partitions._fields[1:4]
        )
        growth = float(arrays[f"{name}.growth"].item())
        is_sound = asked >= 0 and probes > 0 and (keys is None) != ("keys" in full.notes)
        require(is_sound and 0 <= growth <= MOST_GROWTH and not full.has_gaps, "partitions")
        return Partitions(centroids, bool(flag), asked, probes, growth, order, starts, keys)


def _means(rows: Panels, labels: Ids, count: int, rng: np.random.Generator) -> Floats:
    """A cluster that has lost its rows starts again from a random one."""
    sums, sizes = np.zeros((count, rows.shape[1])), np.bincount(labels, minlength=count)
    for some in row_blocks(*rows.shape):
        own = np.arange(some.stop - some.start)
        members = scipy.sparse.csr_array(
            (np.ones(len(own)), (labels[some], own)), (count, len(own))
        )
        sums += members @ rows.take(own + some.start)
    sums[sizes == 0] = rows.take(rng.integers(rows.shape[0], size=np.sum(sizes == 0)))
    return np.asarray(sums / np.maximum(sizes, 1)[:, None])


def _in_order(blocks: Array, order: Ids) -> Array:
    """In every line of a block, each row has four bytes."""
    result = aligned_zeros(blocks.shape, np.uint8)
    old, new = (own.view(np.uint32).reshape(len(own), -1, BLOCK_ROWS) for own in (blocks, result))
    numbers, lanes = np.divmod(np.resize(order, (len(blocks), BLOCK_ROWS)), BLOCK_ROWS)
    for some in row_blocks(*blocks.shape):
        new[some] = old[numbers[some], :, lanes[some]].transpose(0, 2, 1)
    return result
