import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from benchmarks.measures import peak_bytes
from simcalib import UndefinedWarning, multiple_imputation, pool

from ..problems import hide


def impute(table, m=1, **options):
    return multiple_imputation(table, m, random_state=0, **options)


def related(rng, n, d=4):
    return rng.normal(size=(n, 1)) + rng.normal(size=(n, d))


def mixed(rng, n=120):
    """Of types that floats would spoil."""
    frame = pd.DataFrame(
        {
            "long": pd.array(2**60 + rng.integers(1000, size=n), "Int64"),
            "small": pd.array(rng.integers(5, size=n), "UInt8"),
            "single": rng.normal(size=n).astype("f"),
            "flag": pd.array(rng.random(n) < 0.3, "boolean"),
            "text": rng.choice(["a", "b", "c"], n),
            "rank": pd.Categorical(rng.choice(["lo", "hi"], n), ["lo", "mid", "hi"], True),
            "when": pd.to_datetime(1_700_000_000 * 10**9 + rng.integers(10**15, size=n), utc=True),
        },
        index=np.arange(n)[::-1] * 2,
    )
    return frame.mask(rng.random(frame.shape) < 0.2).assign(id=[f"row {i}" for i in range(n)])


def test_each_column_keeps_its_type_and_gets_only_its_own_values(rng):
    before = (frame := mixed(rng)).copy()
    for table in impute(frame, 3, ignore=["id"]):
        assert table.notna().all(axis=None)
        pd.testing.assert_frame_equal(table.mask(frame.isna()), frame)
        assert all(set(table[name]) == set(frame[name].dropna()) for name in frame)
        table.iloc[:, 0] = table.iloc[0, 0]
        table.loc[:, "id"] = ""
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("make", "listed"),
    [
        (pl.from_pandas, pl.DataFrame.to_dicts),
        (lambda frame: pa.Table.from_pandas(frame, preserve_index=False), pa.Table.to_pylist),
        (lambda frame: pl.from_pandas(frame).to_dicts(), list),
        (lambda frame: pl.from_pandas(frame).to_dict(as_series=False), None),
    ],
)
def test_every_container_gets_the_same_draws_in_its_own_kind(make, listed, rng):
    frame = mixed(rng).drop(columns=["when", "rank", "id"]).astype({"single": float})
    found, expected = impute(given := make(frame))[0], make(impute(frame)[0])
    assert type(found) is type(given)
    assert getattr(found, "schema", None) == getattr(given, "schema", None)
    assert listed(found) == listed(expected) if listed else found == expected


def test_arrays(dtype, rng):
    rows = hide(related(rng, 60), 0.2, rng).astype(dtype)
    expected = impute(rows)[0]
    assert expected.dtype == dtype
    assert all(np.isin(ours, theirs).all() for ours, theirs in zip(expected.T, rows.T, strict=True))
    for same in np.ma.masked_invalid(rows), scipy.sparse.csr_array(rows), np.asfortranarray(rows):
        assert_array_equal(impute(same)[0], expected, strict=True)
    assert_array_equal(impute(rows, ignore=[1])[0][:, 1], rows[:, 1])
    assert_array_equal(impute(expected)[0], expected)


@pytest.mark.parametrize(
    "options", [{}, {"by": np.arange(300) // 3}, {"detection_limit": {0: -9}}], ids=str
)
def test_a_seed_fixes_the_tables_at_any_thread_count(options, rng):
    gaps = np.isnan(rows := hide(related(rng, 300), 0.3, rng))
    tables = impute(rows, 4, n_threads=1, **options)
    assert_array_equal(impute(rows, 5, n_threads=3, **options)[:4], tables)
    tables += [multiple_imputation(rows, 1, **options)[0] for _ in range(2)]
    for table, other in zip(tables, np.roll(tables, 1, axis=0), strict=True):
        assert_array_equal(table[~gaps], rows[~gaps])
        assert np.mean(table[gaps] != other[gaps]) > 0.8


def test_estimates_are_unbiased_and_intervals_cover():
    """The mean of a skewed column, a share and a slope. Their gaps follow the outcome."""
    n_repetitions = 1000 if "SIMCALIB_FUZZ_CASES" in os.environ else 150
    errors, covers, truth = [], [], np.array([np.exp(0.125), 0.5, 0.5])
    for rng in map(np.random.default_rng, range(n_repetitions)):
        x = rng.normal(size=400)
        y, flag = 0.5 * x + rng.normal(size=400), rng.random(400) < expit(x)
        table = np.c_[np.exp(0.3 * x + 0.4 * rng.normal(size=400)), flag, x, y]
        table[:, :3][rng.random((400, 3)) < expit(y - 1)[:, None]] = np.nan
        estimates, variances = [], []
        for own in multiple_imputation(table, 5, random_state=rng):
            slopes, covariance = np.polyfit(own[:, 2], y, 1, cov=True)
            estimates.append([*own[:, :2].mean(axis=0), slopes[0]])
            variances.append([*own[:, :2].var(axis=0, ddof=1) / 400, covariance[0, 0]])
        pooled = pool(estimates, variances, 398)
        errors.append(pooled["estimate"] - truth)
        covers.append((pooled["low"] < truth) & (truth < pooled["high"]))
    assert np.all(np.abs(np.mean(errors, 0)) < 3 * np.std(errors, 0) / n_repetitions**0.5)
    assert np.all(np.abs(np.mean(covers, 0) - 0.95) < 3 * (0.95 * 0.05 / n_repetitions) ** 0.5)


def test_rare_levels_rare_signs_and_zeros_keep_their_shares(rng):
    n, wealth = 6000, rng.normal(size=6000)
    has_job = rng.random(n) < 0.6
    truth = pd.DataFrame(
        {
            "aid": np.where(wealth + rng.normal(size=n) < -1.9, "yes", "no"),
            "income": np.exp(wealth) - 0.045,
            "deck": np.maximum(0, wealth + rng.normal(size=n)),
            "job": has_job,
            "hours": has_job * rng.normal(40, 8, n),
        }
    )
    gaps = pd.DataFrame(rng.random(truth.shape) < 0.3, columns=truth.columns)
    drawn = pd.concat(impute(truth.mask(gaps), 4))
    assert_allclose(np.mean(drawn["aid"] == "yes"), np.mean(truth["aid"] == "yes"), 0.05)
    assert np.mean(drawn["income"] < 0) < 0.003
    assert_allclose(np.mean(drawn["deck"] == 0), 0.5, atol=0.02)
    assert np.mean(drawn["hours"][~drawn["job"].astype(bool)] > 0) < 0.005


@pytest.mark.parametrize("shares", [(0.4, 0.4), (0.4, 0), (0, 0.4)])
def test_near_copies_that_go_missing_together_still_follow_the_rest(shares, rng):
    cause = rng.normal(size=3000)
    truth = np.c_[rng.normal((cause + rng.normal(size=3000))[:, None], 0.01, (3000, 2)), cause]
    rows = hide(truth, shares[1], rng)
    rows[rng.random(3000) < shares[0], :2] = np.nan
    found = np.mean([np.corrcoef(own.T) for own in impute(rows, 4)], axis=0)
    assert_allclose(found, np.corrcoef(truth.T), atol=0.05)


def test_tied_predictions_share_all_their_donors(rng):
    kinds = np.arange(4000) % 2
    rows = np.c_[kinds, np.where(rng.random(4000) < 0.5, np.nan, rng.normal(5 * kinds))]
    drawn = impute(rows)[0][gaps := np.isnan(rows[:, 1]), 1]
    assert len(np.unique(drawn)) > 600
    assert_allclose(np.std(drawn - 5 * kinds[gaps]), 1, 0.1)


def test_a_rare_level_that_another_column_fixes_is_found(rng):
    codes = np.r_[np.arange(20).repeat(4), rng.integers(3, size=2000)]
    frame = pd.DataFrame({"code": pd.Categorical(codes), "name": [f"n{own}" for own in codes]})
    gappy = frame.assign(name=frame["name"].mask(np.arange(len(codes)) % 4 == 0))
    pd.testing.assert_frame_equal(impute(gappy)[0], frame)


def test_an_outlier_and_a_unit_do_not_change_the_matches(rng):
    truth = related(rng, 500, 2) * [1, 0.01] + rng.normal(size=(500, 1)) * [9, 0.09]
    gaps = np.isnan(rows := np.where(rng.random(truth.shape) < [0, 0.3], np.nan, truth))
    assert_allclose(impute(rows * 2.0**900)[0] / 2.0**900, impute(rows)[0])
    rows[~gaps[:, 1] & (np.cumsum(~gaps[:, 1]) == 1), 0] = 1e200
    assert np.std((impute(rows)[0] - truth)[gaps]) < 0.03


def test_donors_outside_the_bounds_are_passed_over_or_else_clipped(rng):
    truth = related(rng, 400, 3).round().astype(int)
    frame = pd.DataFrame(truth, columns=list("abc"), dtype="Int64").mask(rng.random((400, 3)) < 0.3)
    gaps, lows = frame.isna(), truth[:, 2] - 0.5
    lows[gaps["c"].argmax()] = 99.5
    drawn = impute(frame, bounds={"a": (1.5, None), "b": (None, -50.5), "c": (lows, lows + 1)})[0]
    assert (drawn["a"].dtype, drawn["a"][gaps["a"]].min()) == ("Int64", 2)
    assert (drawn["b"][gaps["b"]] == -50.5).all()
    is_known = np.isin(truth[:, 2], frame["c"].dropna()) & (lows < 99)
    assert_array_equal(drawn["c"][is_known], truth[is_known, 2])
    assert drawn["c"].max() == 99.5


@pytest.mark.parametrize("by", [None, np.arange(1000) // 4], ids=["alone", "in groups"])
def test_beyond_a_limit_the_censored_model_draws(by, rng):
    """Every tenth sample failed. It has no limit, and may get a value from below that."""
    truth = np.exp(related(rng, 1000, 3))
    limits = np.where(np.arange(1000) % 10, 0.6, np.nan)
    is_below, frame = truth[:, 0] < limits, pd.DataFrame(truth).assign(site="a")
    frame[0] = frame[0].mask(is_below | np.isnan(limits))
    drawn = np.array([own[0] for own in impute(frame, 8, detection_limit={0: limits}, by=by)])
    assert 0 < drawn[:, is_below].min() < drawn[:, is_below].max() <= 0.6
    assert_allclose(np.mean(drawn[:, ::10] < 0.6), np.mean(truth[::10, 0] < 0.6), atol=0.08)
    found = np.mean([np.cov(np.log([own, truth[:, 1]])) for own in drawn], axis=0)
    assert_allclose(found, np.cov(np.log(truth[:, :2].T)), atol=0.15)


def test_the_censored_model_differs_between_tables_as_between_samples(rng):
    """With the model fixed, only the draws' own noise would part the means."""
    rows = np.where((truth := rng.normal(size=(300, 1))) < 0.8, np.nan, truth)
    drawn = np.array(impute(rows, 30, detection_limit=0.8, bounds=(-np.inf, None)))
    noise = np.std(drawn[0][np.isnan(rows)]) * np.isnan(rows).sum() ** 0.5 / 300
    assert drawn.mean(axis=1).std() > 2 * noise


def test_columns_with_one_entry_or_none_and_a_level_that_occurs_once(rng):
    frame = pd.DataFrame({"x": rng.normal(size=40), "one": np.nan, "none": np.nan, "kind": "a"})
    frame.loc[0, ["one", "kind"]], frame.loc[20:, "kind"] = (7.0, "b"), None
    with (
        pytest.warns(UndefinedWarning, match="no observed entry in column 'none'"),
        pytest.warns(UndefinedWarning, match="lacks over 90% of column 'one'"),
    ):
        drawn = pd.concat(impute(frame, 40))
    assert (drawn["one"] == 7).all()
    assert drawn["none"].isna().all()
    assert 0.02 < np.mean(drawn["kind"].loc[list(range(20, 40))] == "b") < 0.1


def test_more_columns_than_rows(rng):
    truth = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 150)) + 0.3 * rng.normal(size=(40, 150))
    gaps = np.isnan(rows := hide(truth, 0.2, rng))
    errors = [np.std((impute(rows, max_predictors=k)[0] - truth)[gaps]) for k in (None, 1)]
    assert 0.3 * 2**0.5 < errors[0] < min(errors[1], 0.5 * truth.std())


def test_memory_is_that_of_the_tables_and_two_more(rng):
    rows = hide(np.exp(related(rng, 20_000, 6)), 0.2, rng)
    for table in rows, pd.DataFrame(rows).assign(whole=np.arange(20_000)):
        peak = peak_bytes(lambda: impute(table, 6, n_sweeps=1, n_threads=1))  # noqa: B023
        assert peak < (6 + 2) * 8 * table.size


def test_a_progress_bar_counts_the_sweeps(capsys, rng):
    impute(hide(related(rng, 50), 0.2, rng), 3, progress=True)
    assert "0/15" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("does not take time.* pass by=", {"time": True}),
        ("m is 0", {"m": 0}),
        ("n_sweeps is 0", {"n_sweeps": 0}),
        ("max_predictors is 0", {"max_predictors": 0}),
        ("empty or ignored", {"ignore": [0, 1]}),
    ],
)
def test_refusals(message, options):
    with pytest.raises(ValueError, match=message):
        multiple_imputation([[1, 2], [np.nan, 3]], **options)
