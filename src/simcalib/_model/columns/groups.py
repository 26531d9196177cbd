"""A column's mean over the other rows of each row's group, which predicts that row's own entry."""

import numpy as np

from ..._kernels import Floats, Ids
from .moments import FEW, Moments, RobustSummary


def are_few(n_groups: int, width: int) -> bool:
    """Whether the means of so many columns nearly tell so many groups apart.

    A regression would then know each group's total, and get an entry exactly by taking the others
    away from that. It would learn nothing of use for a gap. So a mean then includes the row itself.
    """
    return n_groups <= width + FEW


def means_of_others(
    column: Floats, groups: Ids, width: int, may_leave_out: bool
) -> tuple[Floats, float]:
    """For one (n, 1) of so many columns. It is NaN where no other row of the group has an entry.
    An outlier counts as a gap.

    Also returns a factor for the deviations of the fills. N entries lie nearer to the G means that
    include them than a gap does, by (N - G) / (N + G) in the square.
    """
    low, high = (robust := RobustSummary(column)).fences()
    moments = Moments.of(column := np.where((column < low) | (column > high), np.nan, column))
    # About the median, the mean of entries that equal it has no rounding error.
    median, is_seen = moments.in_range(robust.medians), ~np.isnan(column[:, 0])
    shifts = np.where(is_seen, moments.in_range(column)[:, 0] - median, 0)
    sums, counts = np.bincount(groups, shifts), np.bincount(groups, is_seen)
    shared = counts[counts > 1]
    leaves_out = may_leave_out and not are_few(len(shared), width)
    is_out, share = is_seen & leaves_out, 0 if leaves_out else len(shared) / max(1, shared.sum())
    divisors = np.where(counts[groups] > is_seen, counts[groups] - is_out, np.nan)
    means = np.ldexp(median + (sums[groups] - is_out * shifts) / divisors, moments.exponents)
    return means, ((1 + share) / (1 - share)) ** 0.5
