"""The whole similarity matrix of the candidates and the queries, for `Index.matrix`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._eigenbasis import decompose, decompose_rows, decompose_sparse_rows, dense_products
from ._kernels.lapack import MAX_EIGH_ORDER, gram, matmul, mirror_lower
from ._kernels.panels import MASKED_COSINES, PRODUCTS, Panels
from ._kernels.reports import blank_reports
from ._masked_cosine import masked_cosine
from ._repair.joint import JointProblem
from ._solvers import SolverSettings
from ._sparse import to_scipy
from ._table import Floats, LocalRows, row_blocks

# The similarities of the queries to the candidates, and to each other.
QueryBlocks = tuple[NDArray[Any], Floats]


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
    candidates: LocalRows, queries: Floats, data_eps: float, n_threads: int
) -> tuple[QueryBlocks, bool]:
    """The paper's Eq. 4 for unit queries, and whether it converged."""
    (n, d), m = candidates.shape, len(queries)
    if max(min(n, d), m) > MAX_EIGH_ORDER:
        raise ValueError(
            f"joint=True needs an eigendecomposition of order {max(min(n, d), m):,}, and LAPACK's "
            f"32-bit workspace ends at {MAX_EIGH_ORDER:,}; pass joint=False"
        )
    eigenvalues, factor = _factor(candidates, data_eps**2 * n)
    rank = len(eigenvalues)
    raw = np.empty((m, n), candidates.dtype)
    candidates.score(queries, MASKED_COSINES, raw, n_threads)

    raw = raw.astype(np.float64, copy=False)
    raw_block = masked_cosine(queries, n_threads=n_threads)
    np.fill_diagonal(raw_block, 1)
    pull = matmul(raw, np.ascontiguousarray(factor))

    # Start from each query's own projection.
    start, reports = pull.copy(), blank_reports(m)
    if rank:
        solver = SolverSettings("newton", None, None).eigen_solver(eigenvalues, np.eye(rank))
        solver.solve(start, reports, n_threads)
    t = pull / eigenvalues
    raw -= matmul(t, np.ascontiguousarray(factor), transpose_b=True)
    problem = JointProblem(eigenvalues, t, raw_block, float(np.sum(raw * raw)))
    g, converged = problem.solve(float(np.median(reports["multiplier"])), start)
    return (g[:, :rank] @ factor.T, g @ g.T), converged


def _factor(candidates: LocalRows, data_noise: float) -> tuple[Floats, Floats]:
    """l and F."""
    n, d = candidates.shape
    if isinstance(candidates, Panels):
        eigenvalues, basis = decompose_rows(candidates, data_noise)
        return eigenvalues, matmul(candidates.take(np.arange(n)), basis, transpose_b=True)
    matrix = to_scipy(candidates)
    if n < d:
        eigenvalues, basis = decompose_sparse_rows(matrix, data_noise)
        return eigenvalues, basis.T * np.sqrt(eigenvalues)
    eigenvalues, basis = decompose(dense_products(matrix.T), data_noise)
    return eigenvalues, matrix @ basis.T
