"""The whole similarity matrix of the candidates and the queries, for `Index.matrix`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._eigenbasis import check_order
from ._fitted import Fitted
from ._kernels.lapack import gram, matmul, mirror_lower
from ._kernels.panels import MASKED_COSINES, PRODUCTS, Panels
from ._kernels.reports import blank_reports
from ._masked_cosine import masked_cosine
from ._projection import decompose_for_projection, decomposes_kernel
from ._repair.joint import JointProblem
from ._solvers import SolverSettings
from ._sparse import to_scipy
from ._table import Floats, LocalRows, row_blocks

# The similarities of the queries to the candidates, and to each other.
QueryBlocks = tuple[NDArray[Any], Floats]

EXACT = SolverSettings("newton", None, None)


def assemble(candidates: LocalRows, blocks: QueryBlocks, n_threads: int) -> NDArray[Any]:
    (n, d), m = candidates.shape, len(blocks[1])
    result = np.empty((n + m, n + m), candidates.dtype)
    sparse = None if isinstance(candidates, Panels) else to_scipy(candidates)
    for rows in row_blocks(n, n + d):
        if isinstance(candidates, Panels):
            own = np.empty((rows.stop - rows.start, n), candidates.dtype)
            vectors = candidates.take(np.arange(rows.start, rows.stop))
            candidates.score(vectors, PRODUCTS, own, n_threads, rows.stop)
            result[rows, : rows.stop] = own[:, : rows.stop]
        elif sparse is not None:
            result[rows, : rows.stop] = (sparse[rows] @ sparse[: rows.stop].T).toarray()
    result[n:, :n], result[n:, n:] = blocks
    mirror_lower(result)
    np.fill_diagonal(result, np.r_[result.diagonal()[:n] != 0, np.ones(m)])
    return result


def embedded_blocks(candidates: LocalRows, embedded: Floats, n_threads: int) -> QueryBlocks:
    """P X' and X X'. As each |x| <= 1, raising the diagonal to 1 keeps the matrix PSD."""
    similarities = np.empty((len(embedded), candidates.shape[0]), candidates.dtype)
    candidates.score(embedded, PRODUCTS, similarities, n_threads)
    return similarities, gram(np.ascontiguousarray(embedded.T))


def joint_blocks(
    fitted: Fitted, candidates: LocalRows, queries: Floats, n_threads: int
) -> tuple[QueryBlocks, bool]:
    """The paper's Eq. 4 for unit queries, and whether it converged."""
    (n, d), m = candidates.shape, len(queries)
    check_order(max(min(n, d), m), "joint=True", "pass joint=False")
    solver = fitted.eigen_solver
    if solver is None or fitted.sample is not None:
        solver = decompose_for_projection(candidates, None, EXACT, fitted.data_eps)
    eigenvalues, factor = solver.eigenvalues, _factor(candidates, solver.basis)
    rank = len(eigenvalues)
    raw = np.empty((m, n), candidates.dtype)
    candidates.score(queries, MASKED_COSINES, raw, n_threads)

    raw = raw.astype(np.float64, copy=False)
    raw_block = masked_cosine(queries, n_threads=n_threads)
    np.fill_diagonal(raw_block, 1)
    pull = matmul(raw, factor)

    # Start from each query's own projection.
    start, reports = pull.copy(), blank_reports(m)
    EXACT.eigen_solver(eigenvalues, np.eye(rank)).solve(start, reports, n_threads)
    t = pull / eigenvalues
    raw -= matmul(t, factor, transpose_b=True)
    problem = JointProblem(eigenvalues, t, raw_block, float(np.sum(raw * raw)))
    g, converged = problem.solve(float(np.median(reports["multiplier"])), start)
    return (g[:, :rank] @ factor.T, g @ g.T), converged


def _factor(candidates: LocalRows, basis: Panels) -> Floats:
    """The F with S = F F' whose columns are orthogonal."""
    rows = basis.take(np.arange(basis.shape[0]))
    if isinstance(candidates, Panels):
        return matmul(candidates.take(np.arange(candidates.shape[0])), rows, transpose_b=True)
    factor = rows.T if decomposes_kernel(candidates) else to_scipy(candidates) @ rows.T
    return np.ascontiguousarray(factor)
