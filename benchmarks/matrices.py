"""Whole matrices: nearest_correlation, Index.matrix and cosine_similarity."""

import contextlib
import os
import signal
import threading
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import cosine_similarity as sklearn_cosine
from statsmodels.stats.correlation_tools import corr_nearest

import simcalib

from .baselines.dykstra import dykstra
from .baselines.search import unit_rows
from .datasets import SEARCH_SETS, data_file, hide, late_returns, load, split
from .measures import peak_bytes, relative_error, relative_time, seconds
from .tiers import always_and_slow, slow

# From Higham and Strabić's collection, with the distances that are known for it.
KNOWN_DISTANCES = {
    "high02": 0.52779046,
    "tec03": 0.03741667,
    "bhwi01": 0.15055422,
    "mmb13": 30.33235704,
    "fing97": 0.04907808,
    "fing97_fixed": 0.04951578,
    "tyda99r1": 1.40455072,
    "tyda99r2": 0.77465215,
    "tyda99r3": 0.67226004,
    "beyu11": 0.00959112,
    "usgs13": 0.05505106,
    "usgs13_fixed": 0.06369803,
    "bccd16": 29.0563,
}


class KnownMatrices:
    params = (always_and_slow(["mmb13", "usgs13", "usgs13_fixed"], KNOWN_DISTANCES),)
    param_names = ("matrix",)

    def track_distance_from_the_known_one(self, name: str) -> float:
        """Target: at most 1e-6, or 5e-5 for the four decimals of bccd16."""
        matrices = np.load(data_file("invalid_correlations"))
        fixed = matrices[name] if name.endswith("_fixed") else None
        matrix = matrices[name.removesuffix("_fixed")]
        with warnings.catch_warnings(action="ignore"):  # not all have a unit diagonal
            _, info = simcalib.nearest_correlation(matrix, fixed, return_info=True, progress=False)
        return abs(info.distance - KNOWN_DISTANCES[name])


class Repair:
    """The masked cosine of mnist rows with half missing, to a diagonal residual of 1e-7."""

    params = (always_and_slow([700], [700, 1000]),)
    param_names = ("n",)

    def setup(self, n: int) -> None:
        self.matrix = simcalib.masked_cosine(split(load("mnist"), 0, 0.5, n).queries)

    def time_repair(self, _: int = 0) -> None:
        simcalib.nearest_correlation(self.matrix, tol=1e-7, progress=False)

    def track_memory_in_matrices(self, _: int) -> float:
        """Target: at most 8."""
        return peak_bytes(self.time_repair) / self.matrix.nbytes

    @slow
    def track_speedup_over_dykstra(self, _: int) -> float:
        """Target: at least 15. Both use all the cores."""
        before, peer = seconds(self.time_repair), seconds(lambda: dykstra(self.matrix))
        return 2 * peer / (before + seconds(self.time_repair))

    @slow
    def track_speedup_over_100_steps_of_statsmodels(self, n: int) -> float:
        """By default it takes 100 n steps, unless an iterate happens to be PSD."""
        with warnings.catch_warnings(action="ignore"):
            peer = seconds(lambda: corr_nearest(self.matrix, n_fact=100 / n))
        return peer / seconds(self.time_repair)


def partly_known(pattern: str, n: int = 300) -> tuple[np.ndarray, np.ndarray | None]:
    """The pairwise correlations of gappy stock returns, and weights for them."""
    late, returns, _ = late_returns(n)
    rng, days = np.random.default_rng(0), np.arange(1000)[:, None]
    if pattern.startswith("eras"):  # a third end halfway, and a third start there
        third = np.arange(n) * 3 // n
        returns = np.where(third == (days >= 500), np.nan, returns)
        returns = hide(returns, 0.1 if pattern == "eras with gaps" else 0, rng)
    elif pattern.startswith("windows"):  # each is observed for 100 to 700 days
        lengths = rng.integers(100, 700, n)
        starts = rng.integers(1000 - lengths)
        returns = np.where((days < starts) | (days >= starts + lengths), np.nan, returns)
    else:
        returns = late
    matrix, observed = pd.DataFrame(returns).corr().to_numpy(), np.isfinite(returns) * 1.0
    draws = np.triu(rng.random((n, n)), 1)
    draws += draws.T
    if pattern == "a tenth unknown":
        return np.where(draws > 0.9, np.nan, matrix), None
    if pattern == "random weights":
        return matrix, 0.1 + 9.9 * draws
    return matrix, np.sqrt(observed.T @ observed) if "overlap" in pattern else None


class WeightedRepair:
    params = (
        always_and_slow(
            ["windows"],
            [
                "windows",
                "eras",
                "eras with gaps",
                "a tenth unknown",
                "windows by overlap",
                "late starts by overlap",
                "random weights",
            ],
        ),
    )
    param_names = ("pattern",)

    def setup(self, pattern: str) -> None:
        self.matrix, self.weights = partly_known(pattern)

    def time_repair(self, _: str = "") -> None:
        simcalib.nearest_correlation(self.matrix, weights=self.weights, progress=False)

    def track_time_in_plain_repairs(self, _: str) -> float:
        """Those have zeros for the unknown entries. Target: at most 30."""
        plain = np.nan_to_num(self.matrix)
        return relative_time(self.time_repair, lambda: simcalib.nearest_correlation(plain))


@slow
class InterruptedRepair:
    def seconds_late(self, matrix: np.ndarray, delay: float) -> float:
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.perf_counter()
        with contextlib.suppress(KeyboardInterrupt):
            simcalib.nearest_correlation(matrix, progress=False)
        late = time.perf_counter() - start - delay
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join(0 if thread.daemon else None)
        return late

    def track_seconds_until_ctrl_c_is_noticed(self) -> float:
        """The worst of eight moments, at n = 3,000. Target: at most 1."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        matrix = np.cos(np.outer(*[np.arange(3000.0)] * 2))
        return max(self.seconds_late(matrix, delay) for delay in np.geomspace(0.1, 12, 8))


@slow
class IndexMatrix:
    """4,800 candidates and 200 queries on sift, with half missing."""

    params = ([False, True],)
    param_names = ("joint",)

    def setup(self, _: bool) -> None:
        self.candidates, self.queries, self.truth = split(load("sift"), 4800, 0.5)
        self.index = simcalib.Index(self.candidates, "projection")

    def time_matrix(self, joint: bool) -> None:
        self.index.matrix(self.queries, joint)

    def peakmem_matrix(self, joint: bool) -> None:
        self.index.matrix(self.queries, joint)

    def track_error(self, joint: bool) -> float:
        raw, truth = (
            simcalib.masked_cosine(np.vstack([self.candidates, rows]))
            for rows in (self.queries, self.truth)
        )
        return relative_error(self.index.matrix(self.queries, joint), raw, truth)


@slow
class CompleteCosine:
    params = (["1 x 1", "1 x 5000", "100 x 100", "1000 x 5000", "5000 alone"], ["f4", "f8"])
    param_names = ("rows", "dtype")

    def setup(self, rows: str, dtype: str) -> None:
        rng = np.random.default_rng(0)
        sizes = [int(n) for n in rows.split() if n.isdigit()]
        self.arguments = [rng.random((n, 128)).astype(dtype) for n in sizes]

    def time_cosine_similarity(self, *_: str) -> None:
        simcalib.cosine_similarity(*self.arguments)

    def track_time_over_scikit_learn(self, *_: str) -> float:
        """Target: at most 1."""
        return relative_time(
            self.time_cosine_similarity, lambda: sklearn_cosine(*self.arguments), duration=1
        )


@slow
class GappyMatrix:
    """300 rows with half missing, and some complete ones: the rule of cosine_similarity."""

    params = (list(SEARCH_SETS), [10, 50, 200])
    param_names = ("data", "complete")

    def setup(self, data: str, n: int) -> None:
        self.complete, gappy, truth = split(load(data), n, 0.5, 300)
        self.rows, truth = np.vstack([self.complete, gappy]), np.vstack([self.complete, truth])
        self.raw, self.truth = (
            simcalib.masked_cosine(self.rows),
            unit_rows(truth) @ unit_rows(truth).T,
        )

    def error_of(self, estimator: str) -> float:
        index = simcalib.Index(self.complete, estimator)
        return relative_error(index.matrix(self.rows[len(index) :]), self.raw, self.truth)

    def track_repair(self, *_: object) -> float:
        return relative_error(simcalib.nearest_correlation(self.raw), self.raw, self.truth)

    def track_projection(self, *_: object) -> float:
        return self.error_of("projection")

    def track_gaussian(self, *_: object) -> float:
        return self.error_of("gaussian")

    def track_cosine_similarity(self, *_: object) -> float:
        return relative_error(simcalib.cosine_similarity(self.rows), self.raw, self.truth)
