"""The solvers that need no eigendecomposition, sparse data, and the choice that "auto" makes."""

import warnings

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

import simcalib

from .baselines.search import best
from .baselines.sparse_lanczos import SparseLanczos
from .datasets import MISSING_SHARES, SEARCH_SETS, load, rcv1_split, speed_split, split
from .measures import K, peak_bytes, relative_error, relative_time, seconds
from .tiers import always_and_slow, slow

# A short document can lose all its words.
warnings.simplefilter("ignore", simcalib.EmptyQueryWarning)


class Rcv1:
    params = (always_and_slow([0.8], MISSING_SHARES),)
    param_names = ("missing",)

    def setup(self, missing: float) -> None:
        self.candidates, self.queries, self.missing = rcv1_split(3000, missing)
        self.index = simcalib.Index(self.candidates, solver="cg", n_threads=1)

    def time_search(self, _: float = 0) -> None:
        self.index.search(self.queries, K, missing=self.missing)

    def track_error(self, _: float) -> float:
        """Target: 0.98, 0.86 and 0.50. Other masks move these by up to 0.05."""
        masked = simcalib.Index(self.candidates, "masked")
        return relative_error(
            self.index.similarity(self.queries, missing=self.missing),
            masked.similarity(self.queries, missing=self.missing),
            masked.similarity(self.queries),
        )

    @slow
    def track_speedup_over_scipy_sparse(self, _: float) -> float:
        """Target: at least 2."""
        peer = SparseLanczos(self.candidates)
        info = self.index.diagnose(self.queries, missing=self.missing)
        arguments = self.queries, self.missing, info.iterations, info.multiplier
        return relative_time(
            lambda: best(peer.similarity(*arguments)), self.time_search, min_rounds=1
        )


@slow
class AllOfRcv1:
    params = (MISSING_SHARES,)
    param_names = ("missing",)

    def peakmem_fit_and_search(self, missing: float) -> None:
        """Target: under 1 GB."""
        candidates, queries, mask = rcv1_split(6000, missing)
        simcalib.Index(candidates).search(queries, K, missing=mask)


@slow
class Rcv1Scaling:
    def setup(self) -> None:
        _, self.queries, self.missing = rcv1_split(6000, 0.8, m=16)

    def fit_and_search(self, candidates: scipy.sparse.csr_array, solver: str, m: int) -> None:
        index = simcalib.Index(candidates, solver=solver, n_threads=1)
        index.search(self.queries[:m], K, missing=self.missing[:m])

    def growth_calls(self) -> list:
        stacks = [rcv1_split(n, 0, m=0).candidates for n in (60_000, 6000)]
        return [lambda rows=rows: self.fit_and_search(rows, "auto", 16) for rows in stacks]

    def track_time_growth_at_ten_times_the_rows(self) -> float:
        """Target: about 10."""
        return relative_time(*self.growth_calls())

    def track_memory_growth_at_ten_times_the_rows(self) -> float:
        """Target: at most about 10."""
        large, small = map(peak_bytes, self.growth_calls())
        return large / small

    def track_first_answer_speedup_over_eigendecomposition(self) -> float:
        """At n = 5,000 and half missing, with BLAS on all cores. Target: at least 10."""
        candidates, self.queries, self.missing = rcv1_split(5000, 0.5, m=1)
        slow = seconds(lambda: self.fit_and_search(candidates, "newton", 1))
        return slow / seconds(lambda: self.fit_and_search(candidates, "cg", 1))


@slow
class AutoSolver:
    """Fitting and 1,000 queries with half missing, on one thread.

    "rcv1 n" is that many rows; "sparse n x d" is random, with 20 entries a row. The queries' time
    is that of 32, scaled; or for rcv1, where one in fifteen takes most of the time, of 256.
    """

    params = (
        [
            "20000 x 32",
            "2000 x 500",
            "300 x 5000",
            "2000 x 2000",
            "rcv1 1000",
            "rcv1 3000",
            "rcv1 5000",
            "rcv1 6000",
            "sparse 20000 x 1000",
            "sparse 1000 x 20000",
            "sparse 2000 x 20000",
            "sparse 3000 x 3000",
        ],
    )
    param_names = ("data",)

    def setup(self, data: str) -> None:
        kind, _, size = data.partition(" ")
        if kind == "rcv1":
            self.candidates, self.queries, self.missing = rcv1_split(int(size), 0.5, m=256)
        elif kind == "sparse":
            n, d = map(int, size.split(" x "))
            rng = np.random.default_rng(0)
            rows = scipy.sparse.random_array((n + 32, d), density=20 / d, format="csr", rng=rng)
            self.candidates, self.queries = rows[:n], rows[n:]
            self.missing = rng.random((32, d)) < 0.5
        else:
            self.candidates, self.queries, _ = speed_split(data, 32)
            self.missing = None

    def total_seconds(self, solver: str) -> float:
        fitted = []
        with threadpool_limits(1):
            fit = seconds(
                lambda: fitted.append(
                    simcalib.Index(self.candidates, "projection", solver, n_threads=1)
                )
            )
        search = seconds(lambda: fitted[0].search(self.queries, K, missing=self.missing))
        return fit + search * 1000 / self.queries.shape[0]

    def track_auto_over_best(self, _: str) -> float:
        """Target: at most 1.5."""
        return self.total_seconds("auto") / min(map(self.total_seconds, ("newton", "cg")))


@slow
class Algorithm2:
    """At 200 candidates, so that S can have an inverse."""

    params = ([*SEARCH_SETS, "rcv1"],)
    param_names = ("data",)

    def track_share_valid_unaided(self, data: str) -> float:
        """Of 30 queries with half missing. It counts those that needed no step."""
        if data == "rcv1":
            candidates, truth, missing = rcv1_split(200, 0.5, m=30)
            queries = np.where(missing, np.nan, truth.toarray())
        else:
            candidates, queries, _ = split(load(data), 200, 0.5, m=30)
        status = simcalib.Index(candidates, solver="taylor").diagnose(queries).status
        return float(np.isin(status, ["taylor", "interior"]).mean())
