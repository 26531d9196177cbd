"""`Calibrator`: the projection for a precomputed kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._conversion import element, to_real_array
from ._diagnostics import Diagnosis, Troubles, describe, empty_diagnosis
from ._kernels.lapack import eigh_in_place
from ._kernels.reports import blank_reports
from ._solvers import arithmetic_noise, check_decomposable, check_solver
from ._table import Floats, Reports, Table, read_table, row_blocks
from ._threads import check_threads, default_threads

# The relative error that counts as rounding, by item size. It leaves room for kernels made from
# squared distances, which lose digits to cancellation.
ROUNDING = {4: 2e-6, 8: 1e-10}
# Scaled similarities up to this size cannot overflow in the solver.
LARGEST_SCALED = 1e250

REPAIR = "repair it with simcalib.nearest_correlation"


class Calibrator:
    """Makes estimated similarities to n items consistent with those items' own kernel matrix.

    The result v is the vector nearest to the estimate for which ``[[S, v], [v', s]]`` is positive
    semi-definite, where s is the query's similarity to itself. S may be singular.

    Parameters
    ----------
    S : array_like of shape (n, n)
        Any symmetric positive semi-definite matrix. Results are float32 if it is.
    solver, tol, max_iter, n_threads
        As for `Index`.

    Examples
    --------
    Nothing is close to both of two orthogonal items:

    >>> Calibrator([[1, 0], [0, 1]]).calibrate([0.9, 1.2])
    array([0.6, 0.8])
    """

    def __init__(
        self,
        S: ArrayLike,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        n_threads: int | None = None,
    ) -> None:
        settings = check_solver(solver, tol, max_iter)
        self._n_threads = check_threads(n_threads)
        table = read_table(S, "S", vector_ok=False)
        self._n, width = table.values.shape
        if self._n != width or width == 0:
            raise ValueError(f"S has shape {np.shape(S)}; pass a square matrix of at least one row")
        check_decomposable(self._n, "S", "calibrate against a subset of the items")
        self._dtype, self._columns = table.float_dtype, table.columns

        kernel, self._scale = _read_kernel(table)
        # S = B'B for the rows B_i = sqrt(l_i) u_i, so the valid v are B'z with |z| <= sqrt(s).
        eigenvalues, basis = _decompose(kernel, self._scale, self._dtype)
        basis *= np.sqrt(eigenvalues)[:, None]
        self._solver = settings.eigen_solver(eigenvalues, basis)

    @property
    def solver(self) -> str:
        """The solver in use, with ``"auto"`` resolved."""
        return self._solver.method

    def __repr__(self) -> str:
        return f"<simcalib.Calibrator of {self._n} items, solver={self.solver!r}>"

    def calibrate(self, V0: ArrayLike, self_similarity: ArrayLike = 1.0) -> Any:
        """Move each row to the nearest valid vector of similarities.

        Parameters
        ----------
        V0 : array_like of shape (m, n) or (n,)
            Estimated similarities of m queries to the items.
        self_similarity : float or array_like of shape (m,)
            The kernel of each query with itself, by position: 1 for a cosine or a Gaussian kernel.

        Returns
        -------
        ndarray of the shape of `V0`
            Labelled, as a DataFrame or Series, if `V0` is one.
        """
        table = self._read(V0)
        result = np.empty(table.values.shape, self._dtype)
        for rows, calibrated, _ in self._calibrated(table, self_similarity):
            result[rows] = calibrated
        return table.like_rows(result, table.columns and list(table.columns))

    def diagnose(self, V0: ArrayLike, self_similarity: ArrayLike = 1.0) -> Diagnosis:
        """Report what `calibrate` does to each row, in the records of `Index.diagnose`."""
        table = self._read(V0)
        info = empty_diagnosis(len(table.values))
        for rows, calibrated, reports in self._calibrated(table, self_similarity):
            moved = np.hypot.reduce(calibrated - table.block(rows), axis=1, initial=0)
            reports["multiplier"] *= self._scale
            describe(reports, moved, info[rows])
        return info[0] if table.is_vector else info

    def _read(self, V0: ArrayLike) -> Table:
        table = read_table(V0, "V0")
        table.match(self._n, self._columns, "S")
        return table

    def _calibrated(
        self, table: Table, self_similarity: ArrayLike
    ) -> Iterator[tuple[slice, Floats, Reports]]:
        m = len(table.values)
        # In these units, the kernel is S / scale and the radius is 1.
        units = np.sqrt(_read_self_similarity(self_similarity, m))[:, None] * np.sqrt(self._scale)
        n_threads, troubles = self._n_threads or default_threads(), Troubles()
        for rows in row_blocks(m, self._n):
            with np.errstate(over="ignore"):
                vectors = table.block(rows) / units[rows]
            if not np.abs(vectors).max() < LARGEST_SCALED:
                _reject_non_finite(table, "estimate it, or calibrate against the other items")
                raise ValueError(
                    f"V0 is over {LARGEST_SCALED:g} times what S and self_similarity allow; "
                    "pass all three in the same units"
                )
            reports = blank_reports(len(vectors))
            reports["n_observed"] = self._n
            self._solver.solve(vectors, reports, n_threads)
            troubles.note(rows.start, reports)
            yield rows, vectors * units[rows], reports
        troubles.warn(table.name)


def _reject_non_finite(table: Table, remedy_for_gap: str) -> None:
    table.reject_infinity()
    if gap := table.first(np.isnan):
        raise ValueError(f"{gap} is missing; {remedy_for_gap}")


def _read_kernel(table: Table) -> tuple[Floats, float]:
    """A float64 copy divided by its largest magnitude, and that magnitude."""
    _reject_non_finite(table, REPAIR)
    kernel = table.block(slice(None))
    scale = max(kernel.max(), -kernel.min()) or 1.0
    kernel /= scale
    for rows in row_blocks(*kernel.shape):
        differs = np.abs(kernel[rows] - kernel[:, rows].T) > ROUNDING[table.float_dtype.itemsize]
        if differs.any():
            i, j = np.argwhere(differs)[0] + (rows.start, 0)
            raise ValueError(
                f"S is not symmetric: S[{i}, {j}] is {table.values[i, j]} and S[{j}, {i}] is "
                f"{table.values[j, i]}; average it with its transpose, then {REPAIR}"
            )
    return kernel, float(scale)


def _decompose(kernel: Floats, scale: float, dtype: np.dtype[Any]) -> tuple[Floats, Floats]:
    """The eigenvalues that are not rounding errors, and their eigenvectors as rows."""
    n, diagonal, eps = len(kernel), np.abs(kernel.diagonal()), np.finfo(dtype).eps
    eigenvalues = eigh_in_place(kernel)
    # An entry is rounded relative to sqrt(S_ii S_jj), so each eigenvector has its own noise.
    sizes = np.einsum("ij,ij,j->i", kernel, kernel, diagonal)
    tolerance = (n * eps + np.sqrt(n) * ROUNDING[dtype.itemsize]) * sizes
    if np.any(eigenvalues < -tolerance - np.sqrt(n) * arithmetic_noise(eigenvalues)):
        least = eigenvalues[0] * scale
        raise ValueError(
            f"S is not positive semi-definite: its least eigenvalue is {least:.3g}; {REPAIR}"
        )
    kept = eigenvalues > np.maximum(arithmetic_noise(eigenvalues), 4 * eps * sizes)
    return eigenvalues[kept], kernel[kept]


def _read_self_similarity(self_similarity: ArrayLike, n_queries: int) -> Floats:
    values = to_real_array(self_similarity, "self_similarity").astype(np.float64)
    if values.shape not in ((), (n_queries,)):
        raise ValueError(
            f"self_similarity has shape {values.shape}; pass one number, "
            f"or one for each of the {n_queries} rows of V0"
        )
    is_bad = ~((values > 0) & (values < np.inf))
    if is_bad.any():
        position = tuple(np.argwhere(is_bad)[0])
        raise ValueError(
            f"{element('self_similarity', position)} is {values[position]}; "
            "pass the positive, finite kernel of the query with itself"
        )
    return np.broadcast_to(values, n_queries)
