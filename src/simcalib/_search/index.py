"""`Index`: validates the arguments, and holds the current snapshot."""

import os
import threading
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._estimators import ESTIMATORS
from .._estimators.batches import answer
from .._estimators.options import check_options
from .._inputs.out import check_out
from .._inputs.scalars import check_choice, check_count, check_float_dtype, check_threads
from .._kernels import Array, DType, Floats, Ids
from .._kernels.reports import STATUS_CODES
from .._metrics.cosine import COSINE
from .._runtime.diagnostics import Diagnosis, diagnosis, warn_of
from .._stores import store_for
from . import saving
from .embedder import Embedder, Embeds
from .labels import RowLabels
from .matrix import whole_matrix
from .snapshot import Snapshot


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
        A warning names any option below that was given, and that it ignores.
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
        kind = ESTIMATORS[check_choice(estimator, "estimator", ESTIMATORS)]
        given = {"solver": solver, "tol": tol, "max_iter": max_iter, "sample": sample}
        weights = {"ridge": ridge, "neighbor_weight": neighbor_weight, "shrinkage": shrinkage}
        options = check_options(estimator, kind.takes, random_state, given, weights)
        self._n_threads = check_threads(n_threads)
        self._write_locks: dict[int, threading.Lock] = {}

        store_kind = store_for(candidates)
        table = store_kind.read(candidates, "candidates")
        dtype = table.float_dtype if dtype is None else check_float_dtype(dtype)
        if 0 in table.values.shape:
            raise ValueError("candidates is empty; pass at least one row and one column")
        kind.check(options, store_kind, table.values.shape)
        store = store_kind.of_complete(table, COSINE, dtype)
        fitted = kind.fit(store, options, self._threads())
        self._snapshot = Snapshot(COSINE, store, fitted, table.columns, RowLabels(table.row_labels))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of candidates and of features."""
        return self._snapshot.store.shape

    @property
    def dtype(self) -> DType:
        """The type of the stored candidates and of the results."""
        return self._snapshot.store.dtype

    @property
    def estimator(self) -> str:
        """The name of the estimator."""
        return self._snapshot.estimator.name

    @property
    def solver(self) -> str | None:
        """The solver in use, with ``"auto"`` resolved; None if the estimator has none."""
        return self._snapshot.estimator.solver

    @property
    def weights(self) -> dict[str, float]:
        """The weights of a learned estimator, as keywords that would fit it again untuned."""
        return self._snapshot.estimator.weights

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        n, d = self.shape
        return f"<simcalib.Index of {n} x {d} {self.dtype}, estimator={self.estimator!r}>"

    def search(self, queries: ArrayLike, k: int = 10, *, missing: Any = None) -> tuple[Array, Ids]:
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
        snapshot = self._snapshot
        n_threads = self._threads()
        if (k := check_count(k, "k")) > (n := snapshot.store.shape[0]):
            raise ValueError(f"k is {k}, but there are only {n} candidates; pass k <= {n}")
        if missing is None and (found := snapshot.pipeline.run_plain(queries, k, n_threads)):
            return found
        table = snapshot.read_queries(queries, missing)
        scores, ids, reports = snapshot.top_k(table, k, n_threads)
        warn_of(reports, table.name)
        return (scores[0], ids[0]) if table.is_vector else (scores, ids)

    def similarity(
        self, queries: ArrayLike, out: Array | None = None, *, missing: Any = None
    ) -> Any:
        """Estimate the cosine of each query with every candidate.

        Parameters
        ----------
        queries, missing
            As for `search`.
        out : ndarray, optional
            A C-contiguous array of the result's shape and the index's dtype, to fill and return.

        Returns
        -------
        ndarray of shape (m, n) or (n,)
            Labelled, as a DataFrame or Series, if `queries` is one and there is no `out`.
        """
        snapshot = self._snapshot
        table = snapshot.read_queries(queries, missing)
        n = snapshot.store.shape[0]
        dtype = snapshot.store.dtype
        result = (
            np.empty((table.n_rows, n), dtype) if out is None else check_out(out, n, dtype, table)
        )
        warn_of(answer(snapshot.pipeline, table, self._threads(), result), table.name)
        if out is not None:
            return out
        return table.like_rows(
            result, None if table.row_labels is None else snapshot.labels.for_rows(n)
        )

    def matrix(self, queries: ArrayLike, joint: bool = False, *, missing: Any = None) -> Any:
        """One valid similarity matrix, of the candidates and then the queries.

        Parameters
        ----------
        queries, missing
            As for `search`.
        joint : bool
            If false, each query is estimated alone, as by `similarity`, and two queries get the
            product of their embeddings. If true, the result is the valid matrix nearest to the
            masked cosines that keeps the candidates' own, whatever the estimator. That is never
            farther from the truth, but takes up to hundreds of steps of O(m^2 (rank + m)).

        Returns
        -------
        ndarray of shape (n + m, n + m)
            Exactly symmetric. The diagonal is 1, except for an all-zero candidate's. A DataFrame
            if the candidates or the queries are labelled.
        """
        snapshot = self._snapshot
        snapshot.require_embedding()
        table = snapshot.read_queries(queries, missing)
        n = snapshot.store.shape[0]
        labels = snapshot.labels.followed_by(n, table.row_labels).for_rows(n + table.n_rows)
        result, reports = whole_matrix(snapshot, table, joint, self._threads())
        warn_of(reports, table.name)
        if labels is None:
            return result
        import pandas

        return pandas.DataFrame(result, labels, labels, copy=False)

    def diagnose(self, queries: ArrayLike, *, missing: Any = None) -> Diagnosis:
        """Report what calibration does to each query.

        Parameters
        ----------
        queries, missing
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
        snapshot = self._snapshot
        table = snapshot.read_queries(queries, missing)
        store = snapshot.store.kernel
        n_threads = self._threads()
        moved = np.zeros(table.n_rows)

        def measure(rows: slice, vectors: Floats) -> None:
            before, after = np.empty((2, len(vectors), store.shape[0]), store.dtype)
            store.score(
                snapshot.metric.encode(table, rows)[0],
                snapshot.metric.masked_source,
                before,
                n_threads,
            )
            store.score(vectors, snapshot.pipeline.estimator.source, after, n_threads)
            moved[rows] = np.linalg.norm(after - before, axis=1)

        reports = answer(snapshot.pipeline, table, n_threads, None, None, measure, store.shape[0])
        warn_of(reports, table.name)
        moved[reports["status"] == STATUS_CODES["complete"]] = 0
        info = diagnosis(reports, moved)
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
        # A forked child gets a lock of its own, as its copy of the parent's may be held for good.
        with self._write_locks.setdefault(os.getpid(), threading.Lock()):
            self._snapshot = self._snapshot.with_rows(rows, self._threads())

    def embedder(self) -> Embedder:
        """An object with this index's `embed` that does not keep all the candidates.

        ``"gaussian"`` needs none of them. ``"projection"`` and ``"local"`` keep their `sample`.

        Returns
        -------
        Embedder
            It has the one method `embed`, and can be pickled.
        """
        snapshot = self._snapshot
        snapshot.require_embedding()
        store = snapshot.estimator.rows_for_embedding(snapshot.store)
        return Embedder(replace(snapshot, store=store, labels=RowLabels()), self._n_threads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index to one file. A failure leaves any previous file whole.

        Parameters
        ----------
        path : str or path
            Any name. A file that is there is replaced, and its permissions are kept.
        """
        saving.save(self._snapshot, path)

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
        index.__setstate__((saving.load(path, mmap), check_threads(n_threads)))
        return index

    def __getstate__(self) -> tuple[Snapshot, int | None]:
        return self._snapshot, self._n_threads

    def __setstate__(self, state: tuple[Snapshot, int | None]) -> None:
        self._snapshot, self._n_threads = state
        self._write_locks = {}
