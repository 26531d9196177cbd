"""`Index`: validates, lets an estimator turn queries into vectors, and scores those."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._auto import resolve
from ._blocks import FULL_BLOCK, FULL_KRYLOV_BLOCK, block_size, update_raw
from ._diagnostics import Diagnosis, Troubles, describe, empty_diagnosis, warn_of
from ._kernels.panels import MASKED_COSINES, PRODUCTS, Panels
from ._kernels.reports import STATUS_CODES, count_status
from ._learned import Learned
from ._matrix import assemble, embedded_blocks, joint_blocks
from ._missing import read_missing
from ._moments import moment_of
from ._parameters import check_choice, check_count, check_float_dtype, check_random_state
from ._projection import fit_projection
from ._solvers import check_solver
from ._sparse import from_scipy, to_scipy
from ._table import Floats, Reports, Rows, SparseTable, Table, read_table, row_blocks
from ._threads import check_threads, default_threads
from ._tuning import TAKEN_BY, check_weights, choose_weights

ESTIMATORS = ("masked", "projection", "gaussian", "local")


class Estimator(Protocol):
    work_per_query: float  # about how many multiply-adds
    items_per_query: int  # of scratch that grows with n

    def embed(self, queries: Floats, reports: Reports, n_threads: int) -> None:
        """Overwrite each gappy unit query with its vector x, |x| <= 1, and fill in its report."""


class Index:
    """Cosine search of complete candidates, for queries that may have missing features.

    Parameters
    ----------
    candidates : array_like or sparse matrix of shape (n, d)
        One candidate a row, without gaps. The index keeps its own copy.
    estimator : {"projection", "gaussian", "local", "masked"}
        ``"masked"`` is the cosine over the query's observed features; the others are valid.
        ``"projection"`` is the nearest valid result, never farther from the truth.
        ``"gaussian"`` infers the gaps from how the candidates' features vary together.
        ``"local"`` also draws on the query's neighbours, and usually has the best recall.
    solver : {"auto", "newton", "quasi-newton", "bisection", "cg", "taylor"}
        How ``"projection"`` is solved. The first three share an eigendecomposition and are
        exact. ``"cg"`` needs none, and ``"auto"`` chooses between it and ``"newton"``.
        ``"taylor"`` is the paper's first-order step; ``"cg"`` finishes what it leaves invalid.
    tol : float, optional
        For ``"cg"``, a bound on the similarities' relative error, by default 5e-4. With an
        eigendecomposition, how near to 1 the embedding's length must come, by default 1e-12.
    max_iter : int, optional
        The limit of steps for one query: by default 5000 for ``"cg"``, and otherwise 200.
    dtype : {float32, float64}, optional
        The type of the stored candidates and of the results. By default float32 for float32
        candidates, and float64 for all others.
    n_threads : int, optional
        The most threads that a call uses. By default, what the CPU affinity, the container's
        quota and ``OMP_NUM_THREADS`` allow. Fitting uses the threads of SciPy's BLAS.
    sample : int, optional
        ``"projection"`` calibrates against this many random candidates, and ``"local"`` finds
        its neighbours among them, so that `embed` does not depend on n. All candidates are
        still searched, and results stay valid.
    random_state : int, numpy.random.Generator or None
        Seeds the choice of the sample, and of the candidates held out to choose the weights.
    ridge, neighbor_weight, shrinkage : float, optional
        Weights of ``"gaussian"`` and ``"local"``, which fitting chooses unless they are given:
        what is added to the diagonal of the candidates' second moment, as a share of its mean;
        the weight of the neighbours' second moment beside it (``"local"`` only); and how much
        the uncertainty of the gaps shortens the embedding, where 1 is what the model implies.

    Examples
    --------
    >>> index = Index([[1, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1]])
    >>> scores, ids = index.search([2, float("nan"), 0], k=2)
    >>> ids
    array([0, 1])
    """

    def __init__(
        self,
        candidates: ArrayLike,
        estimator: str = "projection",
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        dtype: DTypeLike | None = None,
        n_threads: int | None = None,
        sample: int | None = None,
        random_state: int | np.random.Generator | None = 0,
        *,
        ridge: float | None = None,
        neighbor_weight: float | None = None,
        shrinkage: float | None = None,
    ) -> None:
        self._estimator_name = check_choice(estimator, "estimator", ESTIMATORS)
        self._settings = check_solver(solver, tol, max_iter)
        self._n_threads = check_threads(n_threads)
        fixed = check_weights(
            estimator, ridge=ridge, neighbor_weight=neighbor_weight, shrinkage=shrinkage
        )
        rng = check_random_state(random_state)
        table = read_table(candidates, "candidates", vector_ok=False)
        dtype = table.float_dtype if dtype is None else check_float_dtype(dtype)
        n, d = table.values.shape
        if n == 0 or d == 0:
            raise ValueError("candidates is empty; pass at least one row and one column")
        n_sampled = n if sample is None else min(n, check_count(sample, "sample"))
        if estimator == "projection":
            self._settings.check_order(min(n_sampled, d), "candidates")
        elif isinstance(table, SparseTable) and estimator != "masked":
            raise ValueError(
                f"estimator {estimator!r} needs dense candidates; for sparse ones, "
                'choose estimator="projection" or "masked"'
            )

        self._candidates, has_gaps = table.unit_rows(dtype)
        if has_gaps:
            raise ValueError(
                f"{table.first(np.isnan)} is missing, and an index needs complete candidates; "
                "fill them with simcalib.complete, or use simcalib.cosine_similarity"
            )
        self._row_labels, self._columns = table.row_labels, table.columns
        self._data_eps = float(max(np.finfo(dtype).eps, np.finfo(table.float_dtype).eps))
        self._estimator: Estimator | None = None
        if estimator == "projection":
            rows = _sample_of(self._candidates, n_sampled, rng)
            self._settings = resolve(self._settings, rows, self._threads())
            self._estimator = fit_projection(rows, self._settings, self._data_eps)
        elif estimator != "masked":
            rows = _sample_of(self._candidates, n_sampled if estimator == "local" else n, rng)
            assert isinstance(rows, Panels)
            assert isinstance(self._candidates, Panels)
            moment = moment_of(self._candidates, rng)
            weights = choose_weights(moment, rows, fixed, rng, self._threads())
            self._estimator = Learned(moment.parts(weights.ridge), weights, rows)
        self._work_per_query, self._estimator_items = float(self._candidates.n_items), 0
        if self._estimator is not None:
            self._work_per_query += self._estimator.work_per_query
            self._estimator_items = self._estimator.items_per_query
        self._source = MASKED_COSINES if self._estimator is None else PRODUCTS

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of candidates and of features."""
        return self._candidates.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the stored candidates and of the results."""
        return self._candidates.dtype

    @property
    def estimator(self) -> str:
        """The name of the estimator."""
        return self._estimator_name

    @property
    def solver(self) -> str | None:
        """The solver in use, with ``"auto"`` resolved; None if the estimator has none."""
        return self._settings.method if self.estimator == "projection" else None

    @property
    def weights(self) -> dict[str, float]:
        """The weights of a learned estimator, as keywords that would fit it again untuned."""
        if not isinstance(self._estimator, Learned):
            return {}
        return {name: getattr(self._estimator.weights, name) for name in TAKEN_BY[self.estimator]}

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        n, d = self.shape
        return f"<simcalib.Index of {n} x {d} {self.dtype}, estimator={self.estimator!r}>"

    def search(
        self, queries: ArrayLike, k: int = 10, *, missing: Any = None
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Find each query's k most similar candidates.

        Parameters
        ----------
        queries : array_like or sparse matrix of shape (m, d) or (d,)
            NaN marks a missing feature. One 1-D query gives 1-D results.
        k : int
            At most the number of candidates.
        missing : array_like or sparse matrix, optional
            More features to treat as missing, which spares a sparse query a stored NaN for each:
            column numbers for all the queries, or a boolean mask of shape (d,) or (m, d).

        Returns
        -------
        scores : ndarray of shape (m, k)
            Best first, with ties broken by the lower id.
        ids : int64 ndarray of shape (m, k)
            Row numbers of the candidates; -1 for an empty query.
        """
        table, k, n_threads = self._read(queries, missing), check_count(k, "k"), self._threads()
        n, m = self._candidates.shape[0], table.n_rows
        if k > n:
            raise ValueError(f"k is {k}, but there are only {n} candidates; pass k <= {n}")
        if m != 1:
            scores, ids = np.empty((m, k), self.dtype), np.empty((m, k), np.int64)
        for rows, vectors, reports in self._embedded(table, k, n_threads):
            best = self._candidates.top_k(vectors, self._source, k, n_threads)
            if count_status(reports, "empty"):
                best[1][reports["status"] == STATUS_CODES["empty"]] = -1
            if m == 1:
                scores, ids = best
            else:
                scores[rows], ids[rows] = best
        return (scores[0], ids[0]) if table.is_vector else (scores, ids)

    def similarity(
        self, queries: ArrayLike, out: NDArray[Any] | None = None, *, missing: Any = None
    ) -> Any:
        """Estimate the cosine of each query with every candidate.

        Parameters
        ----------
        queries : array_like or sparse matrix of shape (m, d) or (d,)
            NaN marks a missing feature.
        out : ndarray, optional
            A C-contiguous array of the result's shape and the index's dtype, to fill and return.
        missing : array_like or sparse matrix, optional
            As for `search`.

        Returns
        -------
        ndarray of shape (m, n) or (n,)
            Labelled, as a DataFrame or Series, if `queries` is one and there is no `out`.
        """
        table, n_threads = self._read(queries, missing), self._threads()
        shape = table.n_rows, len(self)
        result = np.empty(shape, self.dtype) if out is None else self._check_out(out, table)
        for rows, vectors, _ in self._embedded(table, 0, n_threads):
            self._candidates.score(vectors, self._source, result[rows], n_threads)
        return table.like_rows(result, self._row_labels) if out is None else out

    def embed(self, queries: ArrayLike, *, missing: Any = None) -> NDArray[Any]:
        """Turn queries into ordinary vectors, for any inner-product index.

        Parameters
        ----------
        queries : array_like or sparse matrix of shape (m, d) or (d,)
            NaN marks a missing feature.
        missing : array_like or sparse matrix, optional
            As for `search`.

        Returns
        -------
        ndarray of shape (m, d) or (d,)
            Vectors of length at most 1, whose products with the unit-length candidates are
            the similarities.
        """
        self._require_embedding()
        table = self._read(queries, missing)
        result = np.empty(table.values.shape, self.dtype)
        for rows, vectors, _ in self._embedded(table, 0, self._threads()):
            result[rows] = vectors
        return result[0] if table.is_vector else result

    def matrix(self, queries: ArrayLike, joint: bool = False, *, missing: Any = None) -> Any:
        """One valid similarity matrix, of the candidates and then the queries.

        Parameters
        ----------
        queries : array_like or sparse matrix of shape (m, d) or (d,)
            NaN marks a missing feature.
        joint : bool
            If false, each query is estimated alone, as by `similarity`, and two queries get the
            product of their embeddings. If true, the result is the valid matrix nearest to the
            masked cosines that keeps the candidates' own, whatever the estimator. That is never
            farther from the truth, but takes up to hundreds of steps of O(m^2 (rank + m)).
        missing : array_like or sparse matrix, optional
            As for `search`.

        Returns
        -------
        ndarray of shape (n + m, n + m)
            Exactly symmetric. The diagonal is 1, except for an all-zero candidate's. A DataFrame
            if the candidates or the queries are labelled.
        """
        self._require_embedding()
        table, n_threads = self._read(queries, missing), self._threads()
        if joint and table.n_rows:
            vectors, reports = table.unit_block(slice(None))
            blocks, converged = joint_blocks(self._candidates, vectors, self._data_eps, n_threads)
            if not converged:
                reports["status"][reports["status"] != STATUS_CODES["empty"]] = STATUS_CODES[
                    "max_iter"
                ]
            warn_of(reports, table.name)
        else:
            vectors = np.empty(table.values.shape)
            for rows, embedded, _ in self._embedded(table, 0, n_threads):
                vectors[rows] = embedded
            blocks = embedded_blocks(self._candidates, vectors, n_threads)
        result = assemble(self._candidates, blocks, n_threads)
        if self._row_labels is None and table.row_labels is None:
            return result
        import pandas

        first = pandas.RangeIndex(len(self)) if self._row_labels is None else self._row_labels
        rest = range(len(self), len(result)) if table.row_labels is None else table.row_labels
        labels = first.append(rest if isinstance(rest, pandas.Index) else pandas.Index(rest))
        return pandas.DataFrame(result, labels, labels, copy=False)

    def diagnose(self, queries: ArrayLike, *, missing: Any = None) -> Diagnosis:
        """Report what calibration does to each query.

        Parameters
        ----------
        queries : array_like or sparse matrix of shape (m, d) or (d,)
            NaN marks a missing feature.
        missing : array_like or sparse matrix, optional
            As for `search`.

        Returns
        -------
        numpy.recarray of shape (m,), or one record
            Read a field as ``info.status`` or ``info["status"]``.

            status
                ``"complete"``: no gaps, so the plain cosine. ``"empty"``: nothing observed, or
                only zeros. ``"raw"``: left as the masked cosine. ``"interior"`` or
                ``"boundary"``: the embedding is inside or on the unit sphere. ``"max_iter"``:
                valid, but not converged. ``"estimated"``: from a learned estimator.
                ``"taylor"``: Algorithm 2 gave a valid result. ``"handed_over"``: it did not,
                and ``"cg"`` finished the query.
            multiplier
                The Lagrange multiplier of the length constraint.
            iterations
                The solver's steps.
            moved
                The Euclidean distance from the masked cosines to the result.
            n_observed
                The number of features that are not missing.
        """
        table, n_threads = self._read(queries, missing), self._threads()
        info = empty_diagnosis(table.n_rows)
        for rows, vectors, reports in self._embedded(table, len(self), n_threads):
            before, after = np.empty((2, len(vectors), len(self)), self.dtype)
            self._candidates.score(table.unit_block(rows)[0], MASKED_COSINES, before, n_threads)
            self._candidates.score(vectors, self._source, after, n_threads)
            moved = np.linalg.norm(after - before, axis=1)
            moved[reports["status"] == STATUS_CODES["complete"]] = 0
            describe(reports, moved, info[rows])
        return info[0] if table.is_vector else info

    def _require_embedding(self) -> None:
        if self._estimator is None:
            raise ValueError(
                'estimator "masked" has no embedding or valid matrix, as no vector gives its '
                'cosines; build the index with estimator="projection"'
            )

    def _threads(self) -> int:
        return self._n_threads or default_threads()

    def _read(self, queries: ArrayLike, missing: Any) -> Table:
        table = read_table(queries, "queries")
        table.match(self._candidates.shape[1], self._columns, "the index")
        if missing is not None:
            table.missing = read_missing(missing, table.values.shape)
        return table

    def _check_out(self, out: Any, table: Table) -> NDArray[Any]:
        shape = table.n_rows, len(self)
        wanted = shape[1:] if table.is_vector else shape
        remedy = f"pass a writable C-contiguous {self.dtype} array of shape {wanted}"
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out is a {type(out).__name__}; {remedy}")
        if out.shape != wanted or out.dtype != self.dtype:
            raise ValueError(f"out is {out.dtype} of shape {out.shape}; {remedy}")
        if not out.flags.carray:
            raise ValueError(f"out is read-only, strided or misaligned; {remedy}")
        if not isinstance(table, SparseTable) and np.may_share_memory(out, table.values):
            raise ValueError("out overlaps queries; pass a separate array")
        table.reject_infinity()  # before any of `out` is overwritten
        return np.asarray(out).reshape(shape)

    def _embedded(
        self, table: Table, items_per_query: int, n_threads: int
    ) -> Iterator[tuple[slice, Floats, Reports]]:
        """Blocks of queries as vectors to score, each query needing that much more scratch."""
        items_per_query += table.values.shape[1] + self._estimator_items
        full_block = FULL_KRYLOV_BLOCK if self._settings.is_krylov else FULL_BLOCK
        size = block_size(items_per_query, self._work_per_query, n_threads, full_block)
        troubles = Troubles()
        for start in range(0, table.n_rows, size):
            rows = slice(start, start + size)
            vectors, reports = table.unit_block(rows)
            if self._estimator is not None:
                update_raw(self._estimator.embed, vectors, reports, n_threads)
            troubles.note(start, reports)
            yield rows, vectors, reports
        troubles.warn(table.name)


def _sample_of(candidates: Rows, size: int, rng: np.random.Generator) -> Rows:
    n, d = candidates.shape
    if size == n:
        return candidates
    ids = np.sort(rng.choice(n, size, replace=False))
    if not isinstance(candidates, Panels):
        return from_scipy(to_scipy(candidates)[ids])
    sample = Panels.zeros(size, d, candidates.dtype)
    for rows in row_blocks(size, d):
        sample.write(rows.start, candidates.take(ids[rows]))
    return sample
