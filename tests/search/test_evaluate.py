import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits

import simcalib
from simcalib._estimators.tuning import hide_features
from simcalib._search.evaluate import _split

from .. import oracles

METHODS = ["zero fill", "mean fill", "masked", "projection", "gaussian", "local"]


@pytest.fixture(scope="module")
def digits():
    return load_digits().data[:600]


@pytest.fixture(scope="module")
def result(digits):
    return simcalib.evaluate(digits, (0.6, 0.3), k=5)


def test_error_and_recall_match_the_oracles(digits, result):
    rng = np.random.default_rng(0)
    candidates, complete = _split(digits, 200, 5, rng)
    queries = np.where(hide_features(np.full(120, 0.3), 64, rng), np.nan, complete)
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
    assert len(frame) == 12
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


def test_rows_with_gaps_or_only_zeros_are_left_out(digits):
    data = digits[:110].copy()
    data[:5, 0], data[5:10] = np.nan, 0
    found = simcalib.evaluate(data, 0.5, estimators=["masked"])
    assert (found.n_queries, found.n_candidates, found.best) == (20, 80, "masked")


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
