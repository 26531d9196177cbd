import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import simcalib
from simcalib import complete


@pytest.fixture
def people(rng):
    """With gaps, and whole. Each category follows from the first two columns."""
    kind = rng.integers(3, size=400)
    whole = pd.DataFrame(
        {
            "x": rng.normal(kind == 1, 0.1),
            "y": rng.normal(kind == 2, 0.1),
            "text": np.array(["red", "green", "blue"])[kind],
            "size": pd.Categorical.from_codes(kind, ["S", "M", "L", "XL"], ordered=True),
            "flag": pd.array(kind == 0, "boolean"),
            "code": pd.Categorical(np.array([10, 7, 2**60 + 1])[kind]),
        }
    ).set_axis(np.arange(400)[::-1])
    hidden = rng.random(whole.shape) < 0.2
    hidden[:, :2] &= hidden[:, :2].all(axis=1, keepdims=True) & ~hidden[:, 2:3]
    return whole.mask(hidden), whole


@pytest.mark.parametrize("method", ["auto", "gaussian", "local", "kfmc"])
def test_categories_come_back_with_their_own_values_and_types(method, people):
    gappy, whole = people
    filled = complete(gappy, method)
    pd.testing.assert_frame_equal(filled.iloc[:, 2:], whole.iloc[:, 2:])
    pd.testing.assert_frame_equal(filled.mask(gappy.isna()), gappy)


def test_a_filled_category_has_no_deviation(people):
    gappy = people[0]
    std = complete(gappy, return_std=True)[1]
    assert_array_equal(std == 0, gappy.notna())
    assert_array_equal(std.iloc[:, 2:].isna(), gappy.iloc[:, 2:].isna())


@pytest.mark.parametrize("categorical", [[1], 1, [False, True]])
def test_listed_codes_are_never_averaged(categorical, rng):
    kind = rng.integers(3, size=200)
    codes = np.array([5.0, 90, 7])[kind]
    table = np.column_stack([rng.normal(kind, 0.05), codes])
    table[:30, 1] = np.nan
    assert_array_equal(complete(table, categorical=categorical)[:, 1], codes)


def test_a_list_of_rows_may_hold_text_and_blank_text_is_a_gap():
    rows = [[0, "a"], [0.1, "a"], [0.2, " "], [9, "b"], [9.1, None], [9.2, "b"]]
    assert "".join(complete(rows, categorical=[1])[:, 1]) == "aaabbb"


def test_numbers_with_a_word_for_a_gap_are_no_categories():
    frame = pd.DataFrame({"a": [1, 2, np.nan, 4], "b": ["1.5", "?", "2", "3"]})
    with pytest.raises(TypeError, match=r"column 'b' of X has numbers, among which is '\?'"):
        complete(frame)
    assert complete(frame, categorical=["b"])["b"].equals(frame["b"])


def test_listed_columns_join_those_that_are_found_and_false_finds_none(people):
    gappy = people[0].assign(code=people[0]["size"].cat.codes.replace(-1, np.nan))
    filled = complete(gappy, "gaussian", categorical=["code"])
    assert (set(filled["code"]), filled["flag"].dtype) == ({0, 1, 2}, "boolean")
    assert set(complete(gappy[["x", "flag"]], "gaussian", categorical=False).dtypes) == {
        np.dtype(float)
    }


def test_numpys_nan_is_a_gap_and_blank_text_an_empty_column():
    text = pd.Series(["a", "a", np.float64("nan"), "b", "b"], dtype=object)
    with pytest.warns(simcalib.UndefinedWarning, match="no observed entry in column 'blank'"):
        filled = complete(pd.DataFrame({"x": [0, 0, 0, 9, 9], "text": text, "blank": ""}))
    assert "".join(filled["text"]) == "aaabb"


@pytest.mark.parametrize("other", ["Café ", "CAFÉ", "Cafe\u0301"])
def test_two_spellings_of_a_category_warn(other):
    with pytest.warns(UserWarning, match="count as two categories"):
        complete(pd.DataFrame({"x": [1, 2, 3], "place": ["Café", other, None]}))


def test_a_gappy_column_of_names_warns(rng):
    frame = pd.DataFrame({"a": rng.random(99), "name": [None, *(f"n{i}" for i in range(98))]})
    with pytest.warns(simcalib.UndefinedWarning, match="most values in column 'name'"):
        complete(frame)


def test_eighty_levels_that_the_numbers_determine(rng):
    kind = rng.integers(80, size=3000)
    numbers = rng.normal(rng.normal(size=(80, 6))[kind], 0.05)
    frame = pd.DataFrame(numbers).assign(kind=[f"k{each}" for each in kind])
    filled = complete(frame.assign(kind=frame["kind"].where(frame.index >= 600)))
    assert np.mean(filled["kind"][:600] == frame["kind"][:600]) > 0.95


def test_ordered_answers_are_filled_by_their_ranks(rng):
    ranks = np.digitize(
        rng.normal(rng.normal(size=(2000, 1)), 0.8, (2000, 10)), [-1.5, -0.5, 0.5, 1.5]
    )
    gappy = np.where(rng.random(ranks.shape) < 0.2, -1, ranks)
    words = ["never", "seldom", "at times", "often", "always"]
    frame = pd.DataFrame(
        {j: pd.Categorical.from_codes(gappy[:, j], words, True) for j in range(10)}
    )
    filled, std = complete(frame, return_std=True)
    assert (filled.dtypes == frame.dtypes).all()
    assert_array_equal(std.isna(), gappy < 0)
    expected = np.rint(complete(np.where(gappy < 0, np.nan, gappy), return_std=True)[0]).clip(0, 4)
    assert_array_equal(filled.apply(lambda column: column.cat.codes), expected)


def test_a_column_that_few_rows_have_warns(people):
    gappy = people[0].assign(pool=["good", "poor"] * 15 + [None] * 370)
    with pytest.warns(simcalib.UndefinedWarning, match="lacks over 90% of column 'pool'"):
        complete(gappy, "gaussian")


@pytest.mark.parametrize("zone", [None, "America/Lima"])
def test_dates_and_durations_are_filled_like_numbers(zone, rng):
    days = pd.to_timedelta(x := rng.integers(5000, size=200), "D")
    whole = pd.DataFrame({"x": x, "day": pd.Timestamp("1965-01-01", tz=zone) + days, "age": days})
    hidden = rng.random(whole.shape) < [0, 0.2, 0.2]
    filled, std = complete(whole.mask(hidden), return_std=True)
    assert (filled.dtypes == whole.dtypes)[1:].all()
    assert ((filled == whole) | hidden).all(axis=None)
    assert (abs(filled - whole).iloc[:, 1:] < pd.Timedelta(days=20)).all(axis=None)
    assert_array_equal(std["day"] > pd.Timedelta(0), hidden[:, 1])


def test_dates_saved_as_text_warn():
    with pytest.warns(UserWarning, match="column 'day' of X has dates saved as text"):
        complete(pd.DataFrame({"x": [1, 2, 3], "day": ["2024-01-31", None, "2024-02-29"]}))


def test_a_series_of_zeros_and_ones_is_a_mask_for_missing(rng):
    frame = pd.DataFrame(rng.normal(size=(40, 4)), columns=list("abcd"))
    index = simcalib.Index(frame)
    expected = index.similarity(frame, missing=["b", "d"])
    for mask in pd.Series([0, 1, 0, 1]), pd.Series([1, 0, 1, 0], list("dcba")):
        assert_array_equal(index.similarity(frame, missing=mask), expected)
