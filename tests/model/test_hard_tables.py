"""Tables that once fooled the tuning: copies, few rows, rare columns, categories and skew."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index, UndefinedWarning, complete, covariance
from simcalib.sklearn import CompletionImputer

from .test_sweep import halves


def table(n, d, rank, missing, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + 0.5 * rng.normal(size=(n, d))
    return truth, np.where(rng.random((n, d)) < missing, np.nan, truth)


def by_complete(rows):
    return complete(rows, return_std=True)


def by_index(rows):
    return Index(rows, metric="euclidean", variance_weight=0).fill(rows, return_std=True)


@pytest.fixture(params=[by_complete, by_index])
def fill(request):
    return request.param


def judge(filled, std, rows, truth):
    """The RMS error, and the share that the 90% intervals cover."""
    errors, reach = (filled - truth)[np.isnan(rows)], 1.645 * std[np.isnan(rows)]
    return np.sqrt(np.mean(errors**2)), np.mean(np.abs(errors) <= reach)


@pytest.mark.parametrize("noise", [0, 1e-9, 0.01, 0.05])
def test_copies_and_near_copies_change_nothing(noise, fill, rng):
    truth, rows = table(500, 30, 3, 0.2)
    rows = np.vstack([rows, rows + rng.normal(0, noise, rows.shape)])
    error, coverage = judge(*fill(rows), rows, np.vstack([truth, truth]))
    assert error < 0.56
    assert 0.87 < coverage < 0.93


@pytest.mark.parametrize(
    ("shape", "most"), [((20, 400, 5, 0.03), 0.87), ((100, 2100, 5, 0.03, 1), 0.55)]
)
def test_the_ridge_of_a_wide_table_leaves_its_flat_start(shape, most):
    truth, rows = table(*shape)
    error, coverage = judge(*complete(rows, "gaussian", return_std=True), rows, truth)
    assert error < most
    assert 0.85 < coverage < 0.96


@pytest.mark.filterwarnings("ignore:X lacks over 90%")
def test_the_std_of_a_scarce_column_comes_with_a_warning(fill):
    with pytest.warns(UndefinedWarning, match="fewer than 10 distinct rows .* columns 1, 3, "):
        fill(table(7, 30, 3, 0.2)[1])
    coverages = []
    for seed in range(5):
        truth, rows = table(200, 8, 3, 0.1, seed)
        rows[:2, 5], rows[2:, 5] = truth[:2, 5], np.nan
        with pytest.warns(UndefinedWarning, match="an entry in column 5, so the std"):
            filled, std = fill(rows)
        coverages.append(judge(filled[:, 5], std[:, 5], rows[:, 5], truth[:, 5])[1])
    assert np.median(coverages) > 0.8  # the two entries can be nearly equal


@pytest.mark.parametrize(("n", "d"), [(100, 60), (50, 20)])
def test_halves_that_no_row_shares_get_means_and_wide_intervals(n, d, fill, rng):
    truth = table(n, d, 3, 0)[0]
    rows = np.where(halves(rng, n, d), np.nan, truth)
    filled, std = fill(rows)
    error, coverage = judge(filled, std, rows, truth)
    assert error < 1.01 * judge(np.nanmean(rows, axis=0), std, rows, truth)[0]
    assert coverage > 0.85


def counts(rng, n=600):
    truth = rng.poisson(np.exp(rng.normal(-0.5, 1, (n, 1)) + rng.normal(0, 0.3, (n, 6))))
    truth = np.column_stack([truth, rng.normal(-truth[:, 0], 1)])
    return np.where(rng.random(truth.shape) < 0.3, np.nan, truth)


@pytest.mark.parametrize("transform", [None, "sqrt"])
def test_a_column_with_no_negative_entry_gets_no_negative_fill_or_draw(transform, rng):
    rows = counts(rng)
    queries = rows * [1, 1, 1, 1, 1, 1, -5]
    index = Index(
        rows, metric="euclidean", standardize=True, transform=transform, variance_weight=0
    )
    draws = CompletionImputer(
        sample_posterior=True, random_state=0, transforms=transform
    ).fit_transform(rows)
    for filled in complete(rows, transform=transform), np.nan_to_num(index.fill(queries)), draws:
        assert filled[:, :6].min() == 0
        assert filled[np.isnan(rows[:, 6]), 6].min() < 0


def test_bounds_of_its_own_and_few_entries_lift_a_columns_floor():
    line = np.column_stack([np.arange(-1.0, 30), np.arange(-1.0, 30)])
    line[0, 1] = np.nan
    assert complete(line, "gaussian")[0, 1] == 0
    assert complete(line, "gaussian", bounds=(-5, None))[0, 1] < -0.5
    assert complete(line[:15], "gaussian")[0, 1] < -0.3


def test_neighbours_that_suit_categories_do_not_spoil_the_numbers(rng):
    n = 2000
    kinds = {
        f"kind {j}": rng.choice(list("abcdefgh"), n, p=np.r_[0.65, [0.05] * 7]) for j in range(8)
    }
    truth = pd.DataFrame(kinds).assign(**{f"x{j}": rng.normal(size=n) for j in range(4)})
    gappy = truth.mask(rng.random(truth.shape) < 0.2)
    errors = [
        np.sqrt(np.mean((complete(gappy, method).iloc[:, 8:] - truth.iloc[:, 8:]) ** 2))
        for method in ("gaussian", "local", "auto")
    ]
    assert max(errors) <= 1.02 * errors[0]


def test_text_with_an_underscore_is_a_category():
    frame = pd.DataFrame({"year": ["2009_10", "2011_12", None] * 9, "x": [0, 1, 1.0] * 9})
    assert complete(frame)["year"][2] == "2011_12"


def skewed(rng, n=1500):
    logs = rng.normal(size=(n, 2)) @ rng.normal(0, 0.6, (2, 8)) + rng.normal(0, 0.1, (n, 8))
    truth = np.column_stack([np.exp(logs[:, :6]), logs[:, 6:]])
    return truth, np.where(rng.random(truth.shape) < 0.2, np.nan, truth)


def test_columns_with_a_named_transform_come_back_in_their_units(rng):
    truth, rows = skewed(rng)
    logs = ("log",) * 6 + (None,) * 2
    filled, std, info = complete(rows, "gaussian", True, return_std=True, transform=logs)
    plain, plain_info = complete(rows, "gaussian", True)
    assert (info.transforms, plain_info.transforms) == (logs, (None,) * 8)
    error, coverage = judge(filled, std, rows, truth)
    assert error < 0.8 * judge(plain, std, rows, truth)[0]
    assert 0.85 < coverage < 0.95
    assert abs(np.mean((filled - truth)[np.isnan(rows)])) < 0.1 * error
    assert_allclose(complete(rows * 1e3, "gaussian", transform=logs) / 1e3, filled, rtol=1e-6)
    draws = CompletionImputer(
        "gaussian", sample_posterior=True, random_state=0, transforms=logs
    ).fit_transform(rows)
    assert_allclose(np.quantile(draws, [0.1, 0.9], 0), np.quantile(truth, [0.1, 0.9], 0), 0.1)
    assert_allclose(covariance(truth, shrinkage=0), np.cov(truth.T), 1e-3)


def test_an_index_takes_its_transforms_by_name_and_keeps_them(tmp_path, rng):
    frame = pd.DataFrame(skewed(rng, 400)[1], columns=list("abcdefgh"))
    index = Index(frame, metric="euclidean", transform={"b": "log", "c": "sqrt"})
    assert index.transforms == (None, "log", "sqrt", *[None] * 5)
    index.save(tmp_path / "index")
    for other in Index.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)):
        assert_array_equal(other.fill(frame), index.fill(frame))
        other.refit()
        assert other.transforms == index.transforms
    assert_array_equal(index.vectors().shape, (400, 9))


@pytest.mark.parametrize(
    ("transform", "message"),
    [("cube", "'sqrt'"), ({"z": "log"}, "'z'"), (["log"], "each of the 2 columns")],
)
def test_a_wrong_transform_is_named(transform, message):
    frame = pd.DataFrame({"a": [1, 2, np.nan], "b": [1.0, 2, 3]})
    for call in complete, Index:
        with pytest.raises(ValueError, match=message):
            call(frame, transform=transform)


def test_a_column_with_a_handful_of_entries_in_a_long_table_is_filled(rng):
    X = rng.normal(size=(200_000, 3))
    X[3:, 0], X[:3, 0] = np.nan, [99, 100, 101]
    for seed in range(3):
        with pytest.warns(UndefinedWarning, match="lacks over 90%"):
            filled = complete(X, "gaussian", random_state=seed)
        assert abs(filled[:, 0].mean() - 100) < 1


@pytest.mark.parametrize(("n", "d"), [(1000, 50), (2000, 100)])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_total_of_many_unrelated_parts_is_filled_nearly_as_by_least_squares(n, d, noise, rng):
    parts, gaps = rng.normal(size=(n, d)), rng.random(n) < 0.15
    total = rng.normal(parts.sum(axis=1) / d**0.5, noise)
    filled = complete(np.c_[parts, np.where(gaps, np.nan, total)])[gaps, -1]
    fitted = parts[gaps] @ np.linalg.lstsq(parts[~gaps], total[~gaps])[0]
    assert np.std(filled - total[gaps]) < np.std(fitted - total[gaps]) + 0.1


def test_a_total_is_known_where_nearly_every_row_lacks_some_part(rng):
    parts = rng.normal(size=(2000, 100))
    truth = np.c_[parts, parts.sum(axis=1) / 10]
    gaps = rng.random(truth.shape) < 0.04
    gaps[:100] = np.arange(101) == 100
    assert np.std((complete(np.where(gaps, np.nan, truth)) - truth)[:100, -1]) < 0.2


def test_a_category_of_many_levels_predicts_nearly_as_its_means_do(rng):
    towns, gaps = np.arange(100).repeat(20), rng.random(2000) < 0.15
    rents = rng.normal(rng.normal(size=100)[towns], 0.2)
    frame = pd.DataFrame({"town": pd.Categorical(towns), "rent": np.where(gaps, np.nan, rents)})
    means = frame.groupby(towns)["rent"].transform("mean")
    errors = [np.std((own - rents)[gaps]) for own in (complete(frame, "gaussian")["rent"], means)]
    assert errors[0] < errors[1] + 0.1


@pytest.mark.parametrize("n_matches", [40, 400])
@pytest.mark.parametrize("shape", [(5,), (24,), (3, 3)])
def test_neighbours_count_even_if_more_rows_match_than_are_taken(fill, shape, n_matches, rng):
    n = n_matches * np.prod(shape)
    cells = rng.integers(shape, size=(n, len(shape)))
    means, gaps = rng.normal(size=shape)[*cells.T], rng.random(n) < 0.1
    rows = np.c_[cells, np.where(gaps, np.nan, rng.normal(means, 0.1))]
    filled, _ = fill(rows)
    assert np.mean((filled[:, -1] - means)[gaps] ** 2) ** 0.5 < 0.1


def test_matching_neighbours_are_a_fair_sample_in_any_order_and_unit(fill, rng):
    months, gaps = rng.integers(12, size=3000), rng.random(3000) < 0.1
    means = np.cos(months * np.pi / 6)
    rows = np.c_[months, np.where(gaps, np.nan, rng.normal(means, 0.5))]
    order = np.argsort(rows[:, 1])
    filled, _ = fill(rows[order] * [0.7, 1])
    assert_allclose(filled[:, 1], fill(rows)[0][order, 1], atol=1e-3)
    assert abs(np.mean((filled[:, 1] - means[order])[gaps[order]])) < 0.08
    assert np.std((filled[:, 1] - means[order])[gaps[order]]) < 0.2


def test_a_constant_column_matches_no_neighbours(fill, rng):
    x = rng.normal(size=2000)
    rows = np.c_[np.ones(2000), x, x**2]
    rows[0, 1:] = np.nan
    assert_allclose(fill(rows)[0][0], np.nanmean(rows, axis=0), atol=0.01)
