"""What "gaussian" and "local" share, whichever model they hold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._inputs.table import Table
from .._kernels import Floats
from .._kernels.model.conditioner import Conditioner
from .._kernels.model.filler import Filler
from .._kernels.scanning.estimator import EstimatorKernel
from .._metrics.base import Encoded, Metric
from .._model.base import Model, Trial
from .._model.columns.scale import filler_bounds
from .._model.columns.transforms import Names
from .._model.holdout.sampling import FIT_ROWS
from .._stores.base import Store
from .base import Estimator, State


@dataclass(frozen=True, eq=False, repr=False)
class Learned(Estimator, ABC):
    needs_dense = True
    takes_gaps = True

    model: Model
    n_fitted: int = field(kw_only=True)  # the rows that the index had at its last fit

    @abstractmethod
    def model_for(self, store: Store) -> Model:
        """One whose neighbours are among the store's live rows."""

    @abstractmethod
    def trial(self, store: Store, metric: Metric, n_threads: int) -> Trial[Any]:
        """On a sample of the store's rows, for the error bars."""

    @abstractmethod
    def variance_factor(self, store: Store, metric: Metric, n_threads: int) -> float:
        """What the variances of its fills are to be multiplied by."""

    @abstractmethod
    def least_fills(self) -> Floats:
        """0 for a coordinate that gets no negative fill, and otherwise -inf."""

    def is_outgrown(self, n_before: int, n_now: int) -> bool:
        return n_before < FIT_ROWS and n_now >= 2 * self.n_fitted

    def state(self) -> State:
        return self.model.state() | {"n_fitted": self.n_fitted}

    def kernel(self, store: Store, metric: Metric) -> EstimatorKernel:
        kernel = self.model_for(store).kernel_for(store.dtype).scored_by(metric.source)
        return kernel.with_axes() if self.has_axes(metric) else kernel

    def filler(self, store: Store, metric: Metric) -> Filler | None:
        if store.kernel.calls_python:
            return None
        coding = metric.coding(store.shape[1])
        lows = np.fmax(coding.numbers(self.least_fills()[None])[0], -np.inf)
        bounds = filler_bounds(lows, np.full(len(lows), np.inf))
        return Filler(coding.kernel, metric.kernel, self.model_for(store).kernel, bounds)

    def has_axes(self, metric: Metric) -> bool:
        return self.options.has_axes and metric.counts_variances

    def encoder(self, model: Model, metric: Metric) -> "FillingEncoder":
        weight = self.weights["variance_weight"] if self.has_axes(metric) else None
        return FillingEncoder(model, metric, metric.normalizes and not self.is_scale_free, weight)

    def refiner(self, store: Store, metric: Metric) -> Conditioner:
        if "neighbor_weight" not in self.takes:
            return super().refiner(store, metric)
        return replace(self.model, dtype=store.dtype).compiled(store.eps).scored_by(metric.source)

    @property
    def transforms(self) -> Names | None:
        return self.model.transforms.names

    @property
    def rank(self) -> int | str:
        return self.model.rank

    @property
    def weights(self) -> dict[str, float]:
        return {name: value for name, value in self.model.weights.items() if name in self.takes}


@dataclass(frozen=True, eq=False, repr=False)
class FillingEncoder:
    """Fills each row as a query would be filled, so that it is stored where a search looks."""

    model: Model
    metric: Metric
    keeps_norms: bool
    variance_weight: float | None  # None if the rows have no axes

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
        axes = None
        if self.variance_weight is not None:
            axes = {"keys": table.keys(rows, self.metric.kernel.keys) * ~is_void}
            weight = self.variance_weight * self.model.variance_factor
            if self.metric.is_distance:
                axes["terms"] = weight * variances
            else:
                shortening = 1 / np.sqrt(1 + weight * variances)
                block *= shortening[:, None]
                norms[:, 0] *= shortening
        kept_norms = norms if self.keeps_norms else None
        return Encoded(block, n_observed, gaps, variances, kept_norms, axes)
