"""Factors that bring the variances which a model claims in line with its errors on trials."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._io.container import require
from .._kernels import Floats, Mask
from .._metrics.base import Metric
from .filler import Filler, Neighbors, some_of
from .uncertainty import (
    COVERAGE,
    REACH,
    Errors,
    candidate_errors,
    deviations_of,
    query_errors,
    share_out,
)

# The trials are grouped by the share of the row that is missing.
MOST_GROUPS, TRIALS_PER_GROUP = 4, 128
# A trial's covariance costs about d^3 / 10, so for wide data only some of a group's are made.
GUESS_BUDGET = 1 << 33
LEAST_GUESSES = 48


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """Each row of `table` is a share missing and three factors, which are linear between shares.

    The first is for the variance of a fill, and the second for a row's errors where they enter a
    score. The third is how much more that is than if the errors were independent.
    """

    table: Floats = field(default_factory=lambda: np.ones((1, 4)))

    def of_fills(self, shares: Floats) -> Floats:
        return self._at(shares, 1)

    def of_scores(self, shares: Floats) -> Floats:
        return self._at(shares, 2)

    def of_dependence(self, shares: Floats) -> Floats:
        return self._at(shares, 3)

    def _at(self, shares: Floats, column: int) -> Floats:
        return np.asarray(np.interp(shares, self.table[:, 0], self.table[:, column]))

    @classmethod
    def restore(cls, table: Any) -> Self:
        require(len(table) and table.shape[1:] == (4,) and table.min() >= 0, "calibration")
        require(np.isfinite(table).all(), "calibration")
        return cls(table)


def calibrate(
    filler: Filler,
    metric: Metric,
    truth: Floats,
    hidden: Mask,
    neighbors: Neighbors,
    references: Floats,
) -> Calibration:
    """From scaled rows that the model has not seen, with the `hidden` entries taken out.

    The rows may have gaps besides. Nothing is known of the errors there, so they count as none.
    """
    n, d = truth.shape
    if n == 0:
        return Calibration()
    trials = np.where(hidden, np.nan, truth)
    shares = np.isnan(trials).mean(axis=1)
    filled = trials.copy()
    deviations = np.where(hidden, filler.fill(filled, neighbors), 0)
    true_rows = np.where(hidden, truth, filled)
    misses = np.abs(filled - true_rows)
    metric.kernel.normalize(true_rows)

    def score_trial(i: int) -> Floats:
        guess = filler.guess(trials[i], some_of(neighbors, slice(i, i + 1)), metric)
        scores = metric.measure(guess.vector, references)
        variances = share_out(np.isnan(trials[i]) * guess.covariance.trace(), references)
        if_independent = candidate_errors(metric, references, guess.vector, variances, scores)
        in_all_gaps = query_errors(metric, guess, references, scores)
        known = hidden[i, guess.gaps]
        guess = guess._replace(gaps=guess.gaps[known], covariance=guess.covariance[known][:, known])
        dependence = in_all_gaps.along.sum() / (if_independent.along.sum() or np.nan)
        return np.array(
            [
                *np.outer([dependence, guess.length], np.ones(len(scores))),
                scores,
                metric.measure(true_rows[i], references),
                *query_errors(metric, guess, references, scores),
            ]
        )

    table = []
    n_groups = int(np.clip(n // TRIALS_PER_GROUP, 1, MOST_GROUPS))
    for group in np.array_split(np.argsort(shares, kind="stable"), n_groups):
        counts = deviations[group] > 0
        ratios = misses[group][counts] / deviations[group][counts]
        of_fills = (np.quantile(ratios, COVERAGE) / REACH) ** 2 if len(ratios) else 1.0
        some = group[:: -(-len(group) // max(LEAST_GUESSES, GUESS_BUDGET // d**3))]
        ratios, lengths, scores, true_scores, *errors = np.hstack([score_trial(i) for i in some])
        of_scores = _covering_factor(metric, scores, lengths, true_scores, Errors(*errors))
        ratios = ratios[np.isfinite(ratios)]
        table.append(
            [shares[group].mean(), of_fills, of_scores, ratios.mean() if len(ratios) else 1]
        )
    return Calibration(np.array(table))


def _covering_factor(
    metric: Metric, scores: Floats, lengths: Floats, true_scores: Floats, errors: Errors
) -> float:
    """By bisection of its logarithm."""
    misses = np.abs(true_scores - scores * lengths)
    low, high = 1e-3, 1e3
    for _ in range(10):
        middle = (low * high) ** 0.5
        reach = REACH * deviations_of(metric, scores, lengths, errors.times(middle))
        low, high = (middle, high) if np.mean(misses <= reach) < COVERAGE else (low, middle)
    return float((low * high) ** 0.5)
