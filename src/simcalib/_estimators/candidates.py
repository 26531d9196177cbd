"""The rows of an index before they are stored. Each view of them is made once, on demand."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._inputs.scalars import check_choice, check_flag, check_float_dtype
from .._inputs.table import Table
from .._kernels import DType, Floats
from .._metrics import METRICS
from .._metrics.base import Metric
from .._metrics.cosine import COSINE
from .._model.columns.moments import Survey
from .._runtime.diagnostics import warn_caller
from .._runtime.lazy import lazy
from .._stores import store_for
from .._stores.base import Store

# A column dwarfs the others from this many times their joint spread, or their median one.
TIMES_THE_REST = 10
TIMES_THE_MEDIAN = 100


@dataclass(eq=False, repr=False)
class Candidates:
    table: Table
    store_kind: type[Store]
    dtype: DType
    metric_kind: type[Metric]
    standardize: bool
    column_weights: Floats | None = None
    may_be_scale_free: bool = True

    @classmethod
    def read(
        cls,
        rows: Any,
        name: str,
        dtype: Any,
        metric: Any,
        standardize: Any,
        narrow: Any = True,
        column_weights: Any = None,
    ) -> Self:
        metric_kind = METRICS[check_choice(metric, "metric", METRICS)]
        standardize = check_flag(standardize, "standardize") or metric_kind.has_records
        store_kind = store_for(rows, check_flag(narrow, "narrow"))
        table = metric_kind.read_candidates(rows, name, store_kind.read)
        dtype = table.float_dtype if dtype is None else check_float_dtype(dtype)
        if 0 in table.values.shape:
            raise ValueError(f"{name} is empty; pass at least one row and one column")
        weights = metric_kind.read_weights(column_weights, table)
        return cls(table, store_kind, dtype, metric_kind, standardize, weights)

    @property
    def is_raw_cosine(self) -> bool:
        return self.metric_kind is type(COSINE) and not self.standardize

    @lazy
    def survey(self) -> Survey:
        return Survey(self.table)

    @lazy
    def metric(self) -> Metric:
        if self.is_raw_cosine:
            return COSINE
        arguments = self.survey, self.standardize, self.dtype, self.store_kind.is_dense
        return self.metric_kind.fit(*arguments).weighted(self.column_weights)

    @lazy
    def store(self) -> Store:
        """With the gaps left in."""
        return self.store_kind.of(self.table, self.metric, self.dtype)

    @lazy
    def is_scale_free(self) -> bool:
        """Whether they are complete, and only their directions count."""
        if not (self.is_raw_cosine and self.may_be_scale_free):
            return False
        if has_gaps := self.store.has_gaps:
            del self.store  # it is as large as the one that will hold them filled
        return not has_gaps

    def warn_of_spreads(self, columns: tuple[Any, ...] | None = None) -> None:
        """Of a column that dwarfs the others, unless weights say how wide each is meant to be."""
        if self.column_weights is not None:
            return
        spreads, columns = self.survey.medians_and_spreads[1], columns or self.table.columns
        widest = int(np.argmax(spreads))
        rest = np.delete(spreads, widest)
        rest = rest[rest > 0] / spreads[widest]
        if len(rest) and (
            TIMES_THE_REST * np.linalg.norm(rest) < 1 or TIMES_THE_MEDIAN * np.median(rest) < 1
        ):
            warn_caller(
                f"column {widest if columns is None else columns[widest]!r} of {self.table.name} "
                f"spreads {1 / np.median(rest):.3g} times as wide as the median of the others, so "
                "it will decide the neighbours; pass standardize=True unless that is meant"
            )
