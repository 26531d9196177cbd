"""Time and memory of search: float32, half of each query missing, k = 10, one thread.

A track_ benchmark is a ratio to a peer in the same run, and its docstring gives the target.
"""

from threadpoolctl import threadpool_limits

import simcalib

from .baselines.search import NumpyCalibration, PaperCalibration, best, plain_searches, unit_rows
from .datasets import speed_split
from .measures import K, peak_bytes, relative_time
from .tiers import always_and_slow, slow

SHAPES = ["5000 x 128", "5000 x 784", "1000000 x 128"]


class Fit:
    params = (always_and_slow(SHAPES[1:2], SHAPES),)
    param_names = ("shape",)

    def setup(self, shape: str) -> None:
        self.candidates = speed_split(shape, 1).candidates

    def time_fit(self, _: str) -> None:
        simcalib.Index(self.candidates, "projection")

    def peakmem_fit(self, _: str) -> None:
        simcalib.Index(self.candidates, "projection")

    def track_memory_in_copies(self, _: str) -> float:
        """Target: the candidates and their 8-bit copy, plus O(d^2) and bounded scratch."""
        return (
            peak_bytes(lambda: simcalib.Index(self.candidates, "projection"))
            / self.candidates.nbytes
        )


class OneQuery:
    params = (SHAPES,)
    param_names = ("shape",)

    def setup(self, shape: str) -> None:
        self.candidates, (self.query,), (self.complete,) = speed_split(shape, 1)
        self.index = simcalib.Index(self.candidates, "projection", n_threads=1)

    def time_search(self, _: str = "") -> None:
        self.index.search(self.query, K)

    def track_plain_searches(self, _: str) -> float:
        """Target: at most 2.3."""
        return relative_time(
            self.time_search, *plain_searches(self.candidates, self.complete).values()
        )

    @slow
    def track_speedup_over_numpy(self, _: str) -> float:
        peer = NumpyCalibration(self.candidates)
        batch = self.query[None]
        return relative_time(lambda: best(peer.similarity(batch)), self.time_search)

    @slow
    def track_two_thread_speedup(self, _: str) -> float:
        threaded = simcalib.Index(self.candidates, "projection", n_threads=2)
        return relative_time(self.time_search, lambda: threaded.search(self.query, K))


@slow
class PlainSearch:
    params = (SHAPES, ["faiss", "numpy"])
    param_names = ("shape", "library")

    def setup(self, shape: str, library: str) -> None:
        candidates, _, (query,) = speed_split(shape, 1)
        self.search = plain_searches(candidates, query)[library]
        threadpool_limits(1)

    def time_search(self, *_: str) -> None:
        self.search()


class Batch:
    """1,000 queries."""

    params = (["sift", "mnist", "5000 x 128"],)
    param_names = ("data",)

    def setup(self, data: str) -> None:
        self.candidates, self.queries, self.complete = speed_split(data, 1000)
        self.index = simcalib.Index(self.candidates, "projection", n_threads=1)

    def time_search(self, _: str = "") -> None:
        self.index.search(self.queries, K)

    def peakmem_search(self, _: str) -> None:
        self.time_search()

    def track_bare_products(self, _: str) -> float:
        """Target: at most 4."""
        rows = unit_rows(self.candidates)
        return relative_time(self.time_search, lambda: self.complete @ rows.T, min_rounds=5)

    @slow
    def track_speedup_over_numpy(self, _: str) -> float:
        peer = NumpyCalibration(self.candidates)
        return relative_time(lambda: best(peer.similarity(self.queries)), self.time_search)


@slow
class TenTimesTheCandidates:
    """From 100,000 x 128 to 1,000,000 x 128; both are larger than the cache."""

    params = ([1, 32],)
    param_names = ("queries",)

    def setup(self, m: int) -> None:
        candidates, self.queries, _ = speed_split("1000000 x 128", m)
        self.large = simcalib.Index(candidates, "projection", n_threads=1)
        self.small = simcalib.Index(candidates[:100_000], "projection", n_threads=1)

    def track_time_growth(self, _: int) -> float:
        """Target: at most about 10."""
        return relative_time(
            lambda: self.large.search(self.queries, K), lambda: self.small.search(self.queries, K)
        )

    def track_scratch_growth(self, _: int) -> float:
        """Target: 1, as nothing is m x n."""
        large = peak_bytes(lambda: self.large.search(self.queries, K))
        return large / peak_bytes(lambda: self.small.search(self.queries, K))


@slow
class PapersWay:
    """Fitting and then searching for 1,000 queries, against an n x n eigendecomposition."""

    params = (["sift", "mnist"], [1000, 5000])
    param_names = ("data", "n")

    def setup(self, data: str, n: int) -> None:
        candidates, self.queries, _ = speed_split(data, 1000)
        self.candidates = candidates[:n]

    def track_speedup(self, *_: object) -> float:
        return relative_time(
            lambda: best(PaperCalibration(self.candidates).similarity(self.queries)),
            lambda: simcalib.Index(self.candidates, "projection", n_threads=1).search(
                self.queries, K
            ),
            min_rounds=1,
        )
