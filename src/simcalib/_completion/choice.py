"""The method "auto", which hides some observed entries and sees which method restores them."""

from dataclasses import replace

import numpy as np

from .._kernels import Floats
from .._model.holdout import hide_entries
from .conditional import Conditional
from .method import Method, Settings
from .polynomial import Spectral
from .spectral import MAX_BLOCK_ROWS

CHALLENGER = "pmc-w"
# Its steps cost n^2 (n + d). It is tried if that is at most this, and on at most this many rows.
MOST_WORK = 1.1 * MAX_BLOCK_ROWS**3
TRIAL_ROWS = 512
# This many entries are hidden, within these shares of the observed ones.
HIDDEN_ENTRIES, HIDDEN_SHARES = 200, (0.08, 0.15)
LEAST_HIDDEN = 5


def is_worth_trying(shape: tuple[int, int], settings: Settings) -> bool:
    n, d = shape
    return not settings.needs_spread and n <= MAX_BLOCK_ROWS and n * n * (n + d) <= MOST_WORK


def challenger_wins(table: Floats, settings: Settings) -> bool:
    """It is standardised, and its rows are in random order."""
    truth = table[:TRIAL_ROWS]
    is_observed = ~np.isnan(truth)
    share = np.clip(HIDDEN_ENTRIES / max(1, is_observed.sum()), *HIDDEN_SHARES)
    hidden = hide_entries(truth, share, settings.rng)
    hidden &= (is_observed & ~hidden).any(axis=1, keepdims=True)
    hidden &= (is_observed & ~hidden).any(axis=0)
    if hidden.sum() < LEAST_HIDDEN:
        return False
    trial = np.where(hidden, np.nan, truth)

    def error(method: Method) -> float:
        filled = method.fill(trial) if method.filled is None else method.filled
        return float(np.sum((filled - truth)[hidden] ** 2))

    challenger = Spectral(trial, replace(settings, method=CHALLENGER))
    return error(challenger) < error(Conditional(trial, settings))
