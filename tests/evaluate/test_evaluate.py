import sys
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer

import simcalib
from simcalib._evaluate.judge import own_shares, split, split_for
from simcalib._evaluate.scenarios import read_scenarios
from simcalib._inputs.table import read_table

from .. import oracles
from ..problems import hide, table, trial_of

METHODS = ["zero fill", "mean fill", "kNN fill", "masked", "projection", "gaussian", "local"]


@pytest.fixture(scope="module")
def digits():
    return load_digits().data[:600]


@pytest.fixture(scope="module")
def result(digits):
    return simcalib.evaluate(digits, (0.6, 0.3), k=5)


def test_error_and_recall_match_the_oracles(digits, result):
    candidates, complete, hidden = trial_of(digits, 0.3, 5)
    queries = np.where(hidden, np.nan, complete)
    assert set(hidden.sum(axis=1)) == {19}
    truth, raw = oracles.cosine(complete, candidates), oracles.masked_cosine(queries, candidates)
    estimates = {
        "zero fill": oracles.cosine(np.nan_to_num(queries), candidates),
        "mean fill": oracles.cosine(
            np.where(np.isnan(queries), candidates.mean(0), queries), candidates
        ),
        "masked": raw,
        "projection": oracles.projection(queries, candidates),
    }
    frame = result.to_frame().set_index(["method", "missing"])
    for method, estimate in estimates.items():
        error = np.sum((estimate - truth) ** 2) / np.sum((raw - truth) ** 2)
        found, true = (oracles.top_k(scores, 5)[1] for scores in (estimate, truth))
        recall = (found[:, :, None] == true[:, None]).sum() / true.size
        assert_allclose(frame.loc[(method, 0.3)][["error", "recall"]], [error, recall], rtol=1e-6)
    assert len(frame) == 14
    assert (frame.seconds_per_query > 0).all()


def test_the_table_names_every_method_and_the_best(result):
    text = str(result)
    assert text.startswith("120 queries against 480 candidates")
    assert all(text.count(f"  {method} ") == 2 for method in METHODS)
    assert "recall@5" in text
    assert result.best == "local"
    assert text.endswith('estimator="local"')


def test_the_plot_has_a_line_for_each_method(result):
    plt.switch_backend("agg")
    figure = result.plot()
    for panel in figure.axes:
        assert [line.get_label() for line in panel.lines] == METHODS
    assert list(figure.axes[1].lines[-1].get_ydata()) == [s.recall for s in result.scores[-2:]]
    plt.close(figure)


def test_only_whole_rows_that_are_not_zero_are_the_truth(digits):
    data = digits[:110].copy()
    data[:5, 0], data[5:10] = np.nan, 0
    found = simcalib.evaluate(data, 0.5, estimators=["masked"])
    assert (found.n_queries, found.n_candidates, found.best) == (20, 80, "masked")


@pytest.mark.parametrize("share", [0, 0.05])
def test_knn_fill_is_scikit_learns(share, metric, rng):
    data = np.where(rng.random((300, 10)) < share, np.nan, table(rng, 300))
    result = simcalib.evaluate(data, 0.3, metric=metric, estimators="masked")
    rows = split(read_table(data, "data"), 200, 10, False, np.random.default_rng(0))
    queries = np.where(trial_of(data, 0.3, 10)[2], np.nan, rows.queries)
    imputer = KNNImputer(n_neighbors=10).fit(rows.candidates)
    filled = oracles.scores(metric, imputer.transform(queries), imputer.transform(rows.candidates))
    truth = oracles.scores(metric, rows.queries, rows.true_candidates)
    raw = oracles.masked_scores(metric, queries, rows.candidates)
    assert result.scores[2].method == "kNN fill"
    assert_allclose(
        result.scores[2].error, np.mean((filled - truth) ** 2) / np.mean((raw - truth) ** 2)
    )
    assert np.isnan(rows.candidates).mean() == pytest.approx(share, abs=0.015)
    assert (result.truth is None) == (share == 0)


def test_a_table_with_gaps_says_what_the_truth_was(rng):
    rows = table(rng, 400)
    some = simcalib.evaluate(np.where(rng.random(rows.shape) < 0.05, np.nan, rows), 0.5)
    assert "measured against: the whole rows" in str(some)
    assert '"projection" takes no gaps' in str(some)
    none = simcalib.evaluate(hide(rows, 0.2, rng), 0.5, metric="euclidean", standardize=True)
    assert "measured against: masked scores" in str(none)
    assert (none.n_queries, none.n_candidates, none.best) == (80, 320, "local")
    errors = {score.method: score.error for score in none.scores}
    assert errors["local"] < errors["masked"] == 1 < errors["zero fill"]


def test_each_way_to_name_the_same_gaps_measures_the_same(rng):
    frame = pd.DataFrame(table(rng, d=6), columns=list("abcdef"))
    mask = pd.Series([True, False, False, True, False, False], list("abcdef"))
    ways = [
        ["d", "a"],
        [0, 3],
        mask[::-1],
        mask.to_numpy(),
        mask.tolist(),
        pd.DataFrame([mask] * 2),
    ]
    found = [simcalib.evaluate(frame, way, estimators="masked").scores[1] for way in ways]
    assert [score.missing for score in found] == ["d, a", "0, 3", *["masks"] * 4]
    assert len({score[2:4] for score in found}) == 1

    mixed = simcalib.evaluate(frame, ["blocks", 0.5, ["a", "d"]], estimators="masked")
    assert [score.missing for score in mixed.scores[:3]] == [0.5, "blocks", "a, d"]
    assert mixed.scores[5][2:4] == found[0][2:4]
    assert "   a, d  zero fill" in str(mixed)
    plt.switch_backend("agg")
    plt.close(mixed.plot())


def test_blocks_are_runs_of_half_the_columns(digits):
    edges = np.abs(np.diff(1 * trial_of(digits, "blocks", 5)[2], prepend=0, append=0))
    assert set(np.diff(np.nonzero(edges)[1])[::2]) == {32}


def test_queries_lose_a_share_as_unevenly_as_the_table_does(rng):
    def lost(shares):
        data = np.where(rng.random((2000, 40)) < shares, np.nan, 1.0)
        own = own_shares(read_table(data, "data"))
        return read_scenarios(0.3, np.ones(40, bool), None, own)[0].draw(2000, rng).mean(axis=1)

    for even in 0, 0.2, np.linspace(0, 0.9, 40):
        assert set(lost(even)) == {0.3}
    shares = 0.95 * rng.beta(0.5, 1, (2000, 1))
    found = lost(shares)
    assert_allclose([found.mean(), found.std()], [0.3, shares.std()], atol=0.03)


def test_candidates_get_the_gaps_of_rows_that_hold_one_entry(rng):
    data = table(rng, 1000)
    data[:200, 1:] = np.nan
    rows = split(read_table(data, "data"), 200, 10, False, rng)
    assert np.isnan(rows.candidates[:, 1]).mean() == pytest.approx(0.2, abs=0.05)


def test_uneven_gaps_reach_the_candidates_of_that_scenario_only(digits):
    rng = np.random.default_rng(0)
    rows = split(read_table(digits, "data"), 200, 10, False, rng)
    rng.integers(2**31)
    (uneven,) = read_scenarios("uneven", np.ones(64, bool), None)
    queries = np.where(uneven.draw(120, rng), np.nan, rows.queries)
    candidates = split_for(uneven, rows, rng).candidates
    shares = np.isnan(candidates).mean(axis=1)
    assert_allclose([shares.mean(), shares.std()], [0.95 / 3, 0.95 * (4 / 45) ** 0.5], atol=0.04)
    truth = oracles.scores("euclidean", rows.queries, rows.candidates)
    zeros = oracles.scores("euclidean", np.nan_to_num(queries), np.nan_to_num(candidates))
    found, true = (np.argsort(abs(s), kind="stable")[:, :10] for s in (zeros, truth))
    how = {"metric": "euclidean", "estimators": "masked"}
    recall = simcalib.evaluate(digits, "uneven", **how).scores[0].recall
    assert recall == pytest.approx((found[:, :, None] == true[:, None]).sum() / 1200, abs=0.005)

    both, alone = (simcalib.evaluate(digits, way, **how) for way in (["uneven", 0.5], 0.5))
    assert [score[:4] for score in both.scores[::2]] == [score[:4] for score in alone.scores]
    assert "the candidates lost entries too" in both.truth


def test_uneven_gaps_suit_every_kind_of_table(rng):
    rows = table(rng, 150)
    for data in rows, rows.astype(np.float32), hide(rows, 0.2, rng), sp.csr_array(rows):
        assert all(0 < score.recall <= 1 for score in simcalib.evaluate(data, "uneven").scores)


@pytest.mark.parametrize("name", ["blocks", "uneven"])
def test_a_column_may_be_named_like_a_kind_of_gap(name, rng):
    frame = pd.DataFrame(table(rng, d=4), columns=[name, *"abc"])
    with pytest.warns(UserWarning, match="to hide the column of that name"):
        simcalib.evaluate(frame, name, estimators="masked")
    named, numbered = (simcalib.evaluate(frame, x, estimators="masked") for x in ([[name]], [0]))
    assert named.scores[1][2:4] == numbered.scores[1][2:4]


def test_sparse_columns_of_zeros_cost_nothing(rng):
    narrow = sp.random_array((300, 40), density=0.5, format="csr", random_state=rng)
    wide = sp.csr_array((narrow.data, narrow.indices * 2**14, narrow.indptr), (300, 2**20))
    tracemalloc.start()
    try:
        result = simcalib.evaluate(wide, [0.5, [0, 5, 2**14]], progress=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 8 * 2**20  # four dense rows
    expected = simcalib.evaluate(narrow, [0.5, [0, 1]], progress=False)
    assert_allclose(*([score[2:4] for score in each.scores] for each in (result, expected)))


def test_progress_is_shown_on_request(digits, capsys):
    simcalib.evaluate(digits[:60], 0.5, estimators="masked", progress=False)
    assert capsys.readouterr().err == ""
    simcalib.evaluate(digits[:60], 0.5, estimators="masked", progress=True)
    assert "evaluate:" in capsys.readouterr().err


def test_a_missing_extra_is_named(result, digits, monkeypatch):
    for module in "matplotlib.pyplot", "tqdm":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"pip install 'simcalib\[plot\]'"):
        result.plot()
    with pytest.raises(ImportError, match=r"pip install 'simcalib\[progress\]'"):
        simcalib.evaluate(digits, progress=True)
    assert simcalib.evaluate(digits[:60], 0.5, estimators="masked").best == "masked"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"missing": 50}, "missing is 50; pass a number above 0 and below 1"),
        ({"missing": "age"}, "missing names 'age', which is no column"),
        ({"missing": [0, 1, 2]}, "hides no column or every one"),
        ({"metric": "euclidean", "estimators": "projection"}, 'needs metric="cosine"'),
        ({"missing": []}, "missing is empty"),
        ({"estimators": ["knn"]}, "estimators is 'knn'; choose"),
        ({"k": 40}, "data has 30 complete non-zero rows, too few"),
        ({"data": np.ones((30, 1))}, "data has under two columns"),
        ({"data": np.full((30, 2), np.inf)}, r"data\[0, 0\] is infinite"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        simcalib.evaluate(**{"data": np.ones((30, 3))} | arguments)
