"""The description of the columns, against NumPy and exact fractions."""

from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from simcalib._model.columns.moments import Moments, RobustSummary
from simcalib._model.columns.scale import Scale
from simcalib._model.columns.transforms import Transforms
from simcalib._stores import store_for

from ..problems import hide


@pytest.mark.parametrize(
    "convert", [np.asarray, scipy.sparse.csr_array, lambda rows: da.from_array(rows, chunks=70)]
)
@pytest.mark.parametrize("unit", [1e-300, 1, 1e300])
def test_the_moments_are_numpys_in_any_unit(unit, convert, rng, monkeypatch):
    monkeypatch.setattr("simcalib._runtime.blocks.BLOCK_ITEMS", 1000)
    rows = hide(rng.normal(3, 2, (200, 5)) * (rng.random((200, 5)) < [1, 1, 0.5, 0.1, 0]), 0.3, rng)
    given = convert(rows * unit)
    found = Moments.of(store_for(given).read(given, "X"))
    assert_array_equal(found.counts, np.sum(~np.isnan(rows), axis=0))
    figures = found.lows, found.highs, found.means, found.deviations
    for figure, oracle in zip(figures, (np.nanmin, np.nanmax, np.nanmean, np.nanstd), strict=True):
        assert_allclose(figure / unit, oracle(rows, axis=0), rtol=1e-12)


def test_an_offset_costs_the_deviation_no_digits(rng):
    column = 1e15 + rng.integers(9, size=500) / 8
    exact = list(map(Fraction, column))
    variance = sum(x * x for x in exact) / 500 - (sum(exact) / 500) ** 2
    assert_allclose(Moments.of(column[:, None]).deviations ** 2, float(variance), rtol=1e-13)


def test_robust_figures_ignore_an_outlier_and_fence_it_off(rng):
    rows = np.c_[rng.normal(5, 2, 4000), rng.lognormal(0, 1, 4000), np.full(4000, np.nan)]
    rows[0, 0] = 1e200
    found = RobustSummary(rows)
    assert_allclose([found.medians[0], found.spreads()[0], found.sizes()[0]], [5, 2, 2], rtol=0.06)
    lows, highs = found.fences()
    assert_array_equal(np.argwhere((rows < lows) | (rows > highs)), [[0, 0]])
    assert found.medians[2] == found.spreads()[2] == 0


def test_a_fence_goes_once_many_later_entries_pass_it(rng):
    rows = rng.normal(size=(200, 2))
    rows[0, 0] = 50
    scale, later = Scale.of(rows), rng.normal([50, 0], size=(100, 2))
    assert np.isnan(scale.widened(later[:1]).standardize(later)[:, 0]).all()
    assert np.isfinite(scale.widened(later).standardize(later)).all()


@pytest.mark.parametrize("name", ["sqrt", "log"])
@pytest.mark.parametrize("sign", [1, -1])
def test_undoing_a_transform_gives_the_moments_of_its_draws(name, sign, rng):
    entries = sign * np.sort(rng.lognormal(size=5000))[:, None]
    warp = Transforms.of(entries, (name,))
    transformed = warp.apply(entries)[:, 0]
    mean, deviation = np.median(transformed), 0.3 * transformed.std()
    draws = np.interp(rng.normal(mean, deviation, 100_000), transformed, entries[:, 0])
    means, deviations = warp.undo(np.array([[mean]]), np.array([[deviation]]))
    assert_allclose(means.item(), draws.mean(), rtol=0.005)
    assert_allclose(deviations.item(), draws.std(), rtol=0.05)
