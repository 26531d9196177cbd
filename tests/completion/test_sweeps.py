"""Fills in time and below a limit are no worse than simple ones. `make fuzz` runs every case."""

import os

import pytest

from . import concentrations, series

IS_LONG = "SIMCALIB_FUZZ_CASES" in os.environ
# One outage in a column is one trial, so those patterns need more seeds.
LONE_OUTAGES = "long outage", "end", "start"
QUICK = [case for case in series.CASES if case[1] not in LONE_OUTAGES][::3]
QUICK += [("walks", "end"), ("noise", "long outage"), ("cycles", "start")]


@pytest.mark.parametrize(("kind", "pattern"), series.CASES if IS_LONG else QUICK)
def test_series(kind, pattern):
    n_seeds = (25 if pattern in LONE_OUTAGES else 4) * (4 if IS_LONG else 1)
    ratios, coverage = series.judge(kind, pattern, 1000, range(n_seeds))
    assert ratios.max() <= 1.05
    assert coverage.min() >= 0.8


@pytest.mark.parametrize("case", concentrations.CASES[:: 1 if IS_LONG else 7], ids=str)
def test_censored_tables(case):
    n_seeds = (600 // case[1] + 1) * (3 if IS_LONG else 1)
    assert concentrations.judge(case, range(n_seeds))[0] <= 1.05
