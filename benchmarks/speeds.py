"""simcalib's side of each speed in docs/results.md, for `beside` to time. Public calls only."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import simcalib

from . import (
    completion,
    covariances,
    imputation,
    learned_speed,
    matrices,
    search_speed,
    serving,
    solvers,
    two_embeddings,
)
from .datasets import hide, late_returns, rcv1_split, speed_split, sums_of_sift
from .measures import K, cycle_through

Call = Callable[[], object]


def method_of(suite: type, name: str, *parameters: Any) -> Call:
    """The method of an asv suite that times simcalib alone."""
    case = suite()
    case.setup(*parameters)
    return getattr(case, name)


def search(data: str, m: int, n_threads: int = 1) -> Call:
    candidates, queries, _ = speed_split(data, m)
    return partial(simcalib.Index(candidates, "projection", n_threads=n_threads).search, queries, K)


def learned_search(data: str, estimator: str, m: int) -> Call:
    candidates, queries, _ = speed_split(data, max(m, 50))
    index = simcalib.Index(candidates, estimator, n_threads=1)
    return cycle_through(index.search, queries) if m == 1 else partial(index.search, queries)


def fit(data: str, estimator: str) -> Call:
    return partial(simcalib.Index, speed_split(data, 1).candidates, estimator, n_threads=1)


def with_gappy_candidates(estimator: str, metric: str, searches: bool) -> Call:
    """As in `both_sides.Speed`."""
    rng = np.random.default_rng(1)
    rows, queries = np.split(sums_of_sift(100_050), [100_000])
    options = {"n_threads": 1, "metric": metric, "variance_weight": "auto"}
    build = partial(simcalib.Index, hide(rows, 0.2, rng), estimator, **options)
    return cycle_through(build().search, hide(queries, 0.5, rng)) if searches else build


def fill(data: str, share: float) -> Call:
    return partial(imputation.FILLERS["complete"], imputation.standardised_table(data, share)[0])


def fit_and_search(data: str, n: int) -> Call:
    candidates, queries, _ = speed_split(data, 1000)
    return lambda: simcalib.Index(candidates[:n], "projection", n_threads=1).search(queries, K)


def fit_and_search_rcv1(n: int, solver: str, m: int) -> Call:
    candidates, queries, missing = rcv1_split(n, 0.5, m)
    build = partial(simcalib.Index, candidates, "projection", solver, n_threads=1)
    return lambda: build().search(queries, K, missing=missing)


def auto(data: str) -> Call:
    return partial(method_of(solvers.AutoSolver, "total_seconds", data), "auto")


def load_mapped() -> Call:
    folder = tempfile.TemporaryDirectory()
    simcalib.Index(speed_split("1000000 x 128", 1).candidates, "projection").save(
        Path(folder.name, "index")
    )
    return lambda: simcalib.Index.load(Path(folder.name, "index"), mmap=True)


def embed_with_a_sample() -> Call:
    candidates, queries, _ = speed_split("100000 x 128", 200)
    index = simcalib.Index(candidates, "projection", sample=1000, n_threads=1)
    return cycle_through(index.embedder().embed, queries)


def from_numba() -> Call:
    candidates, queries, _ = speed_split("5000 x 128", 200)
    return partial(
        serving.search_each, serving.prepare(simcalib.Index(candidates, "projection")), queries
    )


def from_two_python_threads() -> Call:
    call = method_of(serving.Latency, "time_200_queries")
    pool = ThreadPoolExecutor(2)
    return lambda: list(pool.map(call, range(2)))


SPEEDS: dict[str, Callable[[], Call]] = {
    "import": lambda: partial(subprocess.check_call, [sys.executable, "-c", "import simcalib"]),
    **{
        f"one query, {shape}": partial(method_of, search_speed.OneQuery, "time_search", shape)
        for shape in search_speed.SHAPES
    },
    **{f"1,000 queries, {data}": partial(search, data, 1000) for data in ("sift", "mnist")},
    "1,000 queries, sift, two threads": partial(search, "sift", 1000, 2),
    **{
        f"{m:,} learned, {data}, {name}": partial(learned_search, data, name, m)
        for data, m in [("1000000 sums", 1), ("100000 sums", 1000), ("mnist", 1000)]
        for name in learned_speed.LEARNED
    },
    "32 queries, 1000000 x 128": partial(search, "1000000 x 128", 32),
    **{
        f"fit and 1,000 queries, {data}, n = {n}": partial(fit_and_search, data, n)
        for data in ("sift", "mnist")
        for n in (1000, 5000)
    },
    **{
        f"fit, {name}": partial(fit, "100000 x 128", name)
        for name in ("projection", *learned_speed.LEARNED)
    },
    **{
        f"one {call}, {name}": partial(method_of, learned_speed.OneLearnedQuery, call, name)
        for call in ("search", "embed")
        for name in learned_speed.LEARNED
    },
    **{
        f"100 queries, {name}": partial(method_of, learned_speed.LearnedBatch, "time_search", name)
        for name in learned_speed.LEARNED
    },
    **{
        f"rcv1, 100 queries, {missing} missing": partial(
            method_of, solvers.Rcv1, "time_search", missing
        )
        for missing in (0.5, 0.8)
    },
    "rcv1, fit and one query, cg": partial(fit_and_search_rcv1, 5000, "cg", 1),
    "rcv1, fit and 100 queries, newton": partial(fit_and_search_rcv1, 1500, "newton", 100),
    "rcv1, fit and 4 queries, 60,000 rows": partial(fit_and_search_rcv1, 60_000, "auto", 4),
    **{
        f"auto, {data}": partial(auto, data)
        for data in ("20000 x 32", "300 x 5000", "rcv1 1000", "sparse 20000 x 1000")
    },
    **{
        f"repair, n = {n}": partial(method_of, matrices.Repair, "time_repair", n)
        for n in (700, 1000)
    },
    **{
        f"cosine_similarity, {rows}": partial(
            method_of, matrices.CompleteCosine, "time_cosine_similarity", rows, "f4"
        )
        for rows in matrices.CompleteCosine.params[0]
    },
    **{
        f"complete, {data}": partial(method_of, completion.TimeToEqualError, "time_complete", data)
        for data in ("1 manifold", "dermatology")
    },
    **{
        f"gappy candidates, {'one query' if searches else 'fit'}, {name}, {metric}": partial(
            with_gappy_candidates, name, metric, searches
        )
        for searches in (False, True)
        for name, metric in [("gaussian", "cosine"), ("local", "euclidean")]
    },
    **{
        f"complete, {data}, {share} hidden": partial(fill, data, share)
        for data in ("bfi", "satimage", "shuttle", "fashion_7x7")
        for share in imputation.SHARES
    },
    "covariance, 452 stocks": lambda: partial(simcalib.covariance, late_returns(452)[0]),
    "covariance, raw, 5,000 x 1,000": partial(method_of, covariances.PairsSpeed, "time_pairs"),
    "complete, kfmc on shuttle": lambda: partial(method_of(completion.LongTable, "run"), 14_500),
    "load, mapped": load_mapped,
    "100 embeds, two embeddings": partial(method_of, two_embeddings.OneEmbed, "time_100_embeds"),
    "one embed, projection with a sample": embed_with_a_sample,
    "200 queries from numba": from_numba,
    "200 queries from each of two Python threads": from_two_python_threads,
}
