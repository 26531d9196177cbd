import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import expit

from simcalib import complete, evaluate_fills

from ..problems import curve, hide

matplotlib.use("agg")


def scores(table, *arguments, **options):
    return evaluate_fills(table, *arguments, **options).to_frame().set_index("column")


def test_the_figures_are_those_of_a_known_model(rng):
    x = rng.normal(size=3000)
    truth = pd.DataFrame({"x": x, "y": 0.8 * x + 0.6 * rng.normal(size=3000), "id": range(3000)})
    truth = truth.assign(noise=rng.normal(size=3000), sign=np.where(x > 0, "+", "-"))
    table = truth.mask(rng.random(truth.shape) < [0, 0.3, 0, 0.2, 0.1])
    result = evaluate_fills(table, "gaussian", ignore=["id"])
    frame = result.to_frame()
    assert list(frame) == ["column", "missing", "error", "bias", "coverage", "gaps_follow"]
    assert frame["column"].tolist() == ["x", "y", "noise", "sign"]
    assert_allclose(frame["missing"], table.drop(columns="id").isna().mean())
    assert_allclose(frame["error"][1:3], [0.6, 1], atol=0.05)
    assert frame["error"][3] < 0.15
    assert_allclose(frame["bias"], [0, 0, 0, np.nan], atol=0.12)
    assert_allclose(frame["coverage"], [0.9, 0.9, 0.9, np.nan], atol=0.05)
    assert frame["gaps_follow"].tolist() == [None] * 4
    assert "does not apply" not in repr(result)
    again = evaluate_fills(table.drop(columns="id"), "gaussian")
    assert repr(pickle.loads(pickle.dumps(result))) == repr(again)


def test_columns_that_go_missing_together_are_hidden_together(rng):
    twins = rng.normal(rng.normal(size=(1000, 1)), 0.01, (1000, 2))
    table = np.c_[twins, rng.normal(size=1000)]
    table[rng.random(1000) < 0.3, :2] = np.nan
    assert_allclose(scores(table)["error"][:2], 1, atol=0.05)


def test_rows_count_as_the_gaps_lie(rng):
    """The gaps are where y is noisy, and its mean is far off."""
    x = rng.normal(size=8000)
    y = x + expit(3 * x) * rng.normal(size=8000)
    table = np.c_[x, np.where(gaps := rng.random(8000) < 0.7 * expit(3 * x), np.nan, y)]
    filled, std = (own[:, 1] for own in complete(table, "gaussian", return_std=True))
    error = np.sqrt(np.mean((filled - y)[gaps] ** 2) / np.mean((y[~gaps].mean() - y[gaps]) ** 2))
    coverage = np.mean(np.abs(filled - y)[gaps] < 1.645 * std[gaps])
    result = evaluate_fills(table, "gaussian")
    assert coverage < 0.8
    assert_allclose([result.scores[1].error, result.scores[1].coverage], [error, coverage], 0.08)
    assert (result.scores[1].gaps_follow, result.decided) == (0, {})


def test_it_says_which_values_decide_a_gap(rng):
    area, kind = (rng.random(2000) < 0.03) * rng.random(2000), rng.choice(list("abc"), 2000)
    table = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["depth", "floor", "chance"])
    table = table.mask(np.c_[area == 0, (kind == "b") | (area > 0.5), rng.random(2000) < 0.01])
    result = evaluate_fills(table.assign(pool=area, kind=kind), "gaussian")
    assert result.decided == {"depth": "pool", "floor": "kind"}
    assert result.scores[2].gaps_follow is None
    assert "'pool' decides the gaps of 'depth', which may mean \"does not apply\"" in repr(result)


def test_random_gaps_follow_nothing_however_rare(rng):
    table = hide(rng.normal(size=(300, 30)), np.geomspace(0.003, 0.99, 30), rng)
    assert scores(table, "gaussian")["gaps_follow"].isna().all()


def test_copies_do_not_give_each_other_away(rng):
    table = np.tile(hide(rng.normal(size=(150, 6)), 0.1, rng), (3, 1))
    assert scores(table, "local")["error"].min() > 0.9


def test_it_takes_groups_time_limits_and_polynomial_methods(rng):
    steps = hide(rng.normal(size=(60, 2)).repeat(5, axis=0) + np.arange(300)[:, None], 0.2, rng)
    assert scores(steps, by=np.arange(300) // 5)["error"].max() < 0.2
    assert scores(hide(rng.normal(size=(300, 1)).cumsum(0), 0.1, rng), time=True)["error"][0] < 0.4
    truth = rng.normal(size=(300, 1)) + rng.normal(0, 0.3, (300, 3))
    below = scores(np.where(truth < -1, np.nan, truth), detection_limit=-1)
    assert (below["error"] < 0.6).all()
    result = evaluate_fills(hide(curve(rng, 80), 0.1, rng), "kfmc", max_iter=300)
    assert result.method == "kfmc"
    assert result.to_frame()["error"].median() < 0.2
    assert result.to_frame()["coverage"].isna().all()


def test_what_cannot_be_measured_is_nan(rng):
    table = pd.DataFrame({"x": rng.normal(size=50), "none": np.nan, "same": 1.0, "one": np.nan})
    table.loc[0, "one"] = 3
    assert scores(table)["error"].isna().tolist() == [False, True, True, True]
    with pytest.raises(ValueError, match="empty or ignored"):
        evaluate_fills(np.empty((0, 2)))


def test_the_plot_has_the_errors_and_the_draws_of_each_kind_of_column(rng):
    table = pd.DataFrame({"x": rng.normal(size=200), "kind": rng.choice(["a", "b"], 200), "n": 1})
    table["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(99, size=200), "D")
    result = evaluate_fills(table.mask(rng.random((200, 4)) < [0.4, 0.25, 0, 0.1]))
    bars, *panels = (figure := result.plot()).axes
    assert_allclose([bar.get_width() for bar in bars.patches][:2], result.to_frame()["error"][:2])
    assert [own.get_title() for own in panels] == ["x", "kind", "day, in days since 1970"]
    for panel in panels:
        assert_allclose([own.datavalues.sum() for own in panel.containers], [1, 1])
    pyplot.close(figure)
