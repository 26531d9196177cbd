"""`evaluate`: which estimator suits this data?"""

import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._estimators import ESTIMATORS
from .._estimators.tuning import hide_features
from .._inputs.scalars import check_choice, check_count, check_random_state, check_real
from .._inputs.table import read_table
from .._kernels import Floats
from .._kernels.reports import STATUS_CODES
from .._metrics.cosine import COSINE
from .._runtime.blocks import row_blocks
from .._runtime.diagnostics import EmptyQueryWarning
from .._runtime.progress import progress_bar
from .._stores import store_for
from .index import Index
from .scoreboard import Evaluation, Score


def evaluate(
    data: ArrayLike,
    missing: float | Sequence[float] = (0.2, 0.5, 0.8),
    k: int = 10,
    *,
    estimators: Sequence[str] | None = None,
    n_queries: int = 200,
    random_state: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> Evaluation:
    """Compare the estimators on your own data, beside filling with zeros or means.

    Some complete rows become queries and lose features at random. The rest are the candidates.

    Parameters
    ----------
    data : array_like or sparse matrix of shape (n, d)
        Rows that have gaps are left out.
    missing : float or sequence of floats
        The shares of features to hide, each between 0 and 1.
    k : int
        The number of neighbours that recall counts.
    estimators : sequence of str
        Those to compare; by default, all that take such data.
    n_queries : int
        At most this many rows, and at most a fifth of them, become queries.
    random_state : int, numpy.random.Generator or None
        Seeds the choice of queries and of hidden features.
    progress : bool, optional
        Whether to show a progress bar. By default a long run does, if tqdm is installed.

    Returns
    -------
    Evaluation
        Prints as a table, and has ``best``, ``scores``, ``to_frame()`` and ``plot()``.
    """
    shares = [check_real(share, "missing", 0, 1) for share in np.ravel(missing).tolist()]
    if estimators is None:
        is_dense = store_for(data).is_dense
        estimators = [name for name, kind in ESTIMATORS.items() if is_dense or not kind.needs_dense]
    names = [estimators] if isinstance(estimators, str) else estimators
    names = [check_choice(name, "estimators", ESTIMATORS) for name in dict.fromkeys(names)]
    if not shares or not names:
        raise ValueError(f"{'estimators' if shares else 'missing'} is empty; pass at least one")
    k = check_count(k, "k")
    rng = check_random_state(random_state)
    candidates, complete = _split(data, check_count(n_queries, "n_queries"), k, rng)
    n = candidates.shape[0]
    m, d = complete.shape
    gappy = {
        share: np.where(hide_features(np.full(m, share), d, rng), np.nan, complete)
        for share in sorted(shares)
    }
    seed = int(rng.integers(2**31))
    means = (candidates / np.float64(n)).sum(axis=0)

    scores = []
    with (
        progress_bar(progress, "evaluate", (len(names) + 2) * len(gappy)) as count_step,
        warnings.catch_warnings(action="ignore", category=EmptyQueryWarning),
    ):
        judge = _Judge(Index(candidates, "masked"), complete, k)
        raw_errors = {share: judge.squared_error(judge.plain, gappy[share]) for share in gappy}
        for name, fill in [("zero fill", 0), ("mean fill", means), *((n, None) for n in names)]:
            index = judge.plain if fill is not None else Index(candidates, name, random_state=seed)
            for share, queries in gappy.items():
                if fill is not None:
                    queries = np.where(np.isnan(queries), fill, queries)
                error = judge.squared_error(index, queries)
                error = error / raw_errors[share] if raw_errors[share] else np.nan
                scores.append(Score(name, share, error, *judge.recall_and_seconds(index, queries)))
                count_step()
    return Evaluation(tuple(scores), k, n, m)


class _Judge:
    """Knows the true cosines of the queries."""

    def __init__(self, plain: Index, complete: Floats, k: int) -> None:
        self.plain = plain
        self._complete = complete
        self._k = k
        self._true_ids = plain.search(complete, k)[1]

    def squared_error(self, index: Index, queries: Floats) -> float:
        total = 0.0
        for rows in row_blocks(len(queries), len(index)):
            errors = index.similarity(queries[rows]) - self.plain.similarity(self._complete[rows])
            total += np.sum(errors**2, dtype=np.float64)
        return float(total)

    def recall_and_seconds(self, index: Index, queries: Floats) -> tuple[float, float]:
        start = time.perf_counter()
        ids = index.search(queries, self._k)[1]
        seconds = (time.perf_counter() - start) / len(queries)
        found = [np.isin(true, row) for true, row in zip(self._true_ids, ids, strict=True)]
        return float(np.mean(found)), seconds


def _split(data: ArrayLike, n_queries: int, k: int, rng: np.random.Generator) -> tuple[Any, Floats]:
    table = read_table(data, "data", vector_ok=False)
    values = table.values
    if values.shape[1] < 2:
        raise ValueError("data has under two columns, so none can be hidden; pass more features")
    is_usable = [
        COSINE.encode(table, rows)[1]["status"] == STATUS_CODES["complete"]
        for rows in row_blocks(*values.shape)
    ]
    usable = rng.permutation(np.flatnonzero(np.concatenate([[], *is_usable])))
    m = min(n_queries, max(1, len(usable) // 5))
    if len(usable) - m <= k:
        raise ValueError(
            f"data has {len(usable)} complete non-zero rows, too few to rank k = {k} candidates; "
            "pass more rows or a smaller k"
        )
    return values[usable[m:]], table.block(usable[:m])
