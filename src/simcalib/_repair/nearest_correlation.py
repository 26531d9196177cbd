"""`nearest_correlation`: the paper's Eq. 3."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.conversion import is_pandas
from .._inputs.scalars import check_count, check_real
from .._inputs.symmetric import ROUNDING, find_asymmetry
from .._inputs.table import Table, read_table
from .._kernels import Floats, Ids, Mask
from .._kernels.lapack import eigvalsh
from .._runtime.diagnostics import ConvergenceWarning
from .._runtime.interrupts import interruptibly
from .._runtime.progress import progress_bar
from .._solvers.eigenbasis import check_order
from .dual import is_psd, nearest_with_fixed, nearest_with_unit_diagonal
from .fixed import FixedEntries
from .newton import Budget
from .unknown import nearest_where_known

# Beside an entry this large, a unit diagonal is lost in rounding.
LARGEST_ENTRY = 1e8
# Up to this order, even the longest CG run of one step ends within about half a second.
QUICK_ORDER = 300


class RepairInfo(NamedTuple):
    distance: float
    iterations: int
    converged: bool


def nearest_correlation(
    A: ArrayLike,
    fixed: ArrayLike | None = None,
    min_eigenvalue: float = 0.0,
    return_info: bool = False,
    *,
    tol: float = 1e-9,
    max_iter: int = 500,
    progress: bool | None = None,
) -> Any:
    """The nearest positive semi-definite matrix with a unit diagonal, in the Frobenius norm.

    Parameters
    ----------
    A : array_like of shape (n, n)
        Symmetric to rounding. NaN marks an unknown entry, which counts for nothing in the
        distance and gets a value that keeps the matrix valid. An all-NaN row gets zeros.
    fixed : boolean array_like of shape (n, n), optional
        The entries to keep exactly. Marking (i, j) also marks (j, i).
    min_eigenvalue : float
        A lower bound on the result's eigenvalues, from 0 to below 1. About 1e-8 is enough for a
        Cholesky factorisation to succeed.
    return_info : bool
        Whether to return `info` too.
    tol : float
        Stop when the constraints are violated by at most this, in the Frobenius norm. What is
        left is then removed.
    max_iter : int
        The limit of Newton steps. At the limit the result is valid, and there is a warning.
    progress : bool, optional
        Whether to show a progress bar. By default a long run does, if tqdm is installed.

    Returns
    -------
    X : float64 ndarray of shape (n, n), or a DataFrame if `A` is one
        Exactly symmetric, with an exactly unit diagonal. Equal to `A` if that is valid.
    info : named tuple
        ``distance`` from the known entries of `A`, ``iterations`` and ``converged``.

    Examples
    --------
    >>> nearest_correlation([[1, 1, 0], [1, 1, 1], [0, 1, 1]]).round(4)
    array([[1.    , 0.7607, 0.1573],
           [0.7607, 1.    , 0.7607],
           [0.1573, 0.7607, 1.    ]])
    """
    floor = check_real(min_eigenvalue, "min_eigenvalue", 0, 1, closed=True)
    if floor == 1:
        raise ValueError("min_eigenvalue is 1, which only the identity has; pass less")
    tol = check_real(tol, "tol", 0, 1)
    max_iter = check_count(max_iter, "max_iter")
    table = read_table(A, "A", vector_ok=False)
    target = _read_symmetric(table)
    kept = None if fixed is None else _read_fixed(fixed, A, table, target)
    np.fill_diagonal(target, 1)

    with progress_bar(progress, "nearest_correlation", None) as count_step:
        budget = Budget(max_iter, count_step)
        is_long = len(target) > QUICK_ORDER
        result, converged = interruptibly(is_long, _repair, target, kept, floor, tol, budget)
    if not converged:
        warnings.warn(
            f"nearest_correlation stopped after {budget.used} steps; the result is valid, but "
            "may not be the nearest: raise max_iter or tol",
            ConvergenceWarning,
            stacklevel=2,
        )
    labelled = table.like_rows(result, getattr(A, "columns", None))
    if not return_info:
        return labelled
    distance = np.sqrt(np.nansum((result - table.block(slice(None))) ** 2))
    return labelled, RepairInfo(float(distance), budget.used, converged)


def _repair(
    target: Floats, kept: Mask | None, floor: float, tol: float, budget: Budget
) -> tuple[Floats, bool]:
    """X = floor I + (1 - floor) X~, where X~ is nearest to A with its off-diagonal stretched."""
    # A row with nothing known is best left uncorrelated, and out of the problem.
    rows = np.flatnonzero(np.isfinite(target).sum(axis=1) > 1)
    if len(rows) == 0:
        return np.eye(len(target)), True
    block: Any = np.s_[:, :] if len(rows) == len(target) else np.ix_(rows, rows)
    stretched = target[block] / (1 - floor) if floor else target[block]
    np.fill_diagonal(stretched, 1)
    found, converged = _solve(stretched, None if kept is None else kept[block], rows, tol, budget)

    result = np.zeros_like(target)
    # Where nothing moved, stretching and back must not round. Fixed entries are among those.
    result[block] = np.where(found == stretched, target[block], np.clip(found, -1, 1) * (1 - floor))
    np.fill_diagonal(result, 1)
    return result, converged


def _solve(
    target: Floats, kept: Mask | None, rows: Ids, tol: float, budget: Budget
) -> tuple[Floats, bool]:
    known = np.isfinite(target)
    if kept is None and known.all():
        return nearest_with_unit_diagonal(target, tol, budget)
    if known.all() and is_psd(eigvalsh(target)):
        return target, True
    diagonal = np.eye(len(target), dtype=bool)
    fixed = FixedEntries(target, diagonal if kept is None else kept | diagonal, rows)
    start = np.where(known, target, fixed.anchor)
    if fixed.mask[known].all():
        return fixed.anchor, True
    if not known.all() and is_psd(eigvalsh(start)):
        return start, True
    if known.all():
        found, converged = nearest_with_fixed(target, fixed.mask, fixed.face, tol, budget)
    else:
        found, converged = nearest_where_known(start, fixed, known, tol, budget)
    return (fixed.anchor, False) if found is None else (fixed.impose(found), converged)


def _read_symmetric(table: Table) -> Floats:
    n, width = table.values.shape
    if n != width:
        raise ValueError(f"A has shape ({n}, {width}); pass a square matrix")
    remedy = "repair it in blocks, or use simcalib.Index.embed on the rows that it came from"
    check_order(n, f"A, with {n:,} rows,", remedy)
    table.reject_infinity()
    if huge := table.first(lambda block: np.abs(block) > LARGEST_ENTRY):
        raise ValueError(f"{huge} is far from any correlation; scale A to a unit diagonal")
    matrix = table.block(slice(None))
    size = np.nanmax(np.abs(matrix), initial=1)
    if asymmetry := find_asymmetry(table, matrix, size):
        raise ValueError(f"{asymmetry}; average it with its transpose")
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    return np.ascontiguousarray((matrix + matrix.T) / 2)


def _read_fixed(fixed: Any, A: Any, table: Table, target: Floats) -> Mask | None:
    """The fixed entries off the diagonal, if there are any."""
    if is_pandas(fixed) and is_pandas(A) and not all(map(np.array_equal, fixed.axes, A.axes)):
        fixed = fixed.reindex_like(A)
    marks = read_table(fixed, "fixed", vector_ok=False)
    if marks.values.shape != target.shape:
        raise ValueError(f"fixed has shape {marks.values.shape}; pass A's, {target.shape}")
    if odd := marks.first(lambda block: (block != 0) & (block != 1)):
        raise ValueError(
            f"{odd} is not a boolean; pass a mask of the entries to keep, labelled as A"
        )
    mask = marks.block(slice(None)) != 0
    mask |= mask.T
    is_bad = mask & np.isnan(target)
    off_one = np.abs(target.diagonal() - 1) > ROUNDING[table.float_dtype.itemsize]
    np.fill_diagonal(is_bad, mask.diagonal() & off_one)
    if is_bad.any():
        i, j = np.argwhere(is_bad)[0]
        raise ValueError(
            f"A[{i}, {j}] is fixed at {target[i, j]}, which no valid matrix has; do not fix it"
        )
    np.fill_diagonal(mask, False)
    return mask if mask.any() else None
