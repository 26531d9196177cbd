"""What "gaussian" and "local" share, whichever model they hold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from .._inputs.table import Table
from .._kernels.model.conditioner import Conditioner
from .._kernels.scanning.estimator import EstimatorKernel
from .._metrics.base import Encoded, Metric
from .._model.base import Model
from .._model.variances import VarianceFactors
from .._stores.base import Store
from .base import Estimator


@dataclass(frozen=True, eq=False, repr=False)
class Learned(Estimator, ABC):
    needs_dense = True
    takes_gaps = True

    model: Model

    @abstractmethod
    def model_for(self, store: Store) -> Model:
        """One whose neighbours are among the store's live rows."""

    @abstractmethod
    def variance_factors(self, store: Store, metric: Metric, n_threads: int) -> VarianceFactors: ...

    def kernel(self, store: Store, metric: Metric) -> EstimatorKernel:
        model = replace(self.model_for(store), dtype=store.dtype)
        return model.conditioner().scored_by(metric.source)

    def refiner(self, store: Store, metric: Metric) -> Conditioner:
        if "neighbor_weight" not in self.takes:
            return super().refiner(store, metric)
        return replace(self.model, dtype=store.dtype).refiner(store.eps).scored_by(metric.source)

    @property
    def weights(self) -> dict[str, float]:
        return {name: value for name, value in self.model.weights.items() if name in self.takes}


@dataclass(frozen=True, eq=False, repr=False)
class FillingEncoder:
    """Fills each row as a query would be filled, so that it is stored where a search looks."""

    model: Model
    metric: Metric
    keeps_norms: bool = False

    def for_store(self, table: Table, rows: slice, n_threads: int) -> Encoded:
        block = self.metric.scale(table, rows)
        gaps = np.isnan(block)
        n_observed = gaps.shape[1] - np.count_nonzero(gaps, axis=1)
        is_void = n_observed == 0
        if self.metric.kernel.is_scale_free:
            is_void |= ~(np.abs(block) > 0).any(axis=1)
        block[is_void] = 0
        deviations = self.model.deviations(block, n_threads)
        norms = self.metric.normalize(block)
        deviations *= norms[:, :1]
        variances = np.einsum("ij,ij->i", deviations, deviations)
        return Encoded(block, n_observed, gaps, variances, norms if self.keeps_norms else None)
