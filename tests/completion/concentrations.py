"""Seeded censored tables, and the simple fill that a limit must be no worse than."""

import warnings
from itertools import product

import numpy as np

from simcalib import UndefinedWarning, complete

KINDS = {
    "normal": lambda z: z,
    "normal about 4": lambda z: 4 + z,
    "normal about 20": lambda z: 20 + z,
    "narrow lognormal": lambda z: np.exp(z / 2),
    "lognormal": np.exp,
    "wide lognormal": lambda z: np.exp(1.5 * z),
}
# The kind, the rows, the columns, the share that is censored, and the columns' correlation.
CASES = list(product(KINDS, (20, 60, 300, 2000), (2, 8), (0.1, 0.4, 0.7), (0, 0.6)))


def judge(case, seeds):
    """The mean RMS error over that of the simple fill, and the share that 90% intervals cover."""
    (kind, n, d, share, correlation), errors, covered = case, [], []
    for seed in seeds:
        rng = np.random.default_rng([seed, CASES.index(case)])
        common, own = rng.normal(size=(n, 1)), rng.normal(size=(n, d))
        truth = KINDS[kind](correlation**0.5 * common + (1 - correlation) ** 0.5 * own)
        limits = np.quantile(truth, share, axis=0)
        gaps = truth < limits
        table = np.where(gaps, np.nan, truth)
        with warnings.catch_warnings(action="ignore", category=UndefinedWarning):
            filled, std = complete(table, detection_limit=limits, return_std=True)
        assert (filled <= limits)[gaps].all()
        assert (filled > 0).all() or limits.min() <= 0
        simple = limits if kind == "normal" else limits / 2
        errors.append([np.sqrt(np.mean((own - truth)[gaps] ** 2)) for own in (filled, simple)])
        covered.append(np.mean((np.abs(filled - truth) <= 1.645 * std)[gaps]))
    ours, theirs = np.mean(errors, axis=0)
    return ours / theirs, np.mean(covered)
