"""The trial of a polynomial method by "auto", for a small table that neighbours find curved."""

import numpy as np

from .._kernels import Floats
from .._kernels.model.spectral import MercerSpectrum
from .._model.holdout.split import HoldOut, hide_entries
from .._runtime.progress import tick
from .conditional import Conditional
from .mercer import Mercer
from .method import Settings
from .spectral import DEFAULT_STEPS, warm_start

CHALLENGER = "pmc-w"
# It is tried if the neighbours save this share of the hold-out's loss.
CURVED_SAVING = 1 / 3
TRIAL_ROWS = 160


def challenger_wins(standard: Floats, settings: Settings) -> bool:
    """Whether it halves the squared error of "local" on the first standard rows (n, d)."""
    rows, rng = standard[:TRIAL_ROWS], np.random.default_rng([settings.seed, 2])
    holdout = HoldOut.of(rows, hide_entries(rows, rng))
    blind = holdout.blind(rows)
    mercer = Mercer.of(blind.shape[1], settings.degree, settings.width)
    spectrum = MercerSpectrum(len(blind), blind.shape[1], *mercer)
    curved = warm_start(blind, spectrum, mercer, DEFAULT_STEPS // 2, rng, tick)[0]
    usual = Conditional(blind, settings).fill(blind)
    ours, theirs = (holdout.squares(filled[holdout.rows]) for filled in (curved, usual))
    # One row that is stuck after so few steps must not decide.
    return bool(2 * np.minimum(ours, theirs.max(initial=0)).sum() < theirs.sum())
