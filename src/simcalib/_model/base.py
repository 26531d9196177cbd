"""What search, completion and the rest ask of a fitted model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from .._io.container import require
from .._kernels import DType, Floats, Ids, Mask
from .._kernels.model.conditioner import Conditioner
from .._kernels.scanning.filter import RowFilter
from .._kernels.scanning.panels import Panels
from .._kernels.scanning.store import StoreKernel
from .._runtime.blocks import fitting_blocks
from .._runtime.lazy import Caching, lazy
from .._runtime.progress import tick
from .columns.transforms import Transforms
from .gaussian.distribution import Distribution
from .gaussian.gap_covariance import GapCovariance
from .holdout.split import HoldOut
from .weights import finite

# With the query, they fill two panels of columns.
N_NEIGHBORS = 31

# The numbers of each row's nearest rows, and the panels that hold those; None if none count.
Neighbors = tuple[Ids, Panels] | None


class Posterior(NamedTuple):
    """What a model makes of one row's gaps."""

    filled: Floats
    length: float  # of its embedding, if that is at unit length without gaps
    gaps: Ids
    covariance: GapCovariance  # of its errors at the gaps, each in its unit
    units: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Model(Caching, ABC):
    """A distribution of rows of d columns. Each kind has a `fit` and a `restore` of its own."""

    name: ClassVar[str]  # in a saved state

    distribution: Distribution
    # What the variances are to be multiplied by, and whether held-out errors have measured that.
    variance_factor: float = field(default=1.0, kw_only=True)
    is_calibrated: bool = field(default=False, kw_only=True)
    most_neighbors: int = field(default=N_NEIGHBORS, kw_only=True)
    dtype: DType = field(default=np.dtype(float), kw_only=True)  # to whose precision it fills

    @property
    @abstractmethod
    def weights(self) -> dict[str, float]:
        """What fitting chooses, unless it is given."""

    @abstractmethod
    def compiled(self, eps: float | None = None) -> Conditioner:
        """Its compiled form, which seeks the neighbours itself if they are in this process. With
        `eps`, it is instead given neighbours that were rounded to within that."""

    @abstractmethod
    def neighbors(self, rows: Floats, n_threads: int, without: Ids | None = None) -> Neighbors:
        """Those of the rows (m, d). `without` (m, any) has the numbers to pass over, or -1."""

    @abstractmethod
    def unknown(self, gaps: Mask) -> Mask:
        """The entries of rows with these gaps (m, d) of which it knows nothing. They get 0."""

    @abstractmethod
    def _run(
        self, rows: Floats, neighbors: Neighbors, n_threads: int, **outputs: Floats
    ) -> tuple[Floats, Floats]:
        """Fill the rows (m, d) in place. Returns what the kernel's deviations are to be multiplied
        by (m, 1), and the length of each row's embedding (m,)."""

    @property
    def batch_work(self) -> float:
        """The multiply-adds for a row, if `condition` is a better way than `compiled`; else 0."""
        return 0.0

    @property
    def transforms(self) -> Transforms:
        return Transforms.none(len(self.distribution.mean))

    @property
    def rank(self) -> int | str:
        """As the argument of that name."""
        factors, rest = self.distribution.covariance.split()
        return "full" if rest.ndim == 2 else len(factors)

    def scarce(self) -> Mask:
        """The columns of which it saw some entries, but too few to know how far off it may be."""
        return np.zeros(len(self.distribution.mean), bool)

    def _ignored(self, rows: Floats) -> Mask:
        """The entries that it does not condition on."""
        return np.isnan(rows)

    @lazy
    def kernel(self) -> Conditioner:
        return self.compiled()

    @lazy
    def _single_kernel(self) -> Conditioner:
        return replace(self, dtype=np.dtype(np.float32)).kernel

    def kernel_for(self, dtype: DType) -> Conditioner:
        """Its `kernel`, for results of that type, which is its own or float32."""
        return self.kernel if dtype == self.dtype else self._single_kernel

    def state(self) -> dict[str, Any]:
        """What `restore` takes, as arrays and as values that JSON can hold."""
        state = {"model": self.name, "weights": finite(self.weights)}
        return state | {"most_neighbors": self.most_neighbors}

    def condition(
        self, rows: Floats, n_threads: int, neighbors: Neighbors = None, out: Floats | None = None
    ) -> None:
        """Fill the gaps of the rows (m, d) in place with their means.

        Their standard deviations, before `variance_factor`, go to `out` (m, d). Unlike the
        variances, they are within range whenever the rows are.
        """
        all_gappy = np.flatnonzero(np.isnan(rows).any(axis=1))
        for some in self._blocks(len(all_gappy)):
            tick()
            gappy = all_gappy[some]
            is_all = len(gappy) == len(rows) and rows.flags.c_contiguous
            block = rows if is_all else rows[gappy]
            near = some_of(neighbors, gappy) or self.neighbors(block, n_threads)
            if out is None:
                self._run(block, near, n_threads)
            else:
                deviations = np.zeros(block.shape)
                units, _ = self._run(block, near, n_threads, deviations=deviations)
                out[gappy] = deviations * units
            rows[slice(None) if is_all else gappy] = block

    def _blocks(self, n_rows: int) -> Iterator[slice]:
        return fitting_blocks(n_rows, self.kernel.work_per_query)

    def deviations(self, rows: Floats, n_threads: int, neighbors: Neighbors = None) -> Floats:
        """Fill the rows (m, d) in place, and return each entry's standard deviation."""
        self.condition(rows, n_threads, neighbors, out := np.zeros(rows.shape))
        return out

    def posterior(self, row: Floats, neighbors: Neighbors) -> Posterior:
        """The distribution of the gaps of one row (d,)."""
        block, gaps = row[None].copy(), np.flatnonzero(np.isnan(row))
        if len(gaps) == 0:
            return Posterior(
                block[0], 1.0, gaps, GapCovariance.of_matrix(np.zeros((0, 0))), np.zeros(0)
            )
        is_gap = np.isnan(row[self._ignored(block)[0]])
        lower = np.zeros((len(is_gap),) * 2)
        deviations = np.zeros(block.shape)
        units, lengths = self._run(block, neighbors, 1, covariance=lower, deviations=deviations)
        lower = lower if is_gap.all() else lower[np.ix_(is_gap, is_gap)]
        units = units[0] * deviations[0, gaps] / np.sqrt(lower.diagonal().clip(1e-300))
        covariance = GapCovariance.of_matrix(lower + np.tril(lower, -1).T)
        return Posterior(block[0], float(lengths[0]), gaps, covariance, units)


Kind = TypeVar("Kind", bound=Model)


class Trial(NamedTuple, Generic[Kind]):
    """A hold-out, with a model that has not seen its hidden entries."""

    model: Kind
    holdout: HoldOut
    neighbors: Neighbors = None  # of its rows

    def fill(self, n_threads: int, out: Floats | None = None) -> Floats:
        """Its rows (m, d), as `Model.condition` fills them."""
        filled = np.ascontiguousarray(self.holdout.queries(), float)
        self.model.condition(filled, n_threads, self.neighbors, out)
        return filled

    def widening(self, n_threads: int) -> float:
        """The factor for the model's deviations with which they cover the hidden entries."""
        filled = self.fill(n_threads, deviations := np.zeros(self.holdout.truth.shape))
        return self.holdout.widening(filled, deviations)


def nearest(
    pool: StoreKernel,
    rows: Floats,
    source: int,
    k: int,
    n_threads: int,
    without: Ids | None,
    guided: tuple[Floats | None, int] = (None, 0),
) -> Ids:
    """The numbers (m, k) of the pool's best rows for each of the rows (m, d), best first."""
    if without is None:
        return pool.top_k(rows, source, k, n_threads, None, *guided)[1]
    starts = without.shape[1] * np.arange(len(rows) + 1)
    passed = RowFilter(None, starts, np.sort(without, axis=1).ravel())
    found = pool.top_k(rows, source, k, n_threads, passed, *guided)[1]
    # If too few are left, the farthest takes the rest of the room, where it has no weight.
    last = np.take_along_axis(found, np.sum(found >= 0, axis=1, keepdims=True) - 1, axis=1)
    return np.where(found < 0, last, found)


def some_of(neighbors: Neighbors, rows: Ids | slice) -> Neighbors:
    return neighbors and (neighbors[0][rows], neighbors[1])


def saved_neighbors(state: dict[str, Any]) -> int:
    count = state["most_neighbors"]
    require(isinstance(count, int) and 0 <= count <= 255, "most_neighbors")
    return int(count)
