"""A Gaussian entry that is known to lie below a limit, which may be infinite."""

from typing import NamedTuple

import numpy as np

from ..._kernels import Floats

# In deviations. Below the first, the variance would cancel; above the second, a limit does nothing.
REACHES = -1e3, 40


class Truncated(NamedTuple):
    """The mean and the deviation are those before truncation."""

    means: Floats
    deviations: Floats
    limits: Floats

    def reaches(self) -> Floats:
        return np.asarray(((self.limits - self.means) / self.deviations).clip(*REACHES))

    def moments(self) -> tuple[Floats, Floats]:
        """The means and the variances. With r = pdf(b) / cdf(b) at the reach b, they are -r and
        1 - r (b + r) in standard units."""
        from scipy.special import erfcx  # which would slow the import of the package

        b = self.reaches()
        ratios = np.sqrt(2 / np.pi) / erfcx(-b / np.sqrt(2))
        tops = np.minimum(self.limits, self.means + self.deviations * REACHES[1])
        means = np.where(
            b < 0, tops - self.deviations * (b + ratios), self.means - self.deviations * ratios
        )
        return means, self.deviations**2 * (1 - ratios * (b + ratios))

    def exponential_moments(self) -> tuple[Floats, Floats]:
        """The means and the variances of its exponential."""
        from scipy.special import log_ndtr

        b, s = self.reaches(), self.deviations
        centres = np.where(b < 0, self.limits - b * s, self.means)
        first, second = (
            k * centres + (k * s) ** 2 / 2 + log_ndtr(b - k * s) - log_ndtr(b) for k in (1, 2)
        )
        return np.exp(first), np.exp(2 * first) * np.expm1(second - 2 * first).clip(0)

    def at_scores(self, scores: Floats) -> Floats:
        """Its quantiles at those of standard normal scores."""
        from scipy.special import log_ndtr, ndtri_exp

        b = self.reaches()
        centres = np.where(b < 0, self.limits - b * self.deviations, self.means)
        return np.asarray(centres + self.deviations * ndtri_exp(log_ndtr(scores) + log_ndtr(b)))
