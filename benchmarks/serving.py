"""What a service sees: loading, tail latency, threads, numba and the hand-off to FAISS."""

import resource
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import faiss
import numba
import numpy as np

import simcalib
from simcalib.numba import Kernel, prepare, search

from .baselines.search import unit_rows
from .datasets import speed_split
from .measures import K, cycle_through, relative_time, seconds
from .tiers import slow


@slow
class Storage:
    def setup(self) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.candidates = speed_split("1000000 x 128", 1).candidates
        self.small, self.large = Path(self.folder.name, "small"), Path(self.folder.name, "large")
        simcalib.Index(self.candidates, "projection").save(self.large)
        simcalib.Index(self.candidates[:10_000], "projection").save(self.small)

    def teardown(self) -> None:
        self.folder.cleanup()

    def track_mapping_time_at_100_times_the_rows(self) -> float:
        """Target: 1."""
        return relative_time(
            lambda: simcalib.Index.load(self.large, mmap=True),
            lambda: simcalib.Index.load(self.small, mmap=True),
        )


@slow
class HandOff:
    """100,000 x 128. HNSW has M = 32 and efSearch = 64."""

    def setup(self) -> None:
        self.candidates, self.queries, complete = speed_split("100000 x 128", 200)
        hnsw = faiss.IndexHNSWFlat(128, 32, faiss.METRIC_INNER_PRODUCT)
        hnsw.add(unit_rows(self.candidates))
        hnsw.hnsw.efSearch = 64
        self.hnsw_search = cycle_through(
            lambda query: hnsw.search(query, K), unit_rows(complete)[:, None]
        )

    def in_hnsw_searches(self, estimator: str, sample: int | None = None) -> float:
        embedder = simcalib.Index(self.candidates, estimator, sample=sample, n_threads=1).embedder()
        return relative_time(cycle_through(embedder.embed, self.queries), self.hnsw_search)

    def track_gaussian_embed(self) -> float:
        """Target: at most 0.5."""
        return self.in_hnsw_searches("gaussian")

    def track_projection_embed_with_a_sample_of_1000(self) -> float:
        """Target: at most 0.5."""
        return self.in_hnsw_searches("projection", 1000)


@numba.njit
def search_each(kernel: Kernel, queries: np.ndarray) -> None:
    workspace = np.empty(kernel.workspace_size)
    scores = np.empty(K)
    ids = np.empty(K, np.int64)
    for query in queries:
        search(kernel, query, workspace, scores, ids)


class Latency:
    """One query at a time, at 5,000 x 128."""

    def setup(self) -> None:
        self.candidates, self.queries, _ = speed_split("5000 x 128", 200)
        self.index = simcalib.Index(self.candidates, "projection", n_threads=1)

    def time_200_queries(self, _: object = None) -> None:
        for query in self.queries:
            self.index.search(query, K)

    def track_numba_over_python(self) -> float:
        """Target: at most 1."""
        kernel = prepare(self.index)
        return relative_time(lambda: search_each(kernel, self.queries), self.time_200_queries)

    def track_99th_percentile_over_median(self) -> float:
        """Target: at most 2."""
        call = cycle_through(self.index.search, self.queries)
        median, tail = np.percentile([seconds(call) for _ in range(10_000)], [50, 99])
        return float(tail / median)

    def track_throughput_of_two_python_threads(self) -> float:
        """Target: at least 1.7."""
        with ThreadPoolExecutor(2) as pool:
            return 2 * relative_time(
                self.time_200_queries, lambda: list(pool.map(self.time_200_queries, range(2)))
            )

    @slow
    def track_kilobytes_grown_in_a_million_queries(self) -> float:
        """Resident memory on Linux, with 64 candidates. Target: 0."""
        call = cycle_through(
            simcalib.Index(self.candidates[:64, :16], "projection").search, self.queries[:, :16]
        )
        pages = []
        for count in 10_000, 1_000_000:
            for _ in range(count):
                call()
            pages.append(int(Path("/proc/self/statm").read_text().split()[1]))
        return (pages[1] - pages[0]) * resource.getpagesize() / 1024
