"""The examples run, and do what they say."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def example(number):
    (path,) = ROOT.glob(f"examples/{number}_*.py")
    return runpy.run_path(path)


def test_finding_neighbors():
    ours, *others = example(1)["recalls"].values()
    assert ours > max(others) + 0.03


def test_choosing_an_estimator(capsys):
    example(2)
    assert 'best recall: estimator="local"' in capsys.readouterr().out


def test_handing_off_to_faiss():
    assert example(3)["agreement"] > 0.97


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


def test_every_block_of_the_manual_is_a_doctest():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        assert not re.search(r"```(python|py)\n", page.read_text()), page
