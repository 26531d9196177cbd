"""solver="auto": an eigendecomposition, unless it is too large or "cg" would finish sooner."""

from dataclasses import replace

import numpy as np

from ._kernels.lapack import MAX_EIGH_ORDER
from ._kernels.panels import MASKED_COSINES
from ._kernels.sparse import SparseRows
from ._rows import Rows, is_local
from ._solvers import CG_MAX_ITER, SolverSettings
from ._sparse import from_scipy, to_scipy
from ._table import SparseTable, row_blocks

PLANNED_QUERIES = 1000
# Nanoseconds, fitted to AutoSolver in benchmarks/solvers.py. Only their ratios matter.
COST_PER_ORDER_CUBED = 0.4
COST_PER_BASIS_ITEM = 0.6
COST_PER_DENSE_ITEM = 12.0  # for all the steps of a typical query
COST_PER_SPARSE_ITEM = 2.5  # for one step
# dsyevd holds three matrices. They may take this, or four times the data in float64.
DECOMPOSITION_BYTES = 1 << 29
PILOT_QUERIES = 16


def resolve_dense(settings: SolverSettings, order: int, n_items: int) -> SolverSettings:
    if settings.method != "auto":
        return settings
    decompose = _cost_per_item(order, n_items) < COST_PER_DENSE_ITEM
    return replace(settings, method="newton" if decompose else "cg")


def resolve(settings: SolverSettings, rows: Rows, n_threads: int) -> SolverSettings:
    """On sparse rows "cg" takes from ten steps to hundreds, so a few queries try it."""
    if not is_local(rows):
        if settings.is_krylov:
            raise ValueError(
                f"solver {settings.method!r} cannot work on a Dask array; pass `sample`"
            )
        settings = replace(settings, method=settings.method.replace("auto", "newton"))
        settings.check_order(rows.shape[1], "candidates")
    if settings.method != "auto" or not isinstance(rows, SparseRows):
        return resolve_dense(settings, min(rows.shape), rows.n_items)
    even_steps = _cost_per_item(min(rows.shape), rows.n_items) / COST_PER_SPARSE_ITEM
    cg = replace(settings, method="cg")
    if even_steps == np.inf:
        return cg
    # A small decomposition is over before it could be noticed, and it is exact.
    if min(rows.shape) > 16 * PILOT_QUERIES:
        pilot = replace(cg, max_iter=min(CG_MAX_ITER, int(8 * even_steps) + 1))
        if _mean_steps(rows, pilot, n_threads) < even_steps:
            return cg
    return replace(settings, method="newton")


def _cost_per_item(order: int, n_items: int) -> float:
    """Of the decomposition, for each query and item of the data; infinite if it is too large."""
    if order > MAX_EIGH_ORDER or 3 * 8 * order**2 > max(DECOMPOSITION_BYTES, 4 * 8 * n_items):
        return np.inf
    fit = COST_PER_ORDER_CUBED * order**3
    return (fit / PLANNED_QUERIES + COST_PER_BASIS_ITEM * order**2) / n_items


def _mean_steps(rows: SparseRows, settings: SolverSettings, n_threads: int) -> float:
    """Of a few rows, with half of their features hidden, against the others."""
    (n, d), matrix, rng = rows.shape, to_scipy(rows), np.random.default_rng(0)
    order = rng.permutation(n)
    others = from_scipy(matrix[order[PILOT_QUERIES:]])
    solver, steps = settings.krylov_solver(others), 0
    for block in row_blocks(PILOT_QUERIES, (n + d) // 16):
        queries = SparseTable("candidates", matrix[order[block]], False)
        queries.missing = rng.random((queries.n_rows, d), np.float32) < 0.5
        vectors, reports = queries.unit_block(slice(None))
        raw = np.empty((len(vectors), others.shape[0]))
        others.score(vectors, MASKED_COSINES, raw, n_threads)
        solver.solve(raw, reports, n_threads)
        steps += reports["iterations"].sum()
    return steps / PILOT_QUERIES
