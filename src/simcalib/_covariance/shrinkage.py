"""Shrinkage towards equal correlations, and its choice on held-out rows.

Its strength is a number of complete prior rows that have the target's covariance. Beside n real
ones, that is the share n_prior / (n + n_prior); and it holds for any number of real rows, so what
is chosen on some of them serves all.
"""

from collections.abc import Callable

import numpy as np

from .._kernels import Floats, Ids, Mask
from .._model.columns.moments import Moments
from .._model.holdout.choice import search_weight
from .._model.holdout.copies import folds
from .pairs import pearson_pairs

# The target's least eigenvalue is at least this.
TARGET_ROOM = 0.01
LEAST_PRIOR = 1.0
MOST_SHARE = 0.99
N_FOLDS = 5
MOST_ROWS = 10_000
# Folds are tried for as long as their rows times d^2, and 5 d^3 for each, add up to less than this.
FOLDS_BUDGET = 1e9
# A held-out pair needs this many rows to count, and a fold this many in all.
LEAST_OVERLAP, LEAST_FOLD = 4, 8
SEARCH_STEP = 2.5
CLEAR_DISTANCE = 4

# Takes standard rows, and gives their correlations for any strength.
Learner = Callable[[Floats], Callable[[float], Floats]]


def equal_correlations(correlations: Floats, overlaps: Ids) -> Floats:
    """The target: their mean, with each known pair counted by its overlap."""
    d = len(correlations)
    counts = _off_diagonal(correlations) * overlaps
    mean = np.sum(np.nan_to_num(correlations) * counts) / max(1, counts.sum())
    target = np.full((d, d), valid_equal_correlation(mean, d))
    np.fill_diagonal(target, 1)
    return target


def valid_equal_correlation(wanted: float, d: int) -> float:
    return float(np.clip(wanted, (TARGET_ROOM - 1) / max(1, d - 1), 1 - TARGET_ROOM))


def _off_diagonal(correlations: Floats) -> Mask:
    """Where they are known."""
    return np.asarray(~np.isnan(correlations) & ~np.eye(len(correlations), dtype=bool))


def first_guess(correlations: Floats, overlaps: Ids, target: Floats, n_rows: int) -> float:
    """The share of the correlations' scatter about the target that sampling would explain."""
    known = _off_diagonal(correlations)
    found, counts = correlations[known], overlaps[known]
    noise = np.sum(1 - target[known] ** 2)  # counts times the variances, at most
    share = min(0.5, noise / max(np.sum(counts * (found - target[known]) ** 2), 1e-300))
    typical = counts.mean() if len(counts) else n_rows
    return max(LEAST_PRIOR, float(typical * share / (1 - share)))


def choose_prior(rows: Floats, learner: Learner, guess: float, n_threads: int) -> float:
    """The strength with the least squared error of the correlations, as held-out rows give them.

    Their likelihood would ask for several times more, which flattens real correlations and does
    not lower a portfolio's risk.
    """
    trials = []
    for training, held_out in _folds(rows):
        pairs = pearson_pairs(held_out, Moments.of(held_out), n_threads)
        counts = _off_diagonal(pairs.correlations) * (pairs.overlaps >= LEAST_OVERLAP)
        if counts.any():
            # Olkin and Pratt's correction: few rows understate a correlation.
            r, spare = np.nan_to_num(pairs.correlations), np.maximum(pairs.overlaps - 3, 1)
            trials.append((learner(training), r + r * (1 - r * r) / (2 * spare), counts * spare))
    if not trials:
        return guess

    def loss(n_prior: float) -> float:
        return sum(np.sum(counts * (fit(n_prior) - truth) ** 2) for fit, truth, counts in trials)

    limits = LEAST_PRIOR, max(guess, len(rows) * MOST_SHARE / (1 - MOST_SHARE))
    return search_weight(loss, guess, (SEARCH_STEP,), limits, 0, interpolates=True)


def most_share(likeliest: Floats, target: Floats, overlaps: Ids) -> float:
    """Where gaps depend on other columns, held-out pairs have the target's own bias, and ask for
    too much of it. Sampling then explains only this share of the distance from the target."""
    noise = 2 * np.count_nonzero(overlaps)  # counts times the variances, at most
    distance = np.sum(overlaps * (likeliest - target) ** 2)
    return float(noise / distance) if distance > CLEAR_DISTANCE * noise else 1.0


def _folds(rows: Floats) -> list[tuple[Floats, Floats]]:
    """The training rows and the held-out ones, for as many folds as are affordable."""
    rows, numbers = folds(rows, N_FOLDS, LEAST_FOLD, MOST_ROWS)
    n, d = rows.shape
    n_tried = int(np.clip(FOLDS_BUDGET // (d * d * (n + 5 * d)), 1, N_FOLDS))
    split = [(rows[numbers != k], rows[numbers == k]) for k in range(n_tried)]
    return [parts for parts in split if all(map(len, parts))]
