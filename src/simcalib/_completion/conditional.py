"""The methods "gaussian" and "local": a row's gaps given the rest, under the model of the table."""

import numpy as np

from .._kernels import Floats
from .._kernels.lapack import eigh_in_place
from .._model.base import some_of
from .._model.pool import pool_size
from .._model.table_fitting import fit_table
from .._runtime.threads import default_threads
from .method import CompletionInfo, Method, Settings, Steps

# For "auto" to keep the neighbours, they must save this share of the error on hidden entries.
NEIGHBORS_GAIN = 0.01


class Conditional(Method):
    """It is fitted to the first rows of the table, which must be in random order. Any method but
    "gaussian" and "local" gets the better of those. An empty column stays empty."""

    def __init__(self, table: Floats, settings: Settings, units: Floats | float = 1.0) -> None:
        rows, method = table[~np.isnan(table).all(axis=1)], settings.method
        self._is_empty, self._model = np.isnan(rows).all(axis=0), None
        self.info = CompletionInfo.of("local" if method == "local" else "gaussian")
        if len(rows) == 0:
            return
        n_pooled = 0 if method == "gaussian" else pool_size(rows.shape[1])
        fixed = {} if n_pooled else {"neighbor_weight": 0.0}
        least_gain = None if method == "local" else NEIGHBORS_GAIN
        n_threads = default_threads()
        fit = fit_table(rows, n_pooled, fixed, settings.seed, n_threads, units, least_gain)
        self._model = fit.model
        if settings.needs_spread:
            self._factors = fit.validation.fill_factors(n_threads)
        steps = Steps(np.empty(0), fit.iterations if np.isnan(rows).any() else 0, fit.converged)
        self.info = CompletionInfo.of("local" if fit.model.pool else "gaussian", steps)

    def fill(self, table: Floats, deviations: Floats | None = None) -> Floats:
        filled = table.copy()
        if self._model:
            self._model.condition(filled, default_threads(), out=deviations)
        filled[:, self._is_empty] = np.nan
        return filled

    def deviations(self, table: Floats) -> tuple[Floats, Floats]:
        filled = self.fill(table, deviations := np.zeros(table.shape))
        if self._model:
            with np.errstate(over="ignore"):
                deviations *= self._widening(table)[:, None]
        deviations[:, self._is_empty] = np.nan
        return filled, deviations

    def draw(self, table: Floats, seeds: list[int]) -> Floats:
        if self._model is None:
            return self.fill(table)
        drawn, near = table.copy(), self._model.neighbors(table, default_threads())
        for i, widening in enumerate(self._widening(table)):
            drawn[i], _, gaps, vectors, units = self._model.posterior(
                table[i], some_of(near, slice(i, i + 1))
            )
            roots = np.sqrt(eigh_in_place(vectors).clip(0))
            # The symmetric root, unlike the eigenvectors, is continuous in the covariance.
            noise = vectors @ np.random.default_rng(seeds[i]).standard_normal(len(roots))
            with np.errstate(over="ignore"):
                drawn[i, gaps] += widening * (roots * noise) @ vectors * units
        drawn[:, self._is_empty] = np.nan
        return drawn

    def _widening(self, table: Floats) -> Floats:
        return np.sqrt(self._factors.of_fills(np.isnan(table).mean(axis=1)))
