"""The model in a table's own units: its frame, the pool of its neighbours, and its filler."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._inputs.survey import tame
from .._io.container import Arrays, require, saved_panels
from .._kernels import Array, DType, Floats, Ids, Mask
from .._kernels.model.filling import FARTHEST, FillKernel
from .._kernels.scanning.panels import Panels
from .._kernels.scanning.store import DISTANCES, PRODUCTS
from .._stores.base import Store
from .._stores.bits import pack
from .._stores.moments import Parts
from .filler import N_NEIGHBORS, Filler, Neighbors


class Frame(NamedTuple):
    """From scaled rows to the model's units, so that no column's unit or origin matters to it."""

    centres: Floats
    factors: Floats
    # In the model's units, the range of the entries that it saw. NaN for a column that had none.
    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        """A column's spread is sqrt(m4 / (3 m2)), from its moments about the median. For a Gaussian
        that is the deviation, and for a column that is seldom other than 0, the size of its rare
        entries. A constant column takes the median spread of the others."""
        medians, reach, squares = tame(rows)
        spreads = reach * np.sqrt(
            np.sum(squares**2, axis=0) / np.maximum(3 * squares.sum(axis=0), 1)
        )
        is_varying = spreads > np.finfo(float).tiny
        usual = np.median(spreads[is_varying]) if is_varying.any() else 1
        unseen = np.full(len(medians), np.nan)
        return cls(medians, 1 / np.where(is_varying, spreads, usual), unseen, unseen).widened(rows)

    def widened(self, rows: Floats) -> Self:
        lows, highs = self.see(np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)]))
        return self._replace(lows=np.fmin(self.lows, lows), highs=np.fmax(self.highs, highs))

    def for_kernel(self, mean: Floats) -> Floats:
        frame = np.array([*self, mean])
        return np.where(np.isnan(frame), 0, frame)

    def for_seen_rows(self) -> Self:
        return self._replace(centres=0 * self.centres, factors=np.ones(len(self.factors)))

    def see(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(((rows - self.centres) * self.factors).clip(-FARTHEST, FARTHEST))


class Pool(NamedTuple):
    """Filled rows in the model's units, among which a row's neighbours are sought."""

    ids: Ids  # their slots in the store
    rows: Panels
    gaps: Array  # packed

    @classmethod
    def of(cls, ids: Ids, gappy: Floats, filled: Floats, dtype: DType) -> Self:
        return cls(ids, Panels.of(filled.clip(-FARTHEST, FARTHEST), dtype), pack(np.isnan(gappy)))

    def joined(self, kept: Ids, more: Self) -> Self:
        rows = np.vstack([self.rows.take(kept), more.rows.take(np.arange(len(more.ids)))])
        ids, gaps = np.r_[self.ids[kept], more.ids], np.r_[self.gaps[kept], more.gaps]
        return type(self)(ids, Panels.of(rows, self.rows.dtype), gaps)

    def renumbered(self, slots: Ids) -> Self:
        """As `Estimator.renumbered`."""
        ids = new_numbers(self.ids, slots)
        kept = np.flatnonzero(ids >= 0)
        return type(self)(
            ids[kept], Panels.of(self.rows.take(kept), self.rows.dtype), self.gaps[kept]
        )

    def for_search(self, store: Store | type[Store]) -> Self:
        return self._replace(rows=store.for_search(self.rows))

    def state(self) -> Arrays:
        return {"pool": self.rows.data, "pool.ids": self.ids, "pool.gaps": self.gaps}

    @classmethod
    def restore(cls, arrays: Arrays, n: int, d: int) -> Self:
        ids, gaps = arrays["pool.ids"], arrays["pool.gaps"]
        require(ids.ndim == 1 and ids.dtype == np.int64 and len(gaps) == len(ids), "pool")
        require(np.isfinite(arrays["pool"]).all() and np.all((ids >= 0) & (ids < n)), "pool")
        return cls(ids, saved_panels(arrays, "pool", (len(ids), d)), gaps)


def new_numbers(ids: Ids, slots: Ids) -> Ids:
    """The position of each id among the slots, or -1."""
    numbers = np.full(max(ids.max(initial=0), slots.max(initial=0)) + 1, -1)
    numbers[slots] = np.arange(len(slots))
    return numbers[ids]


def no_gaps(d: int) -> Array:
    return pack(np.zeros((0, d), bool))


@dataclass(frozen=True, eq=False, repr=False)
class TableFiller(Filler):
    frame: Frame
    pool: Pool | None
    n_neighbors: int

    @classmethod
    def of(
        cls,
        parts: Parts,
        frame: Frame,
        mean: Floats,
        pool: Pool | None,
        neighbor_weight: float,
        n_threads: int,
        *,
        source: int = PRODUCTS,
        most_neighbors: int = N_NEIGHBORS,
    ) -> Self:
        if pool is None or len(pool.ids) < 2 or neighbor_weight == 0:
            pool, n_neighbors, eps, rows = None, 0, 0.0, None
            gaps = no_gaps(len(mean))
        else:
            _, rows, gaps = pool
            n_neighbors, eps = min(most_neighbors, len(gaps) - 1), float(np.finfo(rows.dtype).eps)
        near = n_neighbors, neighbor_weight, eps, rows, gaps
        kernel = FillKernel(parts, *near, frame.for_kernel(mean), source)
        return cls(kernel, n_threads, frame, pool, n_neighbors)

    def neighbors(self, rows: Floats, without: Ids | None = None) -> Neighbors:
        """`without` gives each row a place in the pool to pass over."""
        if self.pool is None:
            return None
        k = self.n_neighbors + 1
        most = min(k + (without is not None), len(self.pool.ids))
        lows, highs = self.frame.for_kernel(self.frame.centres)[2:4]
        seen = np.where((lows == highs) & ~np.isnan(rows), lows, self.frame.see(rows))
        _, ids = self.pool.rows.top_k(seen, DISTANCES, most, self.n_threads)
        if without is not None:
            # Moved to the end, it is cut off, or else it is the one that has no weight.
            order = np.argsort(ids == without[:, None], axis=1, kind="stable")
            ids = np.take_along_axis(ids, order, axis=1)[:, :k]
            ids[:, -1] = np.where(ids[:, -1] == without, ids[:, -2], ids[:, -1])
        return ids, self.pool.rows

    def unknown(self, gaps: Mask) -> Mask:
        return np.broadcast_to(np.isnan(self.frame.lows), gaps.shape)

    def run(self, rows: Floats, neighbors: Neighbors, **outputs: Floats) -> tuple[Floats, Floats]:
        self.kernel.run(rows, neighbors, self.n_threads, **outputs)
        units = ~np.isnan(self.frame.lows) / self.frame.factors
        return np.broadcast_to(units, rows.shape), np.ones(len(rows))
