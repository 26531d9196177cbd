"""`Calibrator`: the projection for precomputed similarities."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.conversion import element, to_real_array
from .._inputs.results import like_rows
from .._inputs.scalars import check_threads
from .._inputs.table import Table, read_matched, read_table
from .._kernels import Floats, Reports
from .._kernels.reports import STATUS_CODES, blank_reports
from .._runtime.blocks import block_size, slices
from .._runtime.diagnostics import Diagnosis, diagnosis, warn_of
from .._runtime.threads import default_threads
from .._solvers.auto import resolve_dense
from .._solvers.settings import check_solver
from .precomputed import EigenProjector, KrylovProjector, read_similarities

# Scaled similarities up to this size cannot overflow in the solver.
LARGEST_SCALED = 1e250


class Calibrator:
    """Makes estimated similarities to n items consistent with those items' own.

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
        settings.check_size(self._n, "S")
        self._settings = resolve_dense(settings, self._n, self._n**2)
        self._dtype = table.float_dtype
        self._columns = table.columns
        matrix, self._scale = read_similarities(table)
        kind = KrylovProjector if self._settings.is_krylov else EigenProjector
        self._projector = kind(matrix, self._scale, self._dtype, self._settings)

    @property
    def solver(self) -> str:
        """The solver in use, with ``"auto"`` resolved."""
        return self._settings.method

    def __repr__(self) -> str:
        return f"<simcalib.Calibrator of {self._n} items, solver={self.solver!r}>"

    def calibrate(self, V0: ArrayLike, self_similarity: ArrayLike = 1.0) -> Any:
        """Move each row to the nearest valid vector of similarities.

        Parameters
        ----------
        V0 : array_like of shape (m, n) or (n,)
            Estimated similarities of m queries to the items. NaN marks a lost one: the row is
            calibrated on the others, and the result fills it. With an eigendecomposition, each
            distinct pattern of losses costs another; ``solver="cg"`` has no such cost.
        self_similarity : float or array_like of shape (m,)
            Each query's similarity to itself, by position: 1 for a cosine or a Gaussian.

        Returns
        -------
        ndarray of the shape of `V0`
            Labelled, as a DataFrame or Series, if `V0` is one.

        Examples
        --------
        >>> Calibrator(np.eye(2)).calibrate([0.9, 1.2])
        array([0.6, 0.8])
        """
        table = self._read(V0)
        result = np.empty(table.values.shape, self._dtype)
        warn_of(self._calibrate(table, self_similarity, result.__setitem__), table.name)
        return like_rows(table, result, table.labels())

    def diagnose(self, V0: ArrayLike, self_similarity: ArrayLike = 1.0) -> Diagnosis:
        """Report what `calibrate` does to each row.

        Parameters
        ----------
        V0, self_similarity
            As for `calibrate`.

        Returns
        -------
        numpy.recarray of shape (m,), or one record
            With the fields of `Index.diagnose`.

        Examples
        --------
        >>> Calibrator(np.eye(2)).diagnose([[0.1, 0.2], [0.9, 1.2]]).moved.round(6)
        array([0. , 0.5])
        """
        table = self._read(V0)
        moved = np.empty(table.n_rows)

        def measure(rows: slice, calibrated: Floats) -> None:
            changes = np.nan_to_num(calibrated - table.block(rows))
            moved[rows] = np.hypot.reduce(changes, axis=1, initial=0)

        reports = self._calibrate(table, self_similarity, measure)
        warn_of(reports, table.name)
        reports["multiplier"] *= self._scale
        info = diagnosis(reports, moved)
        return info[0] if table.is_vector else info

    def _read(self, V0: ArrayLike) -> Table:
        return read_matched(V0, "V0", self._columns, self._n, "S", may_lack=True)

    def _calibrate(
        self, table: Table, self_similarity: ArrayLike, use_block: Callable[[slice, Floats], None]
    ) -> Reports:
        m = table.n_rows
        # In these units, the matrix is S / scale and the radius is 1.
        units = np.sqrt(_read_self_similarity(self_similarity, m))[:, None] * np.sqrt(self._scale)
        n_threads = self._n_threads or default_threads()
        reports = blank_reports(m)
        for rows in slices(m, block_size(self._n, self._projector.work_per_query, n_threads)):
            with np.errstate(over="ignore"):
                vectors = table.block(rows) / units[rows]
            if np.any(np.abs(vectors) > LARGEST_SCALED):
                table.reject_infinity()
                raise ValueError(
                    f"V0 is over {LARGEST_SCALED:g} times what S and self_similarity allow; "
                    "pass all three in the same units"
                )
            n_observed = np.count_nonzero(vectors == vectors, axis=1)
            used = n_observed > 0
            some, some_reports = vectors[used], reports[rows][used]
            self._projector.project(some, some_reports, n_threads)
            vectors[used], reports[rows][used] = some, some_reports
            vectors[~used] = 0
            reports["status"][rows][~used] = STATUS_CODES["empty"]
            reports["n_observed"][rows] = n_observed
            use_block(rows, vectors * units[rows])
        return reports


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
            "pass the positive, finite similarity of the query to itself"
        )
    return np.broadcast_to(values, n_queries)
