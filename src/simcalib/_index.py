"""`Index`: validates, lets an estimator turn queries into vectors, and scores those."""

import os
import threading
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._arguments import check_out, read_candidates, read_queries
from ._diagnostics import Diagnosis, describe, empty_diagnosis, warn_of
from ._embedding import Embedder, Embeds, embedded, require_estimator
from ._fitted import ESTIMATORS, Fitted, Recipe, extend, fit
from ._kernels.panels import MASKED_COSINES, Panels
from ._kernels.reports import STATUS_CODES, count_status
from ._labels import join_labels
from ._matrix import assemble, embedded_blocks, joint_blocks
from ._parameters import check_choice, check_count, check_seed
from ._rows import require_local, stored_like
from ._solvers import check_solver
from ._storage.fields import load_fitted, save_fitted
from ._table import read_table
from ._threads import check_threads, default_threads
from ._tuning import TAKEN_BY, check_weights


class Index(Embeds):
    """Cosine search of complete candidates, for queries that may have missing features.

    Parameters
    ----------
    candidates : array_like or sparse matrix of shape (n, d)
        One candidate a row, without gaps. The index keeps its own copy. A Dask array stays in
        its blocks, which are searched where they lie.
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

    Attributes
    ----------
    shape, dtype, estimator, solver, weights
        Read-only; each has its own docstring.

    See Also
    --------
    evaluate : Compares the estimators on your data.
    complete : Fills the gaps of would-be candidates.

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
        recipe = Recipe(
            check_choice(estimator, "estimator", ESTIMATORS),
            check_solver(solver, tol, max_iter),
            None if sample is None else check_count(sample, "sample"),
            check_seed(random_state),
        )
        fixed = check_weights(
            estimator, ridge=ridge, neighbor_weight=neighbor_weight, shrinkage=shrinkage
        )
        self._n_threads, self._adding = check_threads(n_threads), threading.Lock()
        unfitted = read_candidates(candidates, recipe, dtype)
        self._fitted = fit(unfitted, fixed, self._threads())

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of candidates and of features."""
        return self._fitted.candidates.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the stored candidates and of the results."""
        return self._fitted.candidates.dtype

    @property
    def estimator(self) -> str:
        """The name of the estimator."""
        return self._fitted.recipe.estimator

    @property
    def solver(self) -> str | None:
        """The solver in use, with ``"auto"`` resolved; None if the estimator has none."""
        return self._fitted.solver

    @property
    def weights(self) -> dict[str, float]:
        """The weights of a learned estimator, as keywords that would fit it again untuned."""
        weights = self._fitted.weights
        if weights is None:
            return {}
        return {name: getattr(weights, name) for name in TAKEN_BY[self.estimator]}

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
        fitted, n_threads = self._fitted, self._threads()
        if (
            fitted.single is not None
            and missing is None
            and (found := fitted.single.search(queries, k, n_threads))
        ):
            return found
        table, k = read_queries(fitted, queries, missing), check_count(k, "k")
        candidates = fitted.candidates
        n, m = candidates.shape[0], table.n_rows
        if k > n:
            raise ValueError(f"k is {k}, but there are only {n} candidates; pass k <= {n}")
        scores, ids = np.empty((m, k), candidates.dtype), np.empty((m, k), np.int64)
        for rows, vectors, reports in embedded(fitted, table, n_threads, k, candidates.n_items):
            best = candidates.top_k(vectors, fitted.source, k, n_threads)
            if count_status(reports, "empty"):
                best[1][reports["status"] == STATUS_CODES["empty"]] = -1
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
        fitted, n_threads = self._fitted, self._threads()
        table, candidates = read_queries(fitted, queries, missing), fitted.candidates
        shape, dtype = (table.n_rows, candidates.shape[0]), candidates.dtype
        result = np.empty(shape, dtype) if out is None else check_out(out, shape, dtype, table)
        for rows, vectors, _ in embedded(fitted, table, n_threads, 0, candidates.n_items):
            candidates.score(vectors, fitted.source, result[rows], n_threads)
        return table.like_rows(result, fitted.row_labels) if out is None else out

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
        fitted, n_threads = self._fitted, self._threads()
        require_estimator(fitted)
        table = read_queries(fitted, queries, missing)
        candidates = require_local(fitted.candidates, "matrix")
        if joint and table.n_rows:
            vectors, reports = table.unit_block(slice(None))
            blocks, converged = joint_blocks(fitted, candidates, vectors, n_threads)
            if not converged:
                statuses = reports["status"]
                statuses[statuses != STATUS_CODES["empty"]] = STATUS_CODES["max_iter"]
            warn_of(reports, table.name)
        else:
            vectors = np.empty(table.values.shape)
            for rows, block, _ in embedded(fitted, table, n_threads):
                vectors[rows] = block
            blocks = embedded_blocks(candidates, vectors, n_threads)
        result = assemble(candidates, blocks, n_threads)
        labels = join_labels(fitted.row_labels, candidates.shape[0], table.row_labels, table.n_rows)
        if labels is None:
            return result
        import pandas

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
        fitted, n_threads = self._fitted, self._threads()
        table, candidates = read_queries(fitted, queries, missing), fitted.candidates
        info, n = empty_diagnosis(table.n_rows), candidates.shape[0]
        for rows, vectors, reports in embedded(fitted, table, n_threads, n, 2 * candidates.n_items):
            before, after = np.empty((2, len(vectors), n), candidates.dtype)
            candidates.score(table.unit_block(rows)[0], MASKED_COSINES, before, n_threads)
            candidates.score(vectors, fitted.source, after, n_threads)
            moved = np.linalg.norm(after - before, axis=1)
            moved[reports["status"] == STATUS_CODES["complete"]] = 0
            describe(reports, moved, info[rows])
        return info[0] if table.is_vector else info

    def add(self, rows: ArrayLike) -> None:
        """Append candidates, which get the next ids.

        The result for ``"projection"`` is that of a fresh fit. A learned estimator updates its
        moments and keeps its `weights`. Each call copies the candidates, so add many at once.
        Other threads may go on searching, and a call that is refused changes nothing.

        Parameters
        ----------
        rows : array_like or sparse matrix of shape (m, d) or (d,)
            Without gaps.
        """
        with self._adding:
            old = self._fitted
            candidates, table = require_local(old.candidates, "add"), read_table(rows, "rows")
            table.match(candidates.shape[1], old.columns, "the index")
            if table.n_rows == 0:
                return
            labels = join_labels(old.row_labels, len(self), table.row_labels, table.n_rows)
            new = stored_like(candidates, table.complete_rows(candidates.dtype))
            data_eps = float(np.finfo(table.float_dtype).eps)
            self._fitted = extend(old, new, data_eps, labels, self._threads())

    def embedder(self) -> Embedder:
        """An object with this index's `embed` that does not keep all the candidates.

        ``"gaussian"`` needs none of them. ``"projection"`` and ``"local"`` keep their `sample`.

        Returns
        -------
        Embedder
            It has the one method `embed`, and can be pickled.
        """
        fitted = self._fitted
        require_estimator(fitted)
        kept = fitted.sample
        if fitted.recipe.estimator == "gaussian":
            kept = Panels.zeros(0, fitted.candidates.shape[1], fitted.candidates.dtype)
        elif fitted.recipe.sample is None:
            raise ValueError(
                f"estimator {self.estimator!r} reads all the candidates to embed a query; "
                'build the index with `sample`, or with estimator="gaussian"'
            )
        kept = require_local(fitted.candidates, "a sample of all rows") if kept is None else kept
        return Embedder(
            replace(fitted, candidates=kept, sample=None, row_labels=None), self._n_threads
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index to one file. A failure leaves any previous file whole.

        Parameters
        ----------
        path : str or path
            Any name; a file that is there is replaced.
        """
        save_fitted(self._fitted, path)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], mmap: bool = False, *, n_threads: int | None = None
    ) -> Self:
        """Read an index that `save` wrote. Nothing in the file is executed.

        Parameters
        ----------
        path : str or path
            A file of this or any earlier version.
        mmap : bool
            Map the file instead of reading it, so that loading is immediate and processes share
            the pages. The checksum of dense candidates is then not verified, and the file must
            not be overwritten in place while it is in use; `save` never does that.
        n_threads : int, optional
            As for `Index`. It is not saved, as it belongs to the machine.

        Returns
        -------
        Index
        """
        index = cls.__new__(cls)
        index.__setstate__((load_fitted(path, mmap), check_threads(n_threads)))
        return index

    def __getstate__(self) -> tuple[Fitted, int | None]:
        return self._fitted, self._n_threads

    def __setstate__(self, state: tuple[Fitted, int | None]) -> None:
        (self._fitted, self._n_threads), self._adding = state, threading.Lock()

    def _threads(self) -> int:
        return self._n_threads or default_threads()
