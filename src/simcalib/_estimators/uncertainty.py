"""How far a score may be off, from how far the two rows behind it may be."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels import Floats, Ids
from .._metrics.base import Metric
from .._model.base import Posterior
from .._model.gaussian.gap_covariance import GapCovariance
from .._model.holdout.error_bars import COVERAGE, REACH, VarianceFactors
from .._model.holdout.validation import Validation

# The coefficient of variation of a row's squared error that the model does not account for.
SCALE_VARIATION = 0.5
# Trials are scored against this many rows, which also show how the columns vary.
N_REFERENCES = 64
# A trial's covariance costs about d^3 / 10, so for wide data only some of a group's are made.
GUESS_BUDGET = 1 << 30
LEAST_GUESSES = 48


class Guess(NamedTuple):
    """One row's posterior, as the metric encodes it."""

    vector: Floats
    length: float  # its embedding is the vector times this
    gaps: Ids
    covariance: GapCovariance  # of its errors at the gaps

    @classmethod
    def of(cls, posterior: Posterior, metric: Metric) -> "Guess":
        block = posterior.filled[None].copy()
        units = posterior.units * metric.kernel.normalize(block)
        covariance = posterior.covariance.scaled(units)
        return cls(block[0], posterior.length, posterior.gaps, covariance)


class Errors(NamedTuple):
    """Of the rows behind some scores; see `Metric.truth_given`."""

    along: Floats
    square: Floats
    square_variance: Floats

    def times(self, factor: Floats | float) -> "Errors":
        return Errors(factor * self.along, factor * self.square, factor**2 * self.square_variance)


def query_errors(metric: Metric, guess: Guess, rows: Floats, scores: Floats) -> Errors:
    slopes = metric.slopes(guess.vector[guess.gaps], rows[:, guess.gaps], scores[:, None])
    along = guess.covariance.quadratic_form(slopes)
    square = np.full(len(rows), guess.covariance.trace())
    return Errors(
        along, square, 2 * guess.covariance.squared_norm() + (SCALE_VARIATION * square) ** 2
    )


def candidate_errors(
    metric: Metric, vectors: Floats, rows: Floats, variances: Floats, scores: Floats
) -> Errors:
    """A stored row keeps no covariance, so its errors count as independent."""
    slopes = metric.slopes(rows, vectors, scores[:, None])
    square = np.broadcast_to(variances.sum(axis=-1), scores.shape)
    square_variance = 2 * np.sum(variances**2, axis=-1) + (SCALE_VARIATION * square) ** 2
    return Errors(np.sum(slopes * slopes * variances, axis=1), square, square_variance)


def share_out(totals: Floats, typical: Floats) -> Floats:
    """Each row's total variance, given at each of its gaps, in proportion to the columns' own."""
    weights = (totals > 0) * (typical + np.finfo(float).tiny)
    sums = weights.sum(axis=-1, keepdims=True)
    return np.asarray(totals * (weights / np.where(sums > 0, sums, 1)))


def deviations_of(metric: Metric, scores: Floats, reported: Floats, errors: Errors) -> Floats:
    """`scores` are those of the fills. Those `reported` differ from the mean score by b. The 90%
    quantile of |N(b, s^2)| is |b| + s (1.28 + 0.36 exp(-3.3 |b| / s)), to within 1%."""
    mean, variance = metric.truth_given(scores, *errors)
    bias, spread = np.abs(mean - reported), np.sqrt(variance)
    ratio = np.divide(bias, spread, out=np.zeros(bias.shape), where=spread > 0)
    return np.asarray((bias + spread * (1.2816 + 0.3633 * np.exp(-3.3 * ratio))) / REACH)


class StoredRows(NamedTuple):
    """Some of them. The variances are None if none was filled."""

    rows: Floats
    variances: Floats | None = None  # of each entry
    dependence: Floats | float = 1.0  # as in `VarianceFactors`


def score_deviations(
    metric: Metric, guess: Guess, factor: float, stored: StoredRows, reported: Floats | None
) -> Floats:
    """Of a query's scores for some rows. `factor` corrects its covariance. The scores
    `reported` are given if the rows have axes."""
    rows, variances, dependence = stored
    scores = metric.measure(guess.vector, rows)
    errors = query_errors(metric, guess, rows, scores).times(factor)
    if variances is not None:
        more = candidate_errors(metric, guess.vector, rows, variances, scores)
        both = variances[:, guess.gaps] @ guess.covariance.diagonal() * factor  # of <e, e'>
        more = more._replace(along=(more.along + both) * dependence)
        errors = Errors(*map(np.add, errors, more))
    return deviations_of(
        metric, scores, scores * guess.length if reported is None else reported, errors
    )


def factors_for_scores(
    validation: Validation[Any], of_fills: VarianceFactors, metric: Metric, references: Floats
) -> VarianceFactors:
    """The model's own factors for fills, and beside them those for this metric."""
    trials, factors = validation.trials, VarianceFactors(of_fills.table.copy())
    queries = trials.queries()
    typical = references.var(axis=0)

    def score_trial(i: int) -> Floats:
        posterior = validation.posterior(i)
        metric.kernel.normalize(
            truth := np.where(trials.hidden[i], trials.truth[i], posterior.filled[None])
        )
        guess = Guess.of(posterior, metric)
        scores = metric.measure(guess.vector, references)
        variances = share_out(np.isnan(queries[i]) * guess.covariance.trace(), typical)
        if_independent = candidate_errors(metric, references, guess.vector, variances, scores)
        in_all_gaps = query_errors(metric, guess, references, scores)
        known = trials.hidden[i, guess.gaps]
        guess = guess._replace(gaps=guess.gaps[known], covariance=guess.covariance.among(known))
        dependence = in_all_gaps.along.sum() / (if_independent.along.sum() or np.nan)
        return np.array(
            [
                *np.outer([dependence, guess.length], np.ones(len(scores))),
                scores,
                metric.measure(truth[0], references),
                *query_errors(metric, guess, references, scores),
            ]
        )

    most = max(LEAST_GUESSES, GUESS_BUDGET // queries.shape[1] ** 3)
    for row, group in zip(factors.table, validation.groups() if trials else (), strict=False):
        found = np.hstack([score_trial(i) for i in group[:: -(-len(group) // most)]])
        ratios, lengths, scores, true_scores, *errors = found
        row[2] = _covering_factor(metric, scores, lengths, true_scores, Errors(*errors))
        row[3] = ratios[np.isfinite(ratios)].mean() if np.isfinite(ratios).any() else 1
    return factors


def _covering_factor(
    metric: Metric, scores: Floats, lengths: Floats, true_scores: Floats, errors: Errors
) -> float:
    """By bisection of its logarithm."""
    misses = np.abs(true_scores - scores * lengths)
    low, high = 1e-3, 1e3
    for _ in range(10):
        middle = (low * high) ** 0.5
        reach = REACH * deviations_of(metric, scores, scores * lengths, errors.times(middle))
        low, high = (middle, high) if np.mean(misses <= reach) < COVERAGE else (low, middle)
    return float((low * high) ** 0.5)
