"""The method "auto", which hides some observed entries and sees which method restores them."""

from dataclasses import replace

import numpy as np

from .._kernels import Floats, Mask
from .._kernels.lapack import gram
from .._model.holdout.choice import wins
from .._model.holdout.split import hide_entries
from .._model.wide.fitting import is_wide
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
LEAST_HIDDEN = 12
# Two columns are unlinked if no row has both, though by chance so many would.
EXPECTED_ROWS, MOST_UNLINKED = 4, 0.05
# It must win by this share of a standard error.
NOISE_SHARE = 0.5
# A trial leaves some rows too little to tell where on a curve they lie, and those can decide the
# sum of squares. So it wins too if it is far better on the typical entry.
CLEAR_GAIN = 0.5


def is_worth_trying(shape: tuple[int, int], settings: Settings) -> bool:
    n, d = shape
    is_open = not settings.needs_spread and settings.rank is None and not is_wide(n, d)
    return is_open and n <= MAX_BLOCK_ROWS and n * n * (n + d) <= MOST_WORK


def challenger_wins(table: Floats, settings: Settings) -> bool:
    """It is standardised, and its rows are in random order."""
    truth = table[:TRIAL_ROWS]
    is_observed = ~np.isnan(truth)
    if _has_unlinked_columns(is_observed):
        return False
    share = np.clip(HIDDEN_ENTRIES / max(1, is_observed.sum()), *HIDDEN_SHARES)
    hidden = hide_entries(truth, share, settings.rng)
    hidden &= (is_observed & ~hidden).any(axis=1, keepdims=True)
    hidden &= (is_observed & ~hidden).any(axis=0)
    if hidden.sum() < LEAST_HIDDEN:
        return False
    trial = np.where(hidden, np.nan, truth)

    def squares(method: Method) -> Floats:
        filled = method.fill(trial) if method.filled is None else method.filled
        return np.asarray((filled - truth)[hidden] ** 2)

    ours = squares(Spectral(trial, replace(settings, method=CHALLENGER)))
    usual = squares(Conditional(trial, settings))
    typical = np.median(usual) + np.finfo(float).tiny
    logs = np.log(ours + typical), np.log(usual + typical)
    return wins(ours, usual, deviations=NOISE_SHARE) or wins(*logs, CLEAR_GAIN, deviations=3)


def _has_unlinked_columns(is_observed: Mask) -> bool:
    """Hidden entries then say nothing of how a method fills the real gaps."""
    shared = gram(is_observed[:, :TRIAL_ROWS].astype(float))
    expected = np.outer(*[shared.diagonal()] * 2) / len(is_observed)
    return bool(np.sum((shared == 0) & (expected >= EXPECTED_ROWS)) > MOST_UNLINKED * shared.size)
