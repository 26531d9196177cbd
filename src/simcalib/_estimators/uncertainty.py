"""How far a score may be off, from how far the two rows behind it may be."""

from typing import NamedTuple

import numpy as np

from .._kernels import Floats
from .._metrics.base import Metric
from .filler import Guess

# An interval of this many standard deviations each way should cover this share of the truths.
COVERAGE, REACH = 0.9, 1.6449
# The coefficient of variation of a row's squared error that the model does not account for.
SCALE_DOUBT = 0.5
# Trials are scored against this many rows, which also show how the columns vary.
N_REFERENCES = 64


class Errors(NamedTuple):
    """Of the rows behind some scores; see `Metric.truth_given`."""

    along: Floats
    square: Floats
    square_variance: Floats

    def times(self, factor: Floats | float) -> "Errors":
        return Errors(factor * self.along, factor * self.square, factor**2 * self.square_variance)


def query_errors(metric: Metric, guess: Guess, rows: Floats, scores: Floats) -> Errors:
    slopes = metric.slopes(guess.vector[guess.gaps], rows[:, guess.gaps], scores[:, None])
    along = np.einsum("ij,ij->i", slopes @ guess.covariance, slopes).clip(0)
    square = np.full(len(rows), guess.covariance.trace())
    return Errors(along, square, 2 * np.sum(guess.covariance**2) + (SCALE_DOUBT * square) ** 2)


def candidate_errors(
    metric: Metric, vectors: Floats, rows: Floats, variances: Floats, scores: Floats
) -> Errors:
    """A stored row keeps no covariance, so its errors count as independent."""
    slopes = metric.slopes(rows, vectors, scores[:, None])
    square = np.broadcast_to(variances.sum(axis=-1), scores.shape)
    square_variance = 2 * np.sum(variances**2, axis=-1) + (SCALE_DOUBT * square) ** 2
    return Errors(np.sum(slopes * slopes * variances, axis=1), square, square_variance)


def share_out(doubts: Floats, references: Floats) -> Floats:
    """Each row's doubt, given at each of its gaps, in proportion to the columns' variances."""
    weights = (doubts > 0) * (references.var(axis=0) + np.finfo(float).tiny)
    totals = weights.sum(axis=-1, keepdims=True)
    return np.asarray(doubts * (weights / np.where(totals > 0, totals, 1)))


def deviations_of(
    metric: Metric, scores: Floats, lengths: Floats | float, errors: Errors
) -> Floats:
    """A score is that of the likeliest rows, which may differ from the mean score by b. The 90%
    quantile of |N(b, s^2)| is |b| + s (1.28 + 0.36 exp(-3.3 |b| / s)), to within 1%."""
    mean, variance = metric.truth_given(scores, *errors)
    bias, spread = np.abs(mean - scores * lengths), np.sqrt(variance)
    ratio = np.divide(bias, spread, out=np.zeros(bias.shape), where=spread > 0)
    return np.asarray((bias + spread * (1.2816 + 0.3633 * np.exp(-3.3 * ratio))) / REACH)


class StoredRows(NamedTuple):
    """Some of them. The variances are None if none was filled."""

    rows: Floats
    variances: Floats | None = None  # of each entry
    dependence: Floats | float = 1.0  # as in `Calibration`


def score_deviations(metric: Metric, guess: Guess, factor: float, stored: StoredRows) -> Floats:
    """Of a query's scores for some rows. `factor` calibrates its covariance."""
    rows, variances, dependence = stored
    scores = metric.measure(guess.vector, rows)
    errors = query_errors(metric, guess, rows, scores).times(factor)
    if variances is not None:
        more = candidate_errors(metric, guess.vector, rows, variances, scores)
        both = variances[:, guess.gaps] @ guess.covariance.diagonal() * factor  # of <e, e'>
        more = more._replace(along=(more.along + both) * dependence)
        errors = Errors(*map(np.add, errors, more))
    return deviations_of(metric, scores, guess.length, errors)
