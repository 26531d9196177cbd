"""Gaps below a detection limit, and outages in time, on one thread."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import simcalib
from simcalib._inputs.limits import Limits
from simcalib._model.censored.fitting import Margins
from simcalib._model.censored.truncated import Truncated

from .datasets import data_file, hide, load
from .measures import peak_bytes, relative_time
from .tiers import always_and_slow, slow


def below_limits(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The truth, the table with up to half of each column hidden, and the limits."""
    rows = load(name.removeprefix("60 "))
    if name == "mice_protein":
        rows = np.log(rows[~np.isnan(rows).any(axis=1)].clip(0.01))
    rows = rows[:, ~np.isnan(rows).any(axis=0)][: 60 if name.startswith("60 ") else None]
    truth = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    shares = np.random.default_rng(1).uniform(0, 0.5, truth.shape[1])
    limits = np.array([*map(np.quantile, truth.T, shares)])
    return truth, np.where(truth < limits, np.nan, truth), limits


def outages(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The truth, the table with outages, and the entries that are scored."""
    data = np.load(data_file(name))
    truth = data["X"].astype(float)
    if name == "pm25":
        is_scored = np.isin(pd.to_datetime(data["time"]).month, [3, 6, 9, 12])
        hidden = data["eval_mask"]
        return truth, np.where(hidden, np.nan, truth), hidden & is_scored[:, None]
    (n, d), rng, hidden = truth.shape, np.random.default_rng(1), np.zeros(truth.shape, bool)
    for _ in range(truth.size // 245):
        start = rng.integers(n)
        hidden[start : start + rng.integers(1, 49), rng.integers(d)] = True
    truth /= np.nanstd(truth, axis=0)
    return truth, np.where(hidden, np.nan, truth), hidden & ~np.isnan(truth)


def slowdown(gappy: np.ndarray, **options: Any) -> float:
    """Over the default without the polynomial methods, which the options leave out too."""
    plain: Callable[[], object] = partial(simcalib.complete, gappy, return_std=True)
    return relative_time(partial(plain, **options), plain, duration=0, min_rounds=1)


class BelowALimit:
    params = (always_and_slow(["mice_protein"], ["metabolites", "mice_protein", "60 metabolites"]),)
    param_names = ("data",)
    unit = "ratio"

    def setup(self, data: str) -> None:
        truth, self.gappy, self.limits = below_limits(data)
        filled, std = simcalib.complete(self.gappy, detection_limit=self.limits, return_std=True)
        self.gaps, self.truth = np.isnan(self.gappy), truth
        self.errors, self.std = (filled - truth)[self.gaps], std[self.gaps]

    def track_error(self, _: str) -> float:
        """Target: at most 0.575 and 0.46; on 60 rows, at most that of each column alone."""
        return float(np.sqrt(np.mean(self.errors**2)))

    def track_error_of_each_column_alone(self, _: str) -> float:
        margins = Margins.of(self.gappy, Limits(lower := self.limits[None], np.nan * lower))
        fills = Truncated(*margins[:2], self.limits).moments()[0]
        return float(np.sqrt(np.mean((fills - self.truth)[self.gaps] ** 2)))

    def track_bias(self, _: str) -> float:
        """Target: under 0.06."""
        return abs(float(self.errors.mean()))

    def track_coverage(self, _: str) -> float:
        """Target: 0.85 to 0.95."""
        return float(np.mean(np.abs(self.errors) <= 1.645 * self.std))

    @slow
    def track_slowdown(self, _: str) -> float:
        """Target: at most 8."""
        return slowdown(self.gappy, detection_limit=self.limits)


class InTime:
    params = (always_and_slow(["air_quality"], ["pm25", "air_quality"]),)
    param_names = ("data",)
    unit = "ratio"

    def setup(self, data: str) -> None:
        truth, self.gappy, scored = outages(data)
        filled, std = simcalib.complete(self.gappy, time=True, return_std=True)
        self.errors, self.std = np.abs(filled - truth)[scored], std[scored]

    def track_error(self, _: str) -> float:
        """Target: at most 10.0 and 0.133."""
        return float(self.errors.mean())

    def track_coverage(self, _: str) -> float:
        """Target: 0.85 to 0.95."""
        return float(np.mean(self.errors <= 1.645 * self.std))

    @slow
    def track_slowdown(self, _: str) -> float:
        """Target: at most 8."""
        return slowdown(self.gappy, time=True)

    @slow
    def track_four_times_the_rows(self, _: str) -> float:
        calls = (partial(simcalib.complete, np.tile(self.gappy, (k, 1)), time=True) for k in (4, 1))
        return relative_time(*calls, duration=0, min_rounds=1)


class LongBreak:
    """20,000 rows with one break of 1.9 million steps, over the same rows without it."""

    unit = "ratio"

    def setup(self) -> None:
        rng, steps = np.random.default_rng(0), np.arange(20_000)
        gappy = hide(rng.normal(size=(20_000, 2)).cumsum(axis=0), 0.1, rng)
        broken = steps + 1_900_000 * (steps > 10_000)
        self.calls = [partial(simcalib.complete, gappy, time=own) for own in (broken, steps)]

    def track_time(self) -> float:
        """Target: at most 2."""
        return relative_time(*self.calls, duration=0, min_rounds=3)

    def track_memory(self) -> float:
        """Target: at most 2."""
        with_break, without = map(peak_bytes, self.calls)
        return with_break / without
