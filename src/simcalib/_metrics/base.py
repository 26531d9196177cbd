"""A metric turns a user's row into a stored row, and a scan's value into a score."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._inputs.columns import Columns
from .._inputs.scalars import check_flag, check_real
from .._inputs.sparse import Csr
from .._inputs.table import Table, read_matched
from .._io.container import require
from .._kernels import Array, DType, Floats, Ids, Mask, Reports
from .._kernels.reports import STATUS_CODES, count_status
from .._kernels.scanning.metric import MetricKernel
from .._kernels.scanning.store import PRODUCTS
from .._model.columns.coding import Coding, plain_coding
from .._model.columns.moments import Moments, Survey
from .._runtime.lazy import lazy

UNLIMITED = float(np.finfo(float).max)
# By item size: a sum of squares of such entries cannot overflow.
LARGEST = {4: 1e15, 8: 1e145}
# A weight of 0 counts as this share of the largest. The column then adds nothing that float64 can
# tell to a distance, but is still stored, and still tells the model of the others.
LEAST_WEIGHT = 2.0**-100


class Encoded(NamedTuple):
    """Rows on their way into a store."""

    rows: Floats  # with NaN for the gaps, unless they were filled
    n_observed: Array
    filled: Mask | None = None
    variances: Floats | None = None  # each row's total posterior variance
    norms: Floats | None = None  # as from `Metric.normalize`, if the rows must be recoverable
    axes: dict[str, Array] | None = None  # their notes


@dataclass(frozen=True, eq=False, repr=False)
class Metric(ABC):
    """It *scales* a row, as (row - centres) factors, and may then *normalise* it."""

    name: ClassVar[str]
    kernel_type: ClassVar[type[MetricKernel]]
    # What scores complete rows; a gappy query against complete rows; gappy rows on both sides.
    source: ClassVar[int] = PRODUCTS
    masked_source: ClassVar[int]
    pairwise_source: ClassVar[int]
    normalizes: ClassVar[bool] = False  # to unit length
    is_distance: ClassVar[bool] = False  # the lower the score, the nearer
    has_records: ClassVar[bool] = False  # a row's coordinates are codes of its fields

    columns: Floats | None = None  # the centres over the factors; a factor of 0 drops its column
    largest: float = UNLIMITED  # of a scaled entry
    unit: float = 1.0  # of a length between scaled rows
    standardizes: bool = False
    column_weights: Floats | None = None  # of the user's columns, which the factors include

    @classmethod
    def read_candidates(cls, rows: Any, name: str, read: Callable[[Any, str], Table]) -> Table:
        """`read` is their store's reader."""
        return read(rows, name)

    def read(
        self,
        rows: Any,
        name: str,
        columns: Columns | None,
        d: int,
        may_lack: bool,
        other: str = "the index",
    ) -> Table:
        """Later rows, for an index with these columns and d coordinates."""
        return read_matched(rows, name, columns, d, other, may_lack)

    def coding(self, d: int) -> Coding:
        """From the user's columns to the d coordinates."""
        return plain_coding(d)

    @classmethod
    def read_weights(cls, column_weights: Any, table: Table) -> Floats | None:
        if column_weights is not None:
            raise ValueError(
                f'column_weights needs metric="euclidean" or "mixed"; for {cls.name!r}, multiply '
                "the columns by the roots of their weights"
            )
        return None

    def weighted(self, weights: Floats | None) -> Self:
        if weights is None or self.columns is None:
            return self
        centres, factors = self.columns
        roots = np.sqrt(np.maximum(weights, LEAST_WEIGHT * weights.max()))
        factors = factors * roots[self.coding(len(factors)).sources]
        return replace(self, columns=np.array([centres, factors]), column_weights=weights)

    @classmethod
    def fit(cls, found: Survey, standardize: bool, dtype: DType, is_dense: bool) -> Self:
        largest = UNLIMITED if cls.normalizes else LARGEST[dtype.itemsize]
        if not standardize:
            return cls(None, largest)
        if not is_dense:
            raise ValueError(
                f"standardize=True with metric {cls.name!r} would centre the sparse candidates; "
                'pass them dense, or choose metric="euclidean", which needs no centring'
            )
        return cls(
            np.array([found.moments.means, standard_factors(found)]), largest, standardizes=True
        )

    @lazy
    def kernel(self) -> MetricKernel:
        return self.kernel_type(self.columns, self.largest, self.unit)

    def dropping(self, columns: Mask) -> Self:
        if not columns.any() or self.kernel.is_scale_free:
            return self
        return replace(self, columns=self._columns_or_identity(len(columns)) * ~columns)

    def for_stored_rows(self) -> Self:
        """One that takes rows which are already scaled."""
        if self.columns is None:
            return self
        identity = np.array([np.zeros(self.columns.shape[1]), self.columns[1] != 0])
        return replace(self, columns=identity, largest=UNLIMITED)

    def _columns_or_identity(self, d: int) -> Floats:
        return np.array([np.zeros(d), np.ones(d)]) if self.columns is None else self.columns

    def encode(
        self, table: Table, rows: slice | Ids, normalize: bool = True
    ) -> tuple[Floats, Reports]:
        """These rows as they are stored, with NaN for their gaps, and a report on each."""
        block = table.block(rows)
        reports = self.kernel.encode(block, normalize)
        if count_status(reports, "infinite"):
            first = np.argmax(reports["status"] == STATUS_CODES["infinite"])
            table.reject_large(np.arange(table.n_rows)[rows][first])
        return block, reports

    def scale(self, table: Table, rows: slice | Ids) -> Floats:
        """With NaN for every gap."""
        block, reports = self.encode(table, rows, normalize=False)
        block[reports["status"] == STATUS_CODES["empty"]] = np.nan
        return block

    def restore_units(self, scaled: Floats, are_differences: bool = False) -> Floats:
        """The inverse of scaling. A dropped column gives 0."""
        centres, factors = self._columns_or_identity(scaled.shape[1])
        rows = scaled / np.where(factors == 0, np.inf, factors)
        return rows if are_differences else rows + centres

    def for_store(self, table: Table, rows: slice, n_threads: int) -> Encoded:
        keeps_norms = self.normalizes and self.standardizes
        block, reports = self.encode(table, rows, normalize=not keeps_norms)
        norms = self.normalize(block) if keeps_norms else None
        return Encoded(block, reports["n_observed"], norms=norms)

    def normalize(self, scaled: Floats) -> Floats:
        """In place. Gives each row's f and o, with which it becomes (row - o) f."""
        origins = self._origins(scaled)
        return np.column_stack([self.kernel.normalize(scaled), origins])

    def _origins(self, scaled: Floats) -> Floats:
        return np.zeros(len(scaled))

    @property
    def counts_variances(self) -> bool:
        """A row's errors have a mean of 0, so they add nothing to its product with another."""
        return self.normalizes or self.is_distance

    def least_value(self, threshold: float, dtype: DType) -> float:
        """No lower value of a scan has a score that reaches the threshold."""
        return threshold

    def encode_sparse(self, table: Table) -> Csr:
        """Rows that have the same values in a scan as encoded ones. The centres must be 0."""
        matrix = table.float64_csr()
        if self.columns is not None:
            with np.errstate(over="ignore"):
                matrix.data *= self.columns[1, matrix.indices]
        if len(large := np.flatnonzero(np.abs(matrix.data) > self.largest)):
            table.reject_large(int(np.searchsorted(matrix.indptr, large[0], "right")) - 1)
        return matrix

    def lift(self, rows: Floats, terms: Floats) -> Floats:
        """Stored rows as vectors whose products with an embedding rank as the metric does."""
        return rows

    @staticmethod
    def measure(vector: Floats, rows: Floats) -> Floats:
        """The scores of encoded rows, in scaled units."""
        return rows @ vector

    @staticmethod
    @abstractmethod
    def slopes(own: Floats, other: Floats, scores: Floats) -> Floats:
        """The h for which an error e in one's own row enters the score as <h, e>."""

    @staticmethod
    @abstractmethod
    def truth_given(
        scores: Floats, along: Floats, square: Floats, square_variance: Floats
    ) -> tuple[Floats, Floats]:
        """The mean and the variance of the true scores. Those of <h, e> are 0 and `along`, and
        those of |e|^2 are the last two."""

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"largest": self.largest, "unit": self.unit}
        state["standardize"] = self.standardizes
        if self.column_weights is not None:
            state["column_weights"] = self.column_weights
        return state if self.columns is None else state | {"placing": self.columns}

    @classmethod
    def restore(cls, state: dict[str, Any], d: int) -> Self:
        columns = state.get("placing")
        require(
            columns is None or (columns.shape == (2, d) and np.isfinite(columns).all()), "placing"
        )
        largest = check_real(state["largest"], "largest", 0, np.inf)
        unit = check_real(state["unit"], "unit", 0, np.inf)
        weights = state.get("column_weights")
        require(weights is None or (weights.ndim == 1 and weights.min() >= 0), "column_weights")
        return cls(columns, largest, unit, check_flag(state["standardize"], "standardize"), weights)


def constant_columns(moments: Moments) -> Mask:
    """Those that vary by no more than rounding."""
    return np.asarray(moments.deviations <= 4 * np.finfo(float).eps * np.abs(moments.means))


def standard_factors(found: Survey) -> Floats:
    """A constant column keeps its units, as in scikit-learn."""
    deviations, spreads = found.moments.deviations, found.medians_and_spreads[1]
    with np.errstate(over="ignore"):
        factors = 1 / np.where(constant_columns(found.moments), 1, deviations)
    if len(bad := np.flatnonzero(~np.isfinite(factors) | (deviations / LARGEST[8] > spreads))):
        raise ValueError(
            f"the variance of column {bad[0]} is out of float64's range; rescale it, or replace "
            "an entry that marks a missing value with NaN"
        )
    return factors
