import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from simcalib.sklearn import (
    TransductiveClassifier,
)


def test_the_classifier_labels_the_unlabelled_and_new_rows(iris):
    X, y = iris[0], np.array(["a", "b", "c"], object)[iris[1]]
    model = TransductiveClassifier().fit(X[:120], np.where(np.arange(120) < 50, y[:120], -1))
    assert list(model.classes_) == ["a", "b", "c"]
    assert_array_equal(model.transduction_[:50], y[:50])
    assert np.mean(model.transduction_[50:] == y[50:120]) > 0.85
    assert model.score(X[120:], y[120:]) > 0.85
    with pytest.raises(ValueError, match="no labelled row"):
        model.fit(X, np.full(150, -1))


TEXT_TYPES = {
    "objects": lambda labels: np.array(labels, object),
    "list": list,
    "NumPy text": np.array,
    "pandas text": lambda labels: pd.Series(labels, dtype="string"),
    "pandas categories": lambda labels: pd.Series(labels, dtype="category"),
    "NumPy's StringDType": lambda labels: np.array(labels, np.dtypes.StringDType()),
}


@pytest.mark.parametrize("text_type", TEXT_TYPES)
def test_minus_one_as_text_is_no_label(text_type):
    X = [[0, 0], [9, 9], [0, 1], [9, 8], [0.5, 0.5], [8.5, 8.5]]
    y = TEXT_TYPES[text_type](["a", "b", "a", "b", "-1", "-1"])
    model = TransductiveClassifier().fit(X, y)
    assert (list(model.classes_), "".join(model.transduction_)) == (["a", "b"], "ababab")


def test_the_width_follows_how_finely_the_classes_alternate(rng):
    X, is_known = rng.random((200, 2)), np.arange(200) < 150
    halves, stripes = ((count * X[:, 0]).astype(int) % 2 for count in (2, 6))
    coarse, fine, given = (
        TransductiveClassifier(width=width).fit(X, np.where(is_known, y, -1))
        for width, y in [(None, halves), (None, stripes), (2.5, stripes)]
    )
    assert fine.width_ < coarse.width_ < given.width_ == 2.5
    right = [np.mean((model.transduction_ == stripes)[~is_known]) for model in (fine, given)]
    assert right[0] > right[1] + 0.2


def test_the_shares_of_the_classes_follow_the_clusters(rng):
    labels = np.arange(90) % 3
    rows = 6 * np.eye(3)[labels] + rng.normal(size=(90, 3))
    model = TransductiveClassifier().fit(rows[:60], np.where(np.arange(60) < 30, labels[:60], -1))
    shares = np.r_[model.label_distributions_, model.predict_proba(rows[60:])]
    assert shares.min() >= 0
    assert np.allclose(shares.sum(axis=1), 1)
    assert shares[np.arange(90), labels].mean() > 0.8
