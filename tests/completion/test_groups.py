import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import complete, multiple_imputation


def visits(rng, n_people=400, n_visits=4):
    """The truth and the table. A height and a town never change, and a weight changes a little."""
    ids = rng.permutation(np.arange(n_people).repeat(n_visits))
    height = rng.normal(170, 9, n_people).round(1)[ids]
    weight = height / 2 + rng.normal(0, 8, n_people)[ids] + rng.normal(0, 2, len(ids))
    town = rng.choice(list("abcd"), n_people, p=[0.6, 0.3, 0.07, 0.03])[ids]
    truth = pd.DataFrame({"id": ids, "height": height, "weight": weight, "town": town})
    return truth, truth.mask((rng.random(truth.shape) < 0.3) & [False, True, True, True])


def known_to_the_group(table, name):
    return table[name].isna() & table[name].notna().groupby(table["id"]).transform("any")


@pytest.mark.parametrize("method", ["auto", "local"])
def test_what_a_group_shares_is_filled_exactly_and_the_rest_closely(method, rng):
    truth, table = visits(rng)
    filled, std, info = complete(table, method, True, by="id", return_std=True)
    heights, weights, towns = (known_to_the_group(table, name) for name in table.columns[1:])
    assert_allclose(filled["height"][heights], truth["height"][heights], atol=1e-3)
    assert_array_equal(filled["town"][towns], truth["town"][towns])
    errors = (filled["weight"] - truth["weight"])[weights]
    assert errors.std() < 2.8
    assert 0.85 < np.mean(errors.abs() < 1.645 * std["weight"][weights]) < 0.95
    pd.testing.assert_frame_equal(filled.mask(table.isna()), table)
    assert len(info.transforms) == std.shape[1] == 4


def test_draws_keep_what_a_group_shares_and_its_scatter(rng):
    truth, table = visits(rng)
    table.loc[table["id"] < 60, ["height", "town"]] = None
    is_known = known_to_the_group(table, "height")
    for drawn in multiple_imputation(table, 2, by="id", random_state=0):
        assert_array_equal(drawn["height"][is_known], truth["height"][is_known])
        people = drawn.groupby("id")
        assert (people[["height", "town"]].nunique() == 1).all(axis=None)
        assert_allclose(people["weight"].var().mean(), 4, 0.2)
        assert_allclose(people["height"].first()[:60].std(), 9, 0.3)


def test_a_row_alone_in_its_group_is_drawn_as_without_groups(rng):
    truth, table = visits(rng)
    table["id"] = np.where(is_alone := table["id"] < 200, -1 - table.index, table["id"])
    drawn = multiple_imputation(table, 1, by="id", random_state=0)[0]["height"]
    assert_allclose(drawn[is_alone & table["height"].isna()].std(), 9, 0.2)
    is_known = known_to_the_group(table, "height")
    assert_array_equal(drawn[is_known], truth["height"][is_known])


def test_groups_that_tell_nothing_change_little(rng):
    truth = rng.normal(size=(500, 1)) + rng.normal(size=(500, 3))
    rows = np.where(rng.random(truth.shape) < 0.2, np.nan, truth)
    plain = np.std(complete(rows, "gaussian") - truth)
    for by in np.arange(500), np.zeros(500), np.arange(500) % 2:
        assert np.std(complete(rows, "gaussian", by=by, return_std=True)[0] - truth) < 1.05 * plain


@pytest.mark.parametrize("n_groups", [1, 3, 9])
def test_a_few_large_groups_do_not_give_each_entry_away(n_groups, rng):
    """The mean of the others falls as an entry rises, which a regression must not learn."""
    by = np.arange(900) % n_groups
    truth = 3 * rng.normal(size=(n_groups, 8))[by] + rng.normal(size=(900, 1))
    truth += 0.5 * rng.normal(size=truth.shape)
    gaps = np.isnan(rows := np.where(rng.random(truth.shape) < 0.2, np.nan, truth))
    filled, std = complete(rows, by=by, return_std=True)
    assert np.std((filled - truth)[gaps]) < 0.6
    assert 0.85 < np.mean((np.abs(filled - truth) < 1.645 * std)[gaps]) < 0.95
    drawn = multiple_imputation(rows, 1, by=by, random_state=0)[0]
    assert_allclose(np.std((drawn - truth)[gaps]), 0.55 * 2**0.5, 0.1)


def test_every_way_to_name_the_groups(rng):
    table = visits(rng, 60)[1]
    ids, rest = table["id"], table.drop(columns="id")
    expected = complete(table, "gaussian", by="id").drop(columns="id")
    two = rest.assign(tens=ids // 10, ones=(ids % 10).astype(str))
    for given, by in [
        (rest, ids),
        (rest, ids.tolist()),
        (rest, [ids // 10, ids % 10]),
        (two, ["tens", "ones"]),
        (two, two[["tens", "ones"]].to_numpy()),
        (two.set_index("tens"), ["tens", "ones"]),
    ]:
        ignore = ["tens", "ones"] if np.shape(by) == (240, 2) else None
        found = complete(given, "gaussian", by=by, ignore=ignore)
        pd.testing.assert_frame_equal(found[rest.columns].reset_index(drop=True), expected)


def test_groups_work_with_bounds_transforms_limits_and_outliers(rng):
    truth, table = visits(rng)
    is_known = known_to_the_group(table, "height")
    table.loc[first := table["height"].first_valid_index(), "height"] = 1e9
    is_known &= table["id"] != table["id"][first]
    options = {"transform": {"weight": "log"}, "bounds": {"weight": (80, 90)}}
    filled = complete(table, by="id", **options)
    assert_allclose(filled["height"][is_known], truth["height"][is_known], atol=0.01)
    assert filled["weight"][table["weight"].isna()].between(80, 90).all()
    light = truth.assign(weight=truth["weight"].where(truth["weight"] > 82))
    errors = [
        np.std(complete(light, detection_limit={"weight": 82}, **how)["weight"] - truth["weight"])
        for how in ({"by": "id"}, {"ignore": ["id"]})
    ]
    assert errors[0] < errors[1]


@pytest.mark.parametrize(
    ("message", "by"),
    [
        ("row 1 of X has no group", [1, None, 2]),
        ("by has 'z', which is no column", ["a", "z"]),
        (r"by has the shape \(4,\)", [1, 2, 3, 4]),
    ],
)
def test_refusals(message, by):
    with pytest.raises(ValueError, match=message):
        complete({"a": [1, 1, 2], "b": [1, None, 3]}, by=by)


def test_a_wrong_separator_is_blamed_and_not_the_name_of_the_group():
    with pytest.raises(ValueError, match="sep"):
        complete(pd.DataFrame({"id;x;y": ["1;2;3", "1;;4"]}), by="id")
