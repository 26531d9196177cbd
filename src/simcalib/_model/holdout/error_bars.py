"""The one scaling of error bars, which brings a model's deviations in line with held-out errors."""

import numpy as np

from ..._inputs.columns import Columns, name_columns
from ..._kernels import Array, Floats, Mask
from ..._runtime.diagnostics import UndefinedWarning, warn_caller
from ..columns.moments import FEW

# An interval of this many standard deviations each way should cover this share of the truths.
COVERAGE, REACH = 0.9, 1.6449


def widening(ratios: Floats, n_trials: int, usual: float = 1.0) -> float:
    """The factor for standard deviations with which intervals cover as they should.

    `ratios` are the held-out errors' sizes over their deviations, beside which the `usual` factor
    counts as a few more. They come from `n_trials` independent rows or runs.
    """
    if len(ratios) == 0:
        return usual
    level = min(1, COVERAGE * (1 + 1 / n_trials))  # as in conformal prediction
    found = max(float(np.quantile(ratios, level)) / REACH, 1e-3)
    return float(usual * (found / usual) ** (len(ratios) / (len(ratios) + FEW)))


def unbound(deviations: Array, is_scarce: Mask) -> None:
    """A few entries that are all equal say nothing of their column's spread. So a deviation of 0
    becomes infinite at these gaps."""
    deviations[is_scarce & (deviations == 0)] = np.inf


def warn_of_scarce(columns: Mask, labels: Columns | None) -> None:
    """Warn that these columns, if there are any, have too few entries to trust their `std`."""
    if columns.any():
        warn_caller(
            f"fewer than {FEW} distinct rows have an entry in "
            f"{name_columns(np.flatnonzero(columns), labels)}, so the std of those fills may be "
            "too small",
            UndefinedWarning,
        )
