"""Seeded series with gaps, and the simple fills that `time` must be no worse than."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from simcalib import UndefinedWarning, complete

KINDS = (
    "walks",
    "noisy walks",
    "trends",
    "cycles",
    "slow cycles",
    "steps",
    "noise",
    "fading",
    "panel",
)
PATTERNS = "scattered", "outages", "long outage", "end", "start", "slower", "irregular"
CASES = list(product(KINDS, PATTERNS))
PANEL_LENGTH = 20


def truth_of(kind, times, rng):
    """Three columns. The first two share a part of their shocks, and the last is on its own."""
    n, t = len(times), times[:, None]
    shocks, noise = rng.normal(size=(2, n, 3))
    shocks[:, 1] = 0.6 * shocks[:, 0] + 0.8 * shocks[:, 1]
    walks = np.cumsum(shocks * np.sqrt(np.diff(t, axis=0, prepend=-1).clip(0)), axis=0)
    phases = rng.uniform(0, 2 * np.pi, 3)
    levels = rng.normal(size=(n // PANEL_LENGTH, 3)).repeat(PANEL_LENGTH, axis=0)
    return {
        "walks": walks,
        "noisy walks": walks + 3 * noise,
        "trends": t / t.max() * [20, -5, 50] + shocks,
        "cycles": np.sin(2 * np.pi * t / [24, 12, 50] + phases) + 0.2 * shocks,
        "slow cycles": np.sin(2 * np.pi * t / rng.uniform(100, 200, 3) + phases) + 0.2 * shocks,
        "steps": np.cumsum(5 * noise * (rng.random((n, 3)) < 0.02), axis=0) + 0.3 * shocks,
        "noise": shocks,
        "fading": lfilter([1], [1, -0.9], shocks, axis=0),
        "panel": 2 * levels + np.c_[shocks[:, :2], 0.3 * walks[:, 2]],
    }[kind]


def gaps_of(pattern, n, length, rng):
    """For n rows, in series of that length. The second column is whole beside an outage."""
    ages, gaps = np.arange(n) % length, np.zeros((n, 3), bool)
    if pattern in ("scattered", "irregular"):
        return rng.random((n, 3)) < 0.2
    if pattern == "outages":
        size = max(4, length // 40)
        return (rng.random((n // size + 1, 3)) < 0.15).repeat(size, axis=0)[:n]
    gaps[:, 0] = gaps[:, 2] = {
        "long outage": (0.4 * length <= ages) & (ages < 0.6 * length),
        "end": ages >= 0.8 * length,
        "start": ages < 0.2 * length,
        "slower": ages % 2 == 1,
    }[pattern]
    if pattern == "slower":
        gaps[:, 2] = ages % 6 > 0
    return gaps


def simple_fills(table, times, series):
    """Linear interpolation in the real times, each series' mean, and the fill without time."""
    frame = pd.DataFrame(table)
    means = frame.groupby(series).transform("mean").fillna(frame.mean()).to_numpy()
    lines = means.copy()
    for own, j in product(np.unique(series), range(table.shape[1])):
        rows = series == own
        if (seen := rows & ~np.isnan(table[:, j])).any():
            lines[rows, j] = np.interp(times[rows], times[seen], table[seen, j])
    return lines, means, complete(table)


def judge(kind, pattern, n, seeds):
    """For each column with gaps: its mean RMS error over that of the best simple fill, and the
    share of its truths that the 90% intervals cover."""
    errors, covered = [], []
    length = PANEL_LENGTH if kind == "panel" else n
    for seed in seeds:
        rng = np.random.default_rng([seed, n, CASES.index((kind, pattern))])
        times = np.cumsum(rng.lognormal(size=n) if pattern == "irregular" else np.ones(n))
        truth, gaps = truth_of(kind, times, rng), gaps_of(pattern, n, length, rng)
        table, series = np.where(gaps, np.nan, truth), np.arange(n) // length
        with warnings.catch_warnings(action="ignore", category=UndefinedWarning):
            filled, std = complete(table, time=times, by=series, return_std=True)
            fills = np.array([filled, *simple_fills(table, times, series)])
        errors.append(np.sum((fills - truth) ** 2 * gaps, axis=1) / gaps.sum(axis=0).clip(1))
        covered.append(
            [np.sum((abs(filled - truth) <= 1.645 * std) & gaps, axis=0), gaps.sum(axis=0)]
        )
    (hits, counts), errors = np.sum(covered, axis=0), np.mean(np.sqrt(errors), axis=0)
    errors = errors[:, counts > 0]
    return errors[0] / errors[1:].min(axis=0), hits[counts > 0] / counts[counts > 0]
