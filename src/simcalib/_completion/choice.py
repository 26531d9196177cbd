"""The trial of a polynomial method by "auto", for a small table that neighbours find curved."""

import numpy as np

from .._kernels import Floats
from .._kernels.model.spectral import MercerSpectrum
from .._model.holdout.choice import tempered, wins
from .._model.holdout.split import HoldOut, hide_entries
from .._runtime.progress import tick
from .conditional import Conditional
from .mercer import Mercer
from .method import Settings
from .spectral import warm_start

CHALLENGER = "pmc-w"
# It is tried if the neighbours save this share of the squared error, and taken if it saves that
# share of what they leave.
CURVED_SAVING, WINNING_SAVING = 0.3, 0.5
TRIAL_ROWS, TRIAL_STEPS = 160, 70


def challenger_wins(standard: Floats, settings: Settings) -> bool:
    """Whether it fills hidden entries of the first standard rows (n, d) far better than "local"."""
    rows, rng = standard[:TRIAL_ROWS], np.random.default_rng([settings.seed, 2])
    holdout = HoldOut.of(rows, hide_entries(rows, rng))
    blind = holdout.blind(rows)
    mercer = Mercer.of(blind.shape[1], settings.degree, settings.width)
    spectrum = MercerSpectrum(len(blind), blind.shape[1], *mercer)
    curved = warm_start(blind, spectrum, mercer, TRIAL_STEPS, rng, tick)[0]
    usual = Conditional(blind, settings).fill(blind)
    ours, theirs = (holdout.squares(filled[holdout.rows]) for filled in (curved, usual))
    gain = -np.log1p(-WINNING_SAVING)
    return wins(tempered(ours, theirs), tempered(theirs, theirs), gain, deviations=0)
