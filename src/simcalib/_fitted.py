"""Everything that an index has learned. It never changes: `add` makes a new one."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Protocol

import numpy as np

from ._auto import resolve
from ._blocks import FULL_BLOCK, FULL_LONG_BLOCK
from ._kernels.fused import FusedProjection
from ._kernels.panels import MASKED_COSINES, PRODUCTS, Panels
from ._kernels.projection import EigenSolver
from ._kernels.single import SingleQuery
from ._labels import Columns
from ._learned import Learned, Weights
from ._moments import DenseMoment, Moment, gram_of, moment_of
from ._projection import decompose_for_projection, projection_of
from ._rows import Rows, concatenate, is_local, sample_of
from ._solvers import KRYLOV_METHODS, SolverSettings
from ._table import Floats, Reports
from ._tuning import choose_weights

ESTIMATORS = ("masked", "projection", "gaussian", "local")
LEARNED = ("gaussian", "local")


class Estimator(Protocol):
    work_per_query: float  # about how many float32 multiply-adds it takes as long as
    items_per_query: int  # of scratch that grows with n

    def embed(self, queries: Floats, reports: Reports, n_threads: int) -> None:
        """Overwrite each gappy unit query with its vector x, |x| <= 1, and fill in its report."""


@dataclass(frozen=True)
class Recipe:
    """What the user asked for."""

    estimator: str
    settings: SolverSettings
    sample: int | None
    seed: int


@dataclass
class Fitted:
    recipe: Recipe
    candidates: Rows
    data_eps: float  # the rounding unit of the narrowest type that the candidates have been in
    row_labels: Any
    columns: Columns | None
    solver: str | None = None  # with "auto" resolved
    sample: Rows | None = None  # None if the estimator consults all the candidates, or none
    moment: Moment | None = None  # of all the candidates
    eigen_solver: EigenSolver | None = None
    weights: Weights | None = None
    estimator: Estimator | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        rows = self.candidates if self.sample is None else self.sample
        if self.solver is not None:
            settings = replace(self.recipe.settings, method=self.solver)
            self.estimator = projection_of(rows, settings, self.eigen_solver)
        elif self.moment is not None and self.weights is not None:
            self.estimator = Learned(self.moment.parts(self.weights.ridge), self.weights, rows)
        self.source = MASKED_COSINES if self.recipe.estimator == "masked" else PRODUCTS
        self.work_per_query = self.estimator.work_per_query if self.estimator else 0.0
        self.items_per_query = self.estimator.items_per_query if self.estimator else 0
        is_long = self.solver in KRYLOV_METHODS or not is_local(self.candidates)
        self.full_block = FULL_LONG_BLOCK if is_long else FULL_BLOCK
        self.single = self.single_query(self.candidates.shape[0])

    def __reduce__(self) -> tuple[Any, ...]:
        """Only what was learned. The rest follows from it."""
        return Fitted, tuple(getattr(self, part.name) for part in fields(self) if part.init)

    def single_query(self, max_k: int) -> SingleQuery | None:
        """None unless the rows are dense and in memory, and the solver is not iterative."""
        candidates = self.candidates
        consulted = candidates if self.sample is None else self.sample
        if not (isinstance(candidates, Panels) and isinstance(consulted, Panels) and max_k):
            return None
        if self.solver in KRYLOV_METHODS:
            return None
        model = self.estimator.model if isinstance(self.estimator, Learned) else None
        projection = self.estimator if isinstance(self.estimator, FusedProjection) else None
        return SingleQuery(candidates, consulted, projection, model, max_k)


def fit(unfitted: Fitted, fixed: dict[str, float], n_threads: int) -> Fitted:
    """`unfitted` has candidates, and may have their moment. `fixed` are the weights not to tune."""
    recipe, candidates, moment = unfitted.recipe, unfitted.candidates, unfitted.moment
    if recipe.estimator == "masked":
        return unfitted
    rng = np.random.default_rng(recipe.seed)
    sample = None if recipe.estimator == "gaussian" else sample_of(candidates, recipe.sample, rng)
    rows = candidates if sample is None else sample
    if recipe.estimator in LEARNED:
        moment = moment or moment_of(candidates, rng)
        weights = choose_weights(moment, rows, fixed, rng, n_threads)
        return replace(unfitted, sample=sample, moment=moment, weights=weights)

    recipe.settings.check_order(min(rows.shape), "candidates")
    settings, (n, d) = resolve(recipe.settings, rows, n_threads), rows.shape
    if settings.is_krylov:
        return replace(unfitted, sample=sample, moment=None, solver=settings.method)
    # P'P is kept for `add`, if it is the smaller side of all the candidates.
    is_kept = sample is None and (not is_local(rows) or (isinstance(rows, Panels) and n >= d))
    moment = (moment or DenseMoment(gram_of(rows), n)) if is_kept else None
    gram = moment.gram if isinstance(moment, DenseMoment) else None
    solver = decompose_for_projection(rows, gram, settings, unfitted.data_eps)
    return replace(
        unfitted, sample=sample, moment=moment, solver=settings.method, eigen_solver=solver
    )


def extend(old: Fitted, rows: Rows, data_eps: float, row_labels: Any, n_threads: int) -> Fitted:
    """With more candidates. The moment is updated from them alone, and the weights are kept."""
    candidates, data_eps = concatenate(old.candidates, rows), max(old.data_eps, data_eps)
    moment = old.moment and old.moment.plus(rows)
    unfitted = Fitted(old.recipe, candidates, data_eps, row_labels, old.columns, moment=moment)
    return fit(unfitted, old.weights._asdict() if old.weights else {}, n_threads)
