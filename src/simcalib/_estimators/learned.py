"""The estimators "gaussian" and "local": the query's expected direction, given what is observed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._kernels import Floats, Reports
from .._kernels.estimator import CallsPython, EstimatorKernel
from .._kernels.gaussian import GaussianModel
from .._kernels.store import MASKED_COSINES
from .._metrics.base import Metric
from .._stores.base import Store
from .._stores.moments import Moment, restore_moment
from .base import Estimator, State, draw_sample
from .options import Options, check_weights
from .tuning import N_NEIGHBORS, Weights, choose_weights


@dataclass(frozen=True)
class Learned(Estimator):
    needs_dense = True

    moment: Moment  # of the whole store
    chosen: Weights
    most_neighbors: int = N_NEIGHBORS

    @classmethod
    def fit(cls, store: Store, options: Options, n_threads: int) -> Self:
        rng = np.random.default_rng(options.seed)
        sample = draw_sample(store, options.sample, rng)
        moment = store.moment(rng)
        fixed = {name: 0.0 for name in Weights._fields if name not in cls.takes} | options.weights
        chosen = choose_weights(moment, sample or store, fixed, rng, n_threads)
        return cls(options, moment, chosen, sample=sample)

    def update(self, store: Store, added: Store, n_threads: int) -> Self:
        rng = np.random.default_rng(self.options.seed)
        sample = draw_sample(store, self.options.sample, rng)
        moment = self.moment.plus(added.kernel, store.kernel, rng)
        return replace(self, moment=moment, sample=sample)

    def kernel(self, store: Store, metric: Metric) -> EstimatorKernel:
        pool = self.sample or store
        ridge, neighbor_weight, shrinkage = self.chosen
        n_neighbors = min(self.most_neighbors, pool.shape[0] - 1) if neighbor_weight else 0
        arguments = *self.moment.parts(ridge), n_neighbors, neighbor_weight, shrinkage
        if n_neighbors == 0:
            return GaussianModel(*arguments)
        if not pool.kernel.calls_python:
            return GaussianModel(*arguments, pool.kernel)
        model = GaussianModel(*arguments)

        def embed_near_gathered(queries: Floats, reports: Reports, n_threads: int) -> None:
            cosines, ids = pool.kernel.top_k(queries, MASKED_COSINES, n_neighbors + 1, n_threads)
            model.embed_near(queries, reports, (cosines, *pool.gather(ids)), n_threads)

        return CallsPython(embed_near_gathered, model.work_per_query + pool.kernel.scan_work)

    def state(self) -> State:
        choices = {"weights": self.chosen._asdict(), "most_neighbors": self.most_neighbors}
        return choices | self.moment.state()

    @classmethod
    def restore(cls, state: State, store: Store, options: Options) -> Self:
        chosen = Weights(**check_weights(state["weights"]))
        return cls(options, restore_moment(state, *store.shape), chosen, state["most_neighbors"])

    @property
    def weights(self) -> dict[str, float]:
        return {name: value for name, value in self.chosen._asdict().items() if name in self.takes}


class Gaussian(Learned):
    name = "gaussian"
    takes = ("ridge", "shrinkage")

    def rows_for_embedding(self, store: Store) -> Store:
        return store.subset(np.arange(0))


class Local(Learned):
    name = "local"
    takes = ("ridge", "neighbor_weight", "shrinkage", "sample")
