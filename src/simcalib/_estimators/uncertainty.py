"""How far a score may be off, from how far the two rows behind it may be."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Floats, Ids
from .._metrics.base import Metric
from .._model.base import Posterior, Trial, some_of
from .._model.gaussian.gap_covariance import GapCovariance
from .._model.holdout.error_bars import REACH, widening

# Trials are scored against this many rows, which also show how the columns vary.
N_REFERENCES = 64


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
    return Errors(along, square, np.full(len(rows), 2 * guess.covariance.squared_norm()))


def candidate_errors(
    metric: Metric, vectors: Floats, rows: Floats, variances: Floats, scores: Floats
) -> Errors:
    """A stored row keeps no covariance, so its errors count as independent."""
    slopes = metric.slopes(rows, vectors, scores[:, None])
    square = np.broadcast_to(variances.sum(axis=-1), scores.shape)
    square_variance = np.broadcast_to(2 * np.sum(variances**2, axis=-1), scores.shape)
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
    return np.asarray(spread * (ratio + 1.2816 + 0.3633 * np.exp(-3.3 * ratio)) / REACH)


class StoredRows(NamedTuple):
    """Some of them. The variances are None if none was filled."""

    rows: Floats
    variances: Floats | None = None  # of each entry
    dependence: Floats | float = 1.0  # as in `ScoreFactors`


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


class ScoreFactors(NamedTuple):
    """What held-out rows say of the errors of scores."""

    widening: float = 1.0  # the factor of their standard deviations
    # How much larger a row's errors are in a score than if they were independent.
    dependence: float = 1.0

    @classmethod
    def of(cls, trial: Trial[Any], metric: Metric, references: Floats, n_threads: int) -> Self:
        """From the trial's scores for the stored rows `references` (r, d)."""
        holdout, typical = trial.holdout, references.var(axis=0)
        factor = trial.widening(n_threads) ** 2
        ratios, dependences = [np.zeros(0)], []
        for i, query in enumerate(holdout.queries()):
            posterior = trial.model.posterior(query, some_of(trial.neighbors, slice(i, i + 1)))
            truth = np.where(holdout.hidden[i], holdout.truth[i], posterior.filled[None])
            metric.kernel.normalize(truth)
            guess = Guess.of(posterior, metric)
            scores = metric.measure(guess.vector, references)
            variances = share_out(np.isnan(query) * guess.covariance.trace(), typical)
            apart = candidate_errors(
                metric, references, guess.vector, variances, scores
            ).along.sum()
            if apart > 0:
                dependences.append(
                    query_errors(metric, guess, references, scores).along.sum() / apart
                )
            # The truth is known only where it was hidden.
            known = holdout.hidden[i, guess.gaps]
            guess = guess._replace(gaps=guess.gaps[known], covariance=guess.covariance.among(known))
            deviations = score_deviations(metric, guess, factor, StoredRows(references), None)
            misses = np.abs(metric.measure(truth[0], references) - scores * guess.length)
            ratios.append(misses[deviations > 0] / deviations[deviations > 0])
        found = widening(np.concatenate(ratios), len(holdout.rows))
        return cls(found, float(np.mean(dependences or 1)))
