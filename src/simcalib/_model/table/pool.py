"""The rows among which the model of a table seeks a row's neighbours."""

from typing import NamedTuple, Self

import numpy as np

from ..._io.container import Arrays, require, saved_panels
from ..._kernels import Array, Floats, Ids
from ..._kernels.model.filling import FARTHEST
from ..._kernels.scanning.panels import Panels
from ..._runtime.bits import pack, unpack
from ..columns.coding import NewLevels
from ..holdout.sampling import FIT_ROWS

# A row's search of the pool costs d for each of its rows, and its conditioning a few d^2. So the
# pool grows with d, up to about 50 columns. Past that it shrinks, as more rows bring the nearest
# ever less near. Its bound keeps fitting linear in the rows.
ROWS_PER_COLUMN, ROWS_TIMES_SQUARE = 512, 1 << 26


def pool_size(d: int) -> int:
    """The most rows in the pool of a table of d columns, by default."""
    by_cost = max(ROWS_PER_COLUMN * d, FIT_ROWS // 2)
    return min(by_cost, max(ROWS_TIMES_SQUARE // d**2, FIT_ROWS))


class Pool(NamedTuple):
    """Filled rows in the model's units. An estimate needs no more digits than float32 has."""

    rows: Panels
    gaps: Array  # packed

    @classmethod
    def of(cls, gappy: Floats, filled: Floats) -> Self:
        return cls(Panels.of(filled.clip(-FARTHEST, FARTHEST), np.float32), pack(np.isnan(gappy)))

    def with_rows_at(self, positions: Ids, other: Self) -> Self:
        """With the rows of another at these positions."""
        rows, gaps = self.rows.take(np.arange(self.size)), self.gaps.copy()
        rows[positions], gaps[positions] = other.rows.take(np.arange(other.size)), other.gaps
        return type(self)(Panels.of(rows, self.rows.dtype), gaps)

    @property
    def size(self) -> int:
        return len(self.gaps)

    @property
    def n_live(self) -> int:
        """The count of its rows that are not hidden."""
        hidden = self.rows.hidden
        return self.size - (0 if hidden is None else int(np.bitwise_count(hidden).sum()))

    def take(self, positions: Ids) -> Self:
        rows = Panels.of(self.rows.take(positions), self.rows.dtype)
        return type(self)(rows, self.gaps[positions])

    def followed_by(self, more: Self) -> Self:
        rows = np.vstack([pool.rows.take(np.arange(pool.size)) for pool in (self, more)])
        return type(self)(Panels.of(rows, self.rows.dtype), np.r_[self.gaps, more.gaps])

    def with_levels(self, added: NewLevels) -> Self:
        rows = Panels.of(added.padded(self.rows.take(np.arange(self.size))), self.rows.dtype)
        return type(self)(rows, pack(added.repeat(unpack(self.gaps, self.rows.shape[1]))))

    def state(self) -> Arrays:
        return {"pool": self.rows.data, "pool.gaps": self.gaps}

    @classmethod
    def restore(cls, arrays: Arrays, d: int) -> Self:
        require(np.isfinite(arrays["pool"]).all(), "pool")
        gaps = arrays["pool.gaps"]
        require(gaps.dtype == np.uint8 and gaps.shape[1:] == ((d + 7) // 8,), "pool")
        return cls(saved_panels(arrays, "pool", (len(gaps), d)), gaps)
