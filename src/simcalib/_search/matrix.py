"""The whole similarity matrix of the candidates and the queries, for `Index.matrix`."""

from typing import Any

import numpy as np

from .._estimators.batches import answer
from .._inputs.table import Table
from .._kernels import Array, Floats, Reports
from .._kernels.lapack import gram, matmul, mirror_lower
from .._kernels.reports import STATUS_CODES, blank_reports
from .._kernels.scanning.panels import Panels
from .._kernels.scanning.store import MASKED_COSINES, PRODUCTS
from .._pairwise.masked_cosine import masked_cosine
from .._repair.joint import JointProblem
from .._runtime.blocks import row_blocks
from .._solvers.eigenbasis import check_order
from .._solvers.of_stores import eigenbasis_of
from .._solvers.settings import SolverSettings
from .._stores.base import Store
from .labels import RowLabels
from .snapshot import Snapshot

EXACT = SolverSettings("newton")


def whole_matrix(
    snapshot: Snapshot, table: Table, joint: bool, n_threads: int
) -> tuple[Array, Reports]:
    """Of a compacted snapshot."""
    store = snapshot.store.in_memory("matrix")
    if snapshot.store.n_live == 0:
        raise ValueError("matrix needs a candidate, and all were removed; add some first")
    if not snapshot.metric.normalizes:
        raise ValueError(
            f"matrix has a unit diagonal, which metric {snapshot.metric.name!r} has not; "
            'use `similarity` or `distance`, or build the index with metric="cosine"'
        )
    if joint and snapshot.metric.masked_source != MASKED_COSINES:
        raise ValueError('joint=True needs metric="cosine"; pass joint=False')
    n = store.shape[0]
    m = table.n_rows
    if joint and m:
        check_order(max(min(store.shape), m), "joint=True", "pass joint=False")
    result = np.empty((n + m, n + m), store.dtype)
    estimate = _estimate_jointly if joint and m else _estimate_each_alone
    result[n:, :n], result[n:, n:], reports = estimate(snapshot, table, n_threads)
    for rows, products in store.own_products(n_threads):
        result[rows, : rows.stop] = products
    mirror_lower(result)
    np.fill_diagonal(result, np.r_[result.diagonal()[:n] != 0, np.ones(m)])
    if snapshot.has_axes:
        # Rows that have one key are one row.
        own = store.notes_of(np.arange(n), "keys").get("keys", np.zeros(n, np.uint64))
        keys = np.r_[own, reports["key"]]
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
        copies = np.flatnonzero((keys > 0) & (firsts[numbers] < np.arange(n + m)))
        result[copies] = result[firsts[numbers[copies]]]
        result[:, copies] = result[:, firsts[numbers[copies]]]
    return result, reports


def matrix_labels(snapshot: Snapshot, table: Table) -> Any:
    """Of a compacted snapshot's rows and then the queries; None if neither has any."""
    if not snapshot.labels and table.row_labels is None:
        return None
    n, first = snapshot.store.n_live, snapshot.id_map.next_number
    numbers = np.arange(n + table.n_rows)
    numbers[n:] += 0 if first is None else first - n
    labels = RowLabels(snapshot.row_labels()).followed_by(n, table.row_labels)
    return labels.of(np.arange(len(numbers)), numbers)


def _estimate_each_alone(
    snapshot: Snapshot, table: Table, n_threads: int
) -> tuple[Array, Floats, Reports]:
    """X P' and X X'. As each |x| <= 1, raising the diagonal to 1 keeps the matrix PSD."""
    scores = np.empty((table.n_rows, snapshot.store.shape[0]), snapshot.store.dtype)
    x = np.empty(table.values.shape, order="F")
    reports = answer(snapshot.pipeline, table, n_threads, scores, use_vectors=x.__setitem__)
    return scores, gram(x.T), reports


def _estimate_jointly(
    snapshot: Snapshot, table: Table, n_threads: int
) -> tuple[Array, Floats, Reports]:
    """The same two blocks by the paper's Eq. 4."""
    store = snapshot.store
    queries, reports = snapshot.metric.encode(table, slice(None))
    solver = snapshot.estimator.decomposition or EXACT.eigen_solver(*eigenbasis_of(store))
    factor = _factor(store, solver.basis, n_threads)
    rank = len(solver.eigenvalues)
    raw = np.empty((len(queries), store.shape[0]), store.dtype)
    store.kernel.score(queries, MASKED_COSINES, raw, n_threads)
    raw = raw.astype(np.float64, copy=False)
    raw_block = masked_cosine(queries, n_threads=n_threads)
    np.fill_diagonal(raw_block, 1)

    start = matmul(raw, factor)
    t = start / solver.eigenvalues
    raw -= matmul(t, factor, transpose_b=True)
    problem = JointProblem(solver.eigenvalues, t, raw_block, float(np.sum(raw * raw)))
    # Start from each query's own projection.
    alone = blank_reports(len(queries))
    EXACT.eigen_solver(solver.eigenvalues, np.eye(rank)).solve(start, alone, n_threads)
    g, converged = problem.solve(float(np.median(alone["multiplier"])), start)
    if not converged:
        reports["status"][reports["status"] != STATUS_CODES["empty"]] = STATUS_CODES["max_iter"]
    return g[:, :rank] @ factor.T, gram(g.T), reports


def _factor(store: Store, basis: Panels, n_threads: int) -> Floats:
    """The F with P P' = F F' whose columns are orthogonal."""
    n, d = store.shape
    vectors = basis.take(np.arange(basis.shape[0]))
    if basis.shape[1] != d:
        return np.ascontiguousarray(vectors.T)
    if store.kernel.scan_dtype == np.float64:
        products = np.empty((len(vectors), n))
        store.kernel.score(vectors, PRODUCTS, products, n_threads)
        return np.ascontiguousarray(products.T)
    # A float32 scan would round the columns out of orthogonality.
    blocks = (store.take(np.arange(rows.start, rows.stop)) for rows in row_blocks(n, d))
    return np.vstack([matmul(block, vectors, transpose_b=True) for block in blocks])
