"""Tables with more columns than rows, on one thread."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.impute import KNNImputer
from threadpoolctl import threadpool_limits

import simcalib
from simcalib.sklearn import PCA

from .datasets import data_file, hide
from .measures import K, peak_bytes, recall_of_ids, relative_time, seconds
from .tiers import always_and_slow, slow

TABLES = ["proteins", "hapmap", "mice_genotypes"]


def wide_table(name: str) -> tuple[np.ndarray, np.ndarray]:
    """With its own gaps, and with 30% more."""
    rows = np.load(data_file(name))["X"].astype(np.float32)
    rows = rows[:, np.isnan(rows).mean(axis=0) < 0.3]
    return rows, hide(rows, 0.3, np.random.default_rng(1))


def soft_impute(gappy: np.ndarray) -> np.ndarray:
    """The recipe of Mazumder, Hastie and Tibshirani (2010) on standardised columns, down a path of
    thresholds. It stops where a twentieth of the entries, held out, are filled best."""
    means, deviations = np.nanmean(gappy, axis=0), np.nanstd(gappy, axis=0).clip(1e-9)
    given = (gappy - means) / deviations
    training = hide(given, 0.05, np.random.default_rng(0))

    def step(rows: np.ndarray, fit: np.ndarray, threshold: float) -> tuple[np.ndarray, float]:
        filled = np.where(np.isnan(rows), fit, rows)
        values, vectors = np.linalg.eigh(filled @ filled.T)
        sizes = np.sqrt(values.clip(1e-12))
        return vectors * (1 - threshold / sizes).clip(0) @ vectors.T @ filled, sizes[-1]

    fit, least = np.zeros_like(given), np.inf
    threshold = step(training, fit, 0)[1]
    while True:
        tried = fit
        for _ in range(5):
            tried = step(training, tried, 0.6 * threshold)[0]
        if (loss := np.nanmean((tried - given)[np.isnan(training)] ** 2)) > 0.998 * least:
            break
        fit, least, threshold = tried, loss, 0.6 * threshold
    for _ in range(5):
        fit = step(given, fit, threshold)[0]
    return np.where(np.isnan(gappy), fit * deviations + means, gappy)


FILLERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "complete": simcalib.complete,
    "KNNImputer": lambda gappy: KNNImputer(n_neighbors=10).fit_transform(gappy),
    "softImpute": soft_impute,
}


def error_of(filled: np.ndarray, own: np.ndarray, gappy: np.ndarray) -> float:
    """As a share of mean fill's."""
    hidden = np.isnan(gappy) & ~np.isnan(own)
    ours, means = (np.mean((x - own)[hidden] ** 2) for x in (filled, np.nanmean(gappy, axis=0)))
    return float(np.sqrt(ours / means))


def recall_of(found: np.ndarray, own: np.ndarray) -> float:
    whole = np.where(np.isnan(own), np.nanmean(own, axis=0), own)
    distances = cdist(whole[:200], whole)
    np.fill_diagonal(distances, np.inf)
    return recall_of_ids(found[:200], np.argsort(distances, kind="stable")[:, :K])


class WideAccuracy:
    params = (always_and_slow(TABLES[:1], TABLES),)
    param_names = ("data",)
    unit = "ratio"
    timeout = 900

    def track_error(self, data: str) -> float:
        """Target: at most 0.75, 0.825 and 0.47."""
        own, gappy = wide_table(data)
        return error_of(simcalib.complete(gappy), own, gappy)

    @slow
    def track_error_of_soft_impute(self, data: str) -> float:
        own, gappy = wide_table(data)
        return error_of(soft_impute(gappy), own, gappy)

    def track_recall(self, data: str) -> float:
        """Target: at least 0.78, 0.58 and 0.96."""
        own, gappy = wide_table(data)
        return recall_of(simcalib.knn(gappy, metric="euclidean")[1], own)


@slow
class WideSpeed:
    params = (TABLES, ["complete", "knn"])
    param_names = ("data", "call")
    unit = "ratio"
    timeout = 900

    def track_over_the_peer(self, data: str, call: str) -> float:
        """Target: at most 3 and 1 times KNNImputer; and for the last table, 80 products."""
        gappy = wide_table(data)[1]
        ours = {"complete": simcalib.complete, "knn": partial(simcalib.knn, metric="euclidean")}
        peer = partial(FILLERS["KNNImputer"], gappy)
        if data == TABLES[-1]:
            peer = partial(np.matmul, np.nan_to_num(gappy), np.nan_to_num(gappy).T.copy())
        with threadpool_limits(1):
            return seconds(partial(ours[call], gappy)) / min(seconds(peer), seconds(peer))


@slow
class WideScaling:
    unit = "ratio"
    timeout = 900

    def track_copies_at_peak(self) -> float:
        """Target: at most 8."""
        gappy = wide_table(TABLES[-1])[1]
        return peak_bytes(partial(simcalib.complete, gappy)) / gappy.nbytes

    def track_ten_times_the_columns(self) -> float:
        """Target: at most 12."""
        gappy = wide_table("hapmap")[1]
        calls = (partial(simcalib.complete, own) for own in (gappy, gappy[:, ::10].copy()))
        return relative_time(*calls, duration=0, min_rounds=1)


@slow
class Relatives:
    """hapmap with only its own gaps, on the chromosomes up to 22."""

    unit = "ratio"

    def setup(self) -> None:
        self.data = np.load(data_file("hapmap"))
        self.rows = self.data["X"][:, self.data["chrom"] <= 22].astype(np.float32)

    def track_parents_among_the_closest_pairs(self) -> int:
        """Of 119. Target: the 102 of "masked"."""
        names, fathers, mothers = (self.data[key] for key in ("samples", "father", "mother"))
        distances, ids = simcalib.knn(self.rows, metric="euclidean")
        first = np.repeat(np.arange(len(ids)), K)
        pairs = np.sort([first, ids.ravel()], axis=0).T[np.argsort(distances.ravel())]
        closest = list(dict.fromkeys(map(tuple, pairs)))[:119]
        return sum(
            names[a] in (fathers[b], mothers[b]) or names[b] in (fathers[a], mothers[a])
            for a, b in closest
        )

    def track_over_masked(self) -> float:
        """Target: at most 10."""
        search = partial(simcalib.knn, self.rows, metric="euclidean")
        return relative_time(search, partial(search, estimator="masked"))


@slow
class PoorSamples:
    unit = "ratio"

    def track_distance_from_the_centre(self) -> float:
        """In 2 components of hapmap, where every fourth row loses 90%. Target: 0.9 to 1.1."""
        rows = wide_table("hapmap")[0]
        rows[::4] = hide(rows[::4], 0.9, np.random.default_rng(1))
        radii = np.linalg.norm(PCA(2).fit_transform(rows), axis=1)
        return float(radii[::4].mean() / np.delete(radii, slice(0, None, 4)).mean())
