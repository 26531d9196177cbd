"""The examples and the code of the manual run, and do what they say."""

import re
import runpy
from pathlib import Path

import pytest

from .oracles import recall

ROOT = Path(__file__).parents[1]


def example(number):
    (path,) = ROOT.glob(f"examples/{number}_*.py")
    return runpy.run_path(path)


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S))


def test_finding_neighbors():
    ours, *others = example(1)["recalls"].values()
    assert ours > max(others) + 0.03


def test_choosing_an_estimator(capsys):
    example(2)
    assert 'best recall: estimator="local"' in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")  # from importing FAISS
def test_handing_off_to_faiss():
    assert example(3)["agreement"] > 0.97


@pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")
def test_refining_over_hnsw():
    first, refined, exact = example(6)["recalls"].values()
    assert refined > first + 0.02
    assert refined > 0.97 * exact


def test_serving_a_live_index():
    names = example(7)
    assert list(names["saved"].ids) == names["skus"][297:]
    found = {sku for answer in names["answers"] for sku in answer}
    assert len(found) > 500
    assert found <= set(names["skus"][10:1500:2])


def test_finding_duplicates():
    is_right = example(8)["is_right"]
    assert is_right.sum() >= 30
    assert is_right.mean() > 0.9


def test_finding_similar_patients():
    similar = example(10)["similar"]
    assert (similar["sex"].dropna() == "B").all()
    assert abs(similar["bmi"].mean() - 33) < 2


def test_repairing_a_correlation_matrix():
    names = example(4)
    assert names["before"] < -0.1 < 0 < names["after"]


def test_building_a_portfolio(capsys):
    example(9)
    (_, repaired), (predicted, real) = (
        map(float, re.findall(r"([\d.]+)%", line))
        for line in capsys.readouterr().out.splitlines()[:2]
    )
    assert real < min(1.2 * predicted, repaired / 2)


def test_calibrating_a_kernel():
    names = example(5)
    assert names["after"] < names["before"] / 2


# What each page's code leaves must be true.
CLAIMS = {
    "README.md": "ids[0] == 42 and recall(neighbors, simcalib.knn(load_digits().data, k=10, "
    "metric='euclidean')[1]) > 0.68",
    "docs/searching.md": "ids[0] == 42 and table['hue'][similar].mean() < 0.8",
    "docs/serving.md": "set(similar) <= set(skus[40:900]) - {'sku-42'} and 'sku-1' not in index",
    "docs/elsewhere.md": "ids[0] == 42",
    "docs/duplicates.md": "np.sum(second - first == len(records)) >= max(15, 0.9 * len(first))",
    "docs/covariance.md": "abs(R.loc['flavanoids', 'total_phenols'] - 0.86) < 0.08",
    "docs/matrices.md": "abs(similarities[0, 2] - 1 / 11) < 1e-12 and valid[0, 1] < 0.9",
    "docs/completion.md": "(filled['grape'] == whole['grape']).mean() > 0.97",
    "docs/sklearn.md": "accuracy > 0.9",
}


@pytest.mark.parametrize("page", CLAIMS)
def test_the_code_of_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code_of(page), names := {"recall": recall})
    assert eval(CLAIMS[page], names)


def test_no_page_has_code_that_is_not_run():
    pages = [
        str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    ]
    assert set(filter(code_of, pages)) == set(CLAIMS)
