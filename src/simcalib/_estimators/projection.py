"""The estimator "projection": minimise |P x - v0| subject to |x| <= 1, for masked cosines v0."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from .._inputs.table import Table
from .._io.container import require, saved_panels
from .._kernels import Floats, Reports
from .._kernels.scanning.estimator import CallsPython, EstimatorKernel
from .._kernels.scanning.store import GIVEN, MASKED_COSINES, StoreKernel
from .._kernels.solvers.eigen_solver import EigenSolver
from .._kernels.solvers.projection import FusedProjection
from .._metrics.base import Metric
from .._runtime.interrupts import interruptibly
from .._solvers.of_stores import eigenbasis_of, gram_of_store, resolve
from .._solvers.settings import SolverSettings, check_solver, solve_by_krylov
from .._stores.base import MemoryStore, Store
from .base import Change, Estimator, State, draw_sample
from .candidates import Candidates
from .options import Options

# Gives each x from the masked cosines, which it may overwrite.
Solve = Callable[[Floats, Reports, int], Floats]


@dataclass(frozen=True, eq=False, repr=False)
class Projection(Estimator):
    name = "projection"
    takes = ("solver", "tol", "max_iter", "sample")
    needs_raw_cosine = True

    settings: SolverSettings  # with "auto" resolved
    eigen_solver: EigenSolver | None = None
    gram: Floats | None = None  # P'P of the whole store, if that is the smaller, for `update`

    @classmethod
    def check(cls, options: Options, candidates: Candidates) -> None:
        super().check(options, candidates)
        _check_size(options, candidates.table.values.shape)

    @classmethod
    def fit(
        cls, store: Store, options: Options, n_threads: int, gram: Floats | None = None
    ) -> Self:
        sample = draw_sample(store, options.sample, np.random.default_rng(options.seed))
        rows = sample or store
        settings = resolve(options.settings, rows, n_threads)
        if settings.is_krylov:
            return cls(options, settings, sample=sample)
        n_live_items = store.kernel.n_items * store.n_live // store.shape[0]
        if sample or store.shape[1] ** 2 > n_live_items:
            gram = None
        elif gram is None:
            gram = gram_of_store(store)
        solver = settings.eigen_solver(*eigenbasis_of(rows, gram))
        return cls(options, settings, solver, gram, sample=sample)

    def with_rows(
        self, old: Store, metric: Metric, table: Table, n_threads: int
    ) -> tuple[MemoryStore, Self]:
        _check_size(self.options, (old.n_live + table.n_rows, old.shape[1]))
        return super().with_rows(old, metric, table, n_threads)

    def update(self, store: Store, change: Change | None, n_threads: int) -> Self:
        gram = None
        if self.gram is not None and change is not None:
            added, removed = (gram_of_store(store.subset(s)) if len(s) else 0 for s in change)
            gram = self.gram + added - removed
        return self.fit(store, self.options, n_threads, gram)

    def kernel(self, store: Store, metric: Metric) -> EstimatorKernel:
        store, solver = self.sample or store, self.eigen_solver
        if solver is not None and solver.basis.shape[1] == store.shape[1]:
            return FusedProjection((store if store.is_dense else store.settled).kernel, solver)
        rows = store.settled.kernel
        solve: Solve
        if solver is None:
            krylov = self.settings.krylov_solver(rows)
            solve = partial(solve_by_krylov, krylov)
            work = krylov.work_per_query
        else:
            require(solver.basis.shape[1] == rows.shape[0], "basis")
            solve = partial(_solve_among_rows, solver, rows)
            work = 2 * rows.scan_work + 4 * solver.basis.scan_work
        return CallsPython(partial(_embed_by_stages, rows, solve), work, 2 * rows.shape[0])

    def state(self) -> State:
        state: State = {"solver": self.solver}
        if self.gram is not None:
            state["gram"] = self.gram
        if self.eigen_solver is not None:
            state["eigenvalues"] = self.eigen_solver.eigenvalues
            state["basis"] = self.eigen_solver.basis.data
        return state

    @classmethod
    def restore(cls, state: State, store: Store, options: Options) -> Self:
        settings = replace(
            options.settings, method=check_solver(state["solver"], None, None).method
        )
        if settings.is_krylov:
            return cls(options, settings)
        values = state["eigenvalues"]
        gram = state.get("gram")
        require(values.ndim == 1 and np.all(np.diff(values, prepend=0) >= 0), "eigenvalues")
        require(gram is None or (gram.shape, gram.dtype) == ((store.shape[1],) * 2, "f8"), "gram")
        basis = saved_panels(state, "basis", (len(values), state["basis"].shape[1]))
        return cls(options, settings, settings.solver_of_basis(values, basis), gram)

    @property
    def solver(self) -> str:
        return self.settings.method

    @property
    def decomposition(self) -> EigenSolver | None:
        return None if self.sample else self.eigen_solver


def _check_size(options: Options, shape: tuple[int, int]) -> None:
    options.settings.check_size(min(options.sample or shape[0], *shape), "candidates")


def _embed_by_stages(
    rows: StoreKernel, solve: Solve, queries: Floats, reports: Reports, n_threads: int
) -> None:
    raw = np.empty((len(queries), rows.shape[0]), rows.scan_dtype)
    rows.score(queries, MASKED_COSINES, raw, n_threads)
    x = solve(raw.astype(np.float64, copy=False), reports, n_threads)
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))
    np.multiply(x, 1 / np.maximum(1, lengths)[:, None], out=queries)


def _solve_among_rows(
    solver: EigenSolver, rows: StoreKernel, raw: Floats, reports: Reports, n_threads: int
) -> Floats:
    """With an eigenbasis of P P', which gives the weights y of x = P'y."""
    work = len(raw) * solver.basis.scan_work
    interruptibly(work, partial(solver.solve, as_weights=True), raw, reports, n_threads)
    return rows.combine(raw, GIVEN, n_threads)
