"""Finds the columns that the others do not predict.

Lowering a rank moves every gap as far as helps, also in a column that is mostly noise. There the
mean is the better guess. So some observed entries are hidden and filled again, and a column that
comes back badly has its fills shrunk by the slope of the truth on them.
"""

import numpy as np

from .._kernels import Floats
from .._model.columns.moments import ENOUGH
from .._model.holdout.split import HIDDEN_SHARE, hide_entries
from .dictionary import MOST_ATOMS, N_ATOMS, Dictionary
from .mercer import Mercer

# As a share of the error of the mean.
BAD_ERROR = 0.75


def column_weights(
    table: Floats, filled: Floats, mercer: Mercer, rng: np.random.Generator
) -> Floats:
    """For each column, the factor of its standardised fills."""
    order = rng.permutation(len(table))
    n_atoms = min(N_ATOMS, len(table) // 2)
    if n_atoms < ENOUGH:
        return np.ones(table.shape[1])
    probes = table[np.resize(order[n_atoms:], min(MOST_ATOMS, 2 * len(table)))]
    hidden = hide_entries(probes, rng, HIDDEN_SHARE)
    again = Dictionary(filled[order[:n_atoms]], mercer).fill(np.where(hidden, np.nan, probes))
    guess, truth = np.where(hidden, again, 0), np.where(hidden, probes, 0)

    is_bad = np.sum((guess - truth) ** 2, axis=0) > BAD_ERROR * np.sum(truth**2, axis=0)
    slopes = np.sum(guess * truth, axis=0) / (np.sum(guess**2, axis=0) + 1e-12)
    return np.where(is_bad & (hidden.sum(axis=0) >= ENOUGH), slopes.clip(0, 1), 1)
