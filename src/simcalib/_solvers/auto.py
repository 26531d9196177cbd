"""solver="auto": an eigendecomposition, unless it is too large or "cg" would finish sooner."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .._inputs.sparse import Csr
from .._kernels.lapack import MAX_EIGH_ORDER
from .._kernels.scanning.metric import CosineKernel
from .._kernels.scanning.sparse import QUERIES_PER_PASS
from .._kernels.scanning.store import MASKED_COSINES, StoreKernel
from .._runtime.blocks import BLOCK_ITEMS, row_blocks
from .settings import CG_MAX_ITER, SolverSettings, solve_by_krylov

PLANNED_QUERIES = 1000
# Nanoseconds, fitted to AutoSolver in benchmarks/solvers.py. Only their ratios matter.
COST_PER_ORDER_CUBED = 0.4
COST_PER_BASIS_ITEM = 0.6
COST_PER_DENSE_ITEM = 12.0  # for all the steps of a typical query
COST_PER_SPARSE_ITEM = 2.5  # for one step
# dsyevd holds three matrices. They may take four times the data in float64, or this, which leaves
# the whole process under a gigabyte.
DECOMPOSITION_BYTES = 768 << 20
# One query in fifteen can take most of the steps, and fewer than this would often miss those.
PILOT_QUERIES = 64


def resolve_dense(settings: SolverSettings, order: int, n_items: int) -> SolverSettings:
    if settings.method != "auto":
        return settings
    decompose = _cost_per_item(order, n_items) < COST_PER_DENSE_ITEM
    return replace(settings, method="newton" if decompose else "cg")


def resolve_sparse(
    settings: SolverSettings,
    order: int,
    n_items: int,
    pilot: Callable[[SolverSettings], Iterator[int]],
) -> SolverSettings:
    """On sparse rows "cg" takes from ten steps to thousands, so `pilot` tries some queries. It
    counts the steps so far, and is stopped once they are too many."""
    if settings.method != "auto":
        return settings
    even_steps = _cost_per_item(order, n_items) / COST_PER_SPARSE_ITEM
    cg = replace(settings, method="cg")
    if even_steps == np.inf:
        return cg
    limited = replace(cg, max_iter=min(CG_MAX_ITER, int(16 * even_steps) + 1))
    # A small decomposition is over before it could be noticed, and it is exact.
    if order > 4 * PILOT_QUERIES and all(n < even_steps * PILOT_QUERIES for n in pilot(limited)):
        return cg
    return replace(settings, method="newton")


def _cost_per_item(order: int, n_items: int) -> float:
    """Of the decomposition, for each query and item of the data; infinite if it is too large."""
    if order > MAX_EIGH_ORDER or 3 * 8 * order**2 > max(DECOMPOSITION_BYTES, 4 * 8 * n_items):
        return np.inf
    fit = COST_PER_ORDER_CUBED * order**3
    return (fit / PLANNED_QUERIES + COST_PER_BASIS_ITEM * order**2) / n_items


def count_steps(
    cg: SolverSettings, queries: Csr, rows: StoreKernel, rng: np.random.Generator, n_threads: int
) -> Iterator[int]:
    """With half of the queries' features hidden."""
    solver = cg.krylov_solver(rows)
    steps = 0
    width = max(sum(rows.shape) // 16, BLOCK_ITEMS // QUERIES_PER_PASS)
    for block in row_blocks(queries.shape[0], width):
        vectors = queries[block].toarray().astype(np.float64, copy=False)
        vectors[rng.random(vectors.shape, np.float32) < 0.5] = np.nan
        reports = CosineKernel().encode(vectors)
        raw = np.empty((len(vectors), rows.shape[0]))
        rows.score(vectors, MASKED_COSINES, raw, n_threads)
        solve_by_krylov(solver, raw, reports, n_threads)
        steps += int(reports["iterations"].sum())
        yield steps
