"""`correlation` and `covariance`: accuracy, use in a portfolio, and speed."""

import numpy as np
import pandas as pd
from sklearn.covariance import LedoitWolf

import simcalib

from .datasets import hide, late_returns, load
from .measures import correlations_of, relative_time
from .tiers import always_and_slow, slow


def repaired(rows: np.ndarray) -> np.ndarray:
    frame = pd.DataFrame(rows)
    correlations = simcalib.nearest_correlation(frame.corr(), min_eigenvalue=1e-4, progress=False)
    return correlations.to_numpy() * np.outer(frame.std(), frame.std())


def mean_fill(rows: np.ndarray) -> np.ndarray:
    return LedoitWolf().fit(np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows)).covariance_


WAYS = {
    "em": lambda rows: simcalib.covariance(rows, progress=False),
    "pairwise": lambda rows: simcalib.covariance(rows, "pairwise", progress=False),
    "pandas, repaired": repaired,
    "mean fill, Ledoit-Wolf": mean_fill,
}


def rms_error(covariance: np.ndarray, whole: np.ndarray) -> float:
    return float(np.sqrt(np.mean((correlations_of(covariance) - np.corrcoef(whole.T)) ** 2)))


class Portfolio:
    """Targets for "em": errors of 0.0374 and 0.0352, and volatilities of 0.140 and 0.105."""

    params = (always_and_slow([100], [100, 452]), list(WAYS))
    param_names = ("stocks", "way")

    def setup(self, d: int, way: str) -> None:
        gappy, self.whole, self.later = late_returns(d)
        self.covariance = WAYS[way](gappy)
        self.holdings = np.linalg.solve(self.covariance, np.ones(d))
        self.holdings /= self.holdings.sum()

    def track_error(self, *_: object) -> float:
        return rms_error(self.covariance, self.whole)

    def track_later_volatility(self, *_: object) -> float:
        """Of the portfolio of least variance, for a year."""
        return float(np.std(self.later @ self.holdings) * np.sqrt(252))

    def track_later_volatility_over_predicted(self, *_: object) -> float:
        predicted = np.sqrt(252 * self.holdings @ self.covariance @ self.holdings)
        return self.track_later_volatility() / float(predicted)


@slow
class OtherTables:
    """300 rows with 40% hidden, against the correlations of all the table's complete rows."""

    params = (["bfi", "mice_protein", "satimage", "sift"], list(WAYS))
    param_names = ("data", "way")

    def track_error(self, data: str, way: str) -> float:
        """The mean of five draws."""
        rows = load(data)
        rows = rows[~np.isnan(rows).any(axis=1)]
        rows /= rows.std(axis=0)
        rng = np.random.default_rng(0)
        samples = [hide(rng.choice(rows, 300, replace=False), 0.4, rng) for _ in range(5)]
        return float(np.mean([rms_error(WAYS[way](sample), rows) for sample in samples]))


class BadCells:
    """30 stocks, with 15% gaps and a share of the cells off by 0.4 either way."""

    params = ([0.0, 0.01], [False, True])
    param_names = ("bad", "robust")

    def track_relative_error(self, bad: float, robust: bool) -> float:
        """In the Frobenius norm, against the clean whole table's. Target if robust: under 0.16."""
        whole, rng = load("stocks")[:, :30], np.random.default_rng(0)
        rows = hide(whole, 0.15, rng)
        rows += (rng.random(rows.shape) < bad) * rng.choice([-0.4, 0.4], rows.shape)
        found, truth = simcalib.covariance(rows, robust=robust, progress=False), np.cov(whole.T)
        return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


class ReturnsSpeed:
    def setup(self) -> None:
        self.frame = pd.DataFrame(late_returns(452)[0])

    def time_covariance(self) -> None:
        simcalib.covariance(self.frame, progress=False)

    def track_time_over_pandas_corr(self) -> float:
        """Target: at most 5."""
        return relative_time(self.time_covariance, self.frame.corr, duration=6)


class PairsSpeed:
    """5,000 x 1,000, with 20% gaps."""

    timeout = 300

    def setup(self) -> None:
        rng = np.random.default_rng(0)
        self.rows = hide(rng.normal(size=(5000, 1000)), 0.2, rng)

    def time_pairs(self) -> None:
        simcalib.correlation(self.rows, estimator="raw", progress=False)

    @slow
    def track_speedup_over_pandas(self) -> float:
        """Target: at least 15."""
        return 1 / relative_time(self.time_pairs, pd.DataFrame(self.rows).corr)

    @slow
    def track_speedup_over_numbagg(self) -> float:
        """Target: above 1. It gets the faster of the two layouts."""
        import numbagg

        layouts = self.rows.T, np.ascontiguousarray(self.rows.T)
        peers = [lambda columns=columns: numbagg.nancorrmatrix(columns) for columns in layouts]
        return 1 / relative_time(self.time_pairs, *peers)
