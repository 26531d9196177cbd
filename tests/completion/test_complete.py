import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from benchmarks.tables import manifolds
from simcalib import complete
from simcalib._completion.settings import METHODS
from simcalib._runtime import blocks

from .. import problems
from ..problems import curve, hide

nan = np.nan


def rms_error(filled, table, truth):
    return np.sqrt(np.mean((filled - truth)[np.isnan(table)] ** 2))


def gaussian_rows(rng, n, d=6):
    factor = rng.normal(size=(d, d))
    return rng.normal(size=(n, d)) @ factor + 5, factor.T @ factor


@pytest.mark.parametrize("method", METHODS)
def test_results_are_reproducible_and_follow_a_columns_units(method, rng):
    table = hide(curve(rng), 0.25, rng)
    filled, units = complete(table, method), np.array([1e300, 1e-300, 3, 1, 0.7, 1, 1, 1e5])
    assert_array_equal(complete(table, method), filled)
    assert_array_equal(filled[~np.isnan(table)], table[~np.isnan(table)])
    assert_allclose(complete(table * units, method) / units, filled, atol=1e-12)


@pytest.mark.filterwarnings("ignore::simcalib.ConvergenceWarning")
@pytest.mark.parametrize("method", METHODS)
def test_awkward_tables(method, rng):
    whole = np.float32(curve(rng, 30))
    assert_array_equal(complete(whole, method), whole, strict=True)
    table = np.tile(hide(whole, 0.2, rng), (2, 1))
    table[:, 0], table[3::30] = np.where(np.isnan(table[:, 0]), nan, 7), nan
    filled = complete(table, method)
    assert filled.dtype == np.float32
    assert_array_equal(filled[:, 0], 7)
    assert_allclose(filled[3], np.nanmean(table, axis=0), atol=1e-6)
    assert np.isfinite(filled).all()
    assert_array_equal(complete([[1, nan], [nan, 2]], method), [[1, 2], [1, 2]])
    assert_array_equal(complete([[1], [nan], [3]], method), [[1], [2], [3]])


def test_a_frame_keeps_its_labels_and_an_error_names_the_column():
    frame = pd.DataFrame({"a": [1, nan], "b": [2, 2]}, ["x", "y"])
    pd.testing.assert_frame_equal(complete(frame), frame.fillna(1))
    for bad, message in [
        ([1, np.inf], r"X\[1, 2\] \(column 'c'\) is infinite"),
        (["1.5", None], "column 'c'. is text"),
        (["1,5", None], "column 'c' of X has numbers, saved as text"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            complete(frame.assign(c=bad))
    with pytest.raises(ValueError, match="kernel is 'polynomial'; choose from 'gaussian'"):
        complete(frame, "nlmc", kernel="polynomial")


def test_gaussian_comes_near_the_true_conditional_means_and_deviations(rng):
    truth, covariance = gaussian_rows(rng, 6000)
    table = hide(truth, 0.3, rng)
    filled, std = complete(table, "gaussian", return_std=True)
    means, deviations = table.copy(), np.zeros_like(table)
    for row, deviation in zip(means, deviations, strict=True):
        gaps = np.isnan(row)
        slopes = np.linalg.solve(covariance[~gaps][:, ~gaps], covariance[~gaps][:, gaps])
        row[gaps] = 5 + (row[~gaps] - 5) @ slopes
        rest = covariance[gaps][:, gaps] - covariance[gaps][:, ~gaps] @ slopes
        deviation[gaps] = np.sqrt(rest.diagonal())
    assert rms_error(filled, table, truth) < 1.05 * rms_error(means, table, truth)
    assert_array_equal(std == 0, ~np.isnan(table))
    assert 0.85 < np.median(std[std > 0] / deviations[std > 0]) < 1.15


@pytest.mark.parametrize("method", ["auto", "gaussian", "local"])
def test_the_intervals_cover_nine_in_ten(method, rng):
    truth = problems.table(rng, 1500)
    table = hide(truth, 0.3, rng)
    filled, std, info = complete(table, method, True, return_std=True)
    assert info.method == method.replace("auto", "local")
    assert 0.85 < np.mean((np.abs(filled - truth) <= 1.645 * std)[np.isnan(table)]) < 0.95


@pytest.mark.parametrize(
    ("make", "wanted"),
    [
        (lambda rng: manifolds(3, rng), "pmc-w"),
        (lambda rng: problems.table(rng, 1600), "local"),
        (lambda rng: gaussian_rows(rng, 1600, 12)[0], "gaussian"),
    ],
)
def test_auto_picks_the_method_that_suits_and_fills_as_it_would(make, wanted, rng):
    table = hide(truth := make(rng), 0.2, rng)
    filled, info = complete(table, return_info=True)
    assert rms_error(filled, table, truth) <= rms_error(complete(table, "local"), table, truth)
    assert info.method == pickle.loads(pickle.dumps(info)).method == wanted
    assert_array_equal(filled, complete(table, wanted))


@pytest.mark.parametrize(
    "option", [{"kernel": "gaussian"}, {"degree": 2}, {"width": 2.5}, {"max_iter": 140}]
)
def test_an_option_of_the_polynomial_methods_implies_pmc_w(option, rng):
    table = hide(gaussian_rows(rng, 40)[0], 0.2, rng)
    filled, info = complete(table, return_info=True, **option)
    objective, iterations, converged = info
    assert (info.method, len(objective), iterations, converged) == ("pmc-w", 20, 140, True)
    assert_array_equal(filled, complete(table, "pmc-w"))
    with pytest.raises(ValueError, match=f"'local' has no {next(iter(option))}"):
        complete(table, "local", **option)
    with pytest.raises(ValueError, match="return_std needs a model of the errors"):
        complete(table, return_std=True, **option)


@pytest.mark.filterwarnings("ignore::simcalib.ConvergenceWarning")
@pytest.mark.parametrize("outlier", [999, -1e300])
@pytest.mark.parametrize("method", METHODS)
def test_an_outlier_does_not_steer_the_other_rows(method, outlier, rng):
    truth = np.tanh(rng.normal(size=(250, 2)) @ rng.normal(size=(2, 8)))
    table = np.where(rng.random(truth.shape) < 0.3, nan, truth)
    clean = rms_error(complete(table, method)[1:], table[1:], truth[1:])
    table[0, 0] = outlier
    filled = complete(table, method)
    assert filled[0, 0] == outlier
    assert rms_error(filled[1:], table[1:], truth[1:]) < 2 * clean


def test_a_few_neighbours_cannot_drag_a_fill_far_into_a_heavy_tail(rng):
    """The second column is noise but for ten rows, whose first column is like a few others'."""
    table = rng.normal(size=(4000, 3))
    table[:, 2] = np.abs(table[:, 0]) + 0.1 * table[:, 2]
    table[:20, [0, 2]] = rng.normal(6, 0.1, (20, 2))
    table[:10, 1], table[10:20, 1] = np.geomspace(8, 100, 10), nan
    plain, filled = (complete(table, method)[10:20, 1] for method in ("gaussian", "local"))
    limit = np.nanmean(table[:, 1]) + 8 * np.nanstd(table[:, 1])
    assert_allclose(filled, np.maximum(plain, limit), rtol=0.02)  # the model has its own moments


def test_a_long_tail_has_no_outliers(rng):
    size = rng.lognormal(0, 1.5, 2000)
    table = np.column_stack([size, 2 * size])
    table[np.argsort(size)[-20::2], 1] = nan
    assert_allclose(complete(table)[:, 1], 2 * size, rtol=0.1)


@pytest.mark.parametrize("method", ["gaussian", "local"])
def test_blocks_of_rows_change_nothing(method, rng, monkeypatch):
    table = hide(problems.table(rng), 0.3, rng)
    expected = complete(table, method)
    monkeypatch.setattr(blocks, "BLOCK_ITEMS", 1000)
    assert_allclose(complete(table, method), expected, rtol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_column_stays_empty(method):
    frame = pd.DataFrame({"a": [1, nan, 3], "b": nan})
    with pytest.warns(simcalib.UndefinedWarning, match="no observed entry in column 'b'"):
        pd.testing.assert_frame_equal(complete(frame, method), frame.fillna({"a": 2}))
    with pytest.warns(simcalib.UndefinedWarning, match="columns 0, 1"):
        assert np.isnan(complete(np.full((3, 2), nan), method)).all()


@pytest.mark.parametrize(
    ("bounds", "lows", "highs"),
    [
        ("observed", [-2, -2], [2, 2]),
        ((-0.1, None), [-0.1, -0.1], [9, 9]),
        (([-1, None], 0.1), [-1, -9], [0.1, 0.1]),
        ({"b": "observed"}, [-9, -2], [9, 2]),
        (pd.DataFrame({"b": [0, 1]}, ["min", "max"]), [-9, 0], [9, 1]),
        ({0: (0, 1)}, [0, -9], [1, 9]),
    ],
)
def test_bounds_clip_the_fills_alone(bounds, lows, highs, dtype):
    line = np.linspace(-3, 3, 61)
    inner = np.where(np.abs(line) < 2.01, line, nan)
    frame = pd.DataFrame({"a": inner, "b": inner, "c": line}, dtype=dtype)
    free = complete(frame, "gaussian")
    if isinstance(bounds, tuple):
        bounds = tuple([*side, None] if isinstance(side, list) else side for side in bounds)
    found = complete(frame, "gaussian", bounds=bounds).to_numpy(float)[:, :2]
    gaps = np.isnan(inner)
    assert free["a"].max() > 2.9
    assert_allclose(found[gaps], free.to_numpy()[gaps, :2].clip(lows, highs), rtol=1e-6)
    assert (found[gaps] >= lows).all()
    assert (found[gaps] <= highs).all()
    assert_array_equal(found[~gaps], frame.to_numpy()[~gaps, :2])


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((2, 1), "give the lower limit first"),
        ("seen", "pass 'observed', a pair"),
        (([0, 0, 0], None), "one for each of the 2 columns"),
        ({"z": (0, 1)}, "'z', which is no column"),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(ValueError, match=message):
        complete(pd.DataFrame({"a": [1, nan], "b": 2}), bounds=bounds)
