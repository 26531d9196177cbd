"""Gaussian entries that are known to lie beyond a limit."""

from typing import NamedTuple, Self

import numpy as np

from ..._inputs.limits import Limits
from ..._kernels import Floats, Mask

# In deviations. Below the first, the variance would cancel; above the second, a limit does nothing.
REACHES = -1e3, 40


class Truncated(NamedTuple):
    """Each lies below its limit, which may be infinite. The mean and the deviation are those before
    truncation."""

    means: Floats
    deviations: Floats
    limits: Floats

    def take(self, entries: Mask) -> Self:
        return type(self)(*(part[entries] for part in self))

    def reaches(self) -> Floats:
        return np.asarray(((self.limits - self.means) / self.deviations).clip(*REACHES))

    def log_chances(self) -> Floats:
        """Of lying below the limit."""
        from scipy.special import log_ndtr  # which would slow the import of the package

        return np.asarray(log_ndtr(self.reaches()))

    def moments(self) -> tuple[Floats, Floats]:
        """The means and the variances. With r = pdf(b) / cdf(b) at the reach b, they are -r and
        1 - r (b + r) in standard units."""
        from scipy.special import erfcx

        b = self.reaches()
        ratios = np.sqrt(2 / np.pi) / erfcx(-b / np.sqrt(2))
        tops = np.minimum(self.limits, self.means + self.deviations * REACHES[1])
        means = np.where(
            b < 0, tops - self.deviations * (b + ratios), self.means - self.deviations * ratios
        )
        return means, self.deviations**2 * (1 - ratios * (b + ratios))

    def shares_below(self, floors: Floats) -> Floats:
        """The share of each that lies below its floor too."""
        logs = self._replace(limits=floors).log_chances() - self.log_chances()
        return np.asarray(np.exp(logs).clip(max=1 - 1e-6))

    def moments_above(self, floors: Floats) -> tuple[Floats, Floats]:
        """If they also lie above those: the part below counts with a negative weight."""
        shares, below = self.shares_below(floors), self._replace(limits=floors).moments()
        means, variances = mixed(self.moments(), below, -shares / (1 - shares))
        return means.clip(floors, self.limits), variances.clip(0, (self.limits - floors) ** 2 / 4)

    def exponential_moments(self, signs: Floats | int = 1) -> tuple[Floats, Floats]:
        """Of exp(sign x): the logarithms of the means, and the variances over the squared means."""
        from scipy.special import log_ndtr

        b, s = self.reaches(), self.deviations
        centres = np.where(b < 0, self.limits - b * s, self.means)
        first, second = (
            k * centres + (k * s) ** 2 / 2 + log_ndtr(b - k * s) - log_ndtr(b)
            for k in (signs, 2 * signs)
        )
        return first, np.expm1((second - 2 * first).clip(0, np.finfo(float).maxexp / 4))

    def quantiles(self, shares: Floats) -> Floats:
        from scipy.special import ndtri_exp

        b = self.reaches()
        centres = np.where(b < 0, self.limits - b * self.deviations, self.means)
        logs = np.log(shares.clip(1e-300, 1 - 1e-16)) + self.log_chances()
        return np.asarray(centres + self.deviations * ndtri_exp(logs))


class Beyond(NamedTuple):
    """Each lies below its lower limit or above its upper one. With neither, it may lie anywhere."""

    means: Floats
    deviations: Floats
    limits: Limits

    def side(self, signs: Floats | int) -> Truncated:
        """The entries times their signs: 1 for those below, and -1 for those above."""
        limits = np.fmin(np.where(np.less(signs, 0), -self.limits.upper, self.limits.lower), np.inf)
        return Truncated(signs * self.means, self.deviations, limits)

    def likelier(self) -> tuple[Floats, Floats]:
        """The sign of each one's likelier side, and the chance of the other."""
        signs = np.where(self.limits.is_nearer_lower(self.means), 1.0, -1.0)
        others = np.zeros(len(signs))
        if (has_both := self.limits.are_both).any():
            ours, theirs = (self.side(own).take(has_both).log_chances() for own in (signs, -signs))
            others[has_both] = np.exp(theirs - np.logaddexp(ours, theirs))
        return signs, others

    def log_chances(self) -> Floats:
        """Of lying beyond the limits."""
        signs, others = self.likelier()
        return np.asarray(self.side(signs).log_chances() - np.log1p(-others))

    def moments(self) -> tuple[Floats, Floats]:
        """The means and the variances."""
        signs, others = self.likelier()
        means, variances = self.side(signs).moments()
        if (some := others > 0).any():
            far, far_variances = self.side(-signs).take(some).moments()
            near = means[some], variances[some]
            means[some], variances[some] = mixed(near, (-far, far_variances), others[some])
        return signs * means, variances


def mixed(
    first: tuple[Floats, Floats], second: tuple[Floats, Floats], shares: Floats
) -> tuple[Floats, Floats]:
    """The means and the variances of mixtures, from those of two parts and the second's shares."""
    (means, variances), shifts = first, second[0] - first[0]
    spreads = second[1] - variances + (1 - shares) * shifts**2
    return means + shares * shifts, variances + shares * spreads
