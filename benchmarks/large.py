"""Recall against speed among many rows, beside FAISS's Panorama, IVF and HNSW, on one thread.

    python -m benchmarks.large "1000000 sums" "shifted fashion"

It prints a table for each data set, and draws docs/large.png. FAISS searches with the embedding of
"gaussian", whose time counts.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import simcalib

from .baselines.search import plain_searches, unit_rows
from .datasets import speed_split
from .measures import K, cycle_through, recall_of_ids, relative_time, seconds
from .tiers import slow

N_QUERIES, N_TIMED, N_ROUNDS = 500, 20, 5
PROBES = 4, 8, 16, 32, 64, 128


class Method(NamedTuple):
    name: str
    setting: str
    search: Callable[[np.ndarray], np.ndarray]  # one query's ids
    build_seconds: float


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def ours(candidates: np.ndarray, estimator: str) -> Iterator[Method]:
    build = partial(simcalib.Index, candidates, estimator, n_threads=1)
    exact, plain_seconds = timed(build)
    yield Method(f"{estimator}, exact", "", lambda q: exact.search(q)[1], plain_seconds)
    index, spent = timed(partial(build, partitions="auto"))
    for probes in sorted({index.probes, *PROBES}):
        setting = f"probes={probes}" + ", the default" * (probes == index.probes)
        yield Method(
            f"{estimator}, partitions",
            setting,
            lambda q, probes=probes: index.search(q, probes=probes)[1],
            spent - plain_seconds,
        )


def peers(candidates: np.ndarray, embed: Callable[[np.ndarray], np.ndarray]) -> Iterator[Method]:
    rows = unit_rows(candidates)
    n, d = rows.shape
    count = round(2 * n**0.5)

    def built(recipe: str, n_training: int) -> Any:
        index = faiss.index_factory(d, recipe)
        if "IVF" in recipe:
            index.cp.niter = 8
        if "HNSW" in recipe:
            index.hnsw.efConstruction = 24
        index.train(rows[:n_training])
        index.add(rows)
        return index

    def searching(index: Any, params: Any = None) -> Callable[[np.ndarray], np.ndarray]:
        return lambda q: index.search(unit_rows(embed(q))[None], K, params=params)[1][0]

    index, spent = timed(partial(built, f"PCA{d},FlatL2Panorama8_512", 50_000))
    yield Method("FAISS Panorama, exact", "", searching(index), spent)
    index, spent = timed(partial(built, f"IVF{count},SQ8", 40 * count))
    for probes in PROBES:
        params = faiss.SearchParametersIVF(nprobe=probes)
        yield Method("FAISS IVF,SQ8", f"nprobe={probes}", searching(index, params), spent)
    index, spent = timed(partial(built, "HNSW16", 0))
    for width in 16, 32, 64, 128, 256, 512:
        params = faiss.SearchParametersHNSW(efSearch=width)
        yield Method("FAISS HNSW16", f"efSearch={width}", searching(index, params), spent)


def measured(data: str) -> list[tuple[Method, float, float]]:
    """Each method, its recall and its seconds for a query."""
    candidates, queries, whole = speed_split(data, N_QUERIES)
    gaussian = simcalib.Index(candidates, "gaussian", n_threads=1)
    truth = gaussian.search(whole)[1]
    methods = [*ours(candidates, "gaussian"), *ours(candidates, "local")]
    methods += peers(candidates, gaussian.embedder().embed)
    plain = plain_searches(candidates, whole[0]).values()

    def turn(method: Method, first: int) -> float:
        some = queries[first * N_TIMED :][:N_TIMED]
        return seconds(lambda: [*map(method.search, some)]) / N_TIMED

    rounds = [
        [min(seconds(call) for call in [*plain] * 2), *(turn(own, i) for own in methods)]
        for i in range(N_ROUNDS)
    ]
    unit, *times = np.median(rounds, axis=0)
    recalls = [recall_of_ids(np.array([*map(own.search, queries)]), truth) for own in methods]
    print(f"{data}: a plain search takes {1e3 * unit:.1f} ms")
    for method, recall, spent in zip(methods, recalls, times, strict=True):
        print(
            f"{method.name:24}{method.setting:24}recall {recall:.3f}  "
            f"{spent / unit:.4f} plain searches  built in {method.build_seconds:.1f} s"
        )
    return list(zip(methods, recalls, times, strict=True))


@slow
class Partitions:
    params = (["gaussian", "local"],)
    param_names = ("estimator",)
    unit = "ratio"

    def track_ten_times_the_rows(self, estimator: str) -> float:
        """One query at the default probes, from 200,000 rows. Target: at most 4.5."""
        candidates, queries, _ = speed_split("2000000 sums", 200)
        build = partial(simcalib.Index, estimator=estimator, partitions="auto", n_threads=1)
        indexes = build(candidates), build(candidates[:200_000])
        return relative_time(*(cycle_through(own.search, queries) for own in indexes))


def main(*names: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, len(names), figsize=(10, 3.8), layout="constrained")
    for data, panel in zip(names, np.atleast_1d(axes), strict=True):
        with threadpool_limits(1):
            results = measured(data)
        for name in dict.fromkeys(method.name for method, *_ in results):
            points = [(recall, 1 / spent) for own, recall, spent in results if own.name == name]
            panel.plot(*zip(*points, strict=True), "s:" if "FAISS" in name else "o-", label=name)
        panel.set(title=data, xlabel=f"recall@{K}", ylabel="queries a second", yscale="log")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(Path(__file__).parents[1] / "docs" / "large.png", dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
