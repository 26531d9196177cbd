import os
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose
from scipy.linalg import orthogonal_procrustes
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris

from simcalib import complete
from simcalib.sklearn import PCA

from ..model.test_wide import wide
from ..problems import hide


@pytest.mark.parametrize("shape", [(200, 8), (30, 300)])
@pytest.mark.parametrize(
    "options", [{}, {"n_components": 0.9}, {"n_components": 3, "whiten": True}]
)
def test_on_complete_rows_it_is_scikit_learns(shape, options):
    rows = wide(*shape)[0]
    ours, theirs = (kind(**options).fit(rows) for kind in (PCA, sklearn.decomposition.PCA))
    for name in "components_", "explained_variance_ratio_", "singular_values_", "noise_variance_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12)
    assert_allclose(ours.fit_transform(rows), theirs.transform(rows), atol=1e-9)


@pytest.mark.parametrize("shape", [(600, 30), (80, 600)])
def test_gaps_change_the_components_and_their_variances_little(shape):
    truth, gappy = wide(*shape)
    ours, theirs = PCA(5).fit(gappy), sklearn.decomposition.PCA(5).fit(truth)
    assert np.linalg.svd(ours.components_ @ theirs.components_.T)[1].min() > 0.995
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, 0.04)
    assert_allclose(
        ours.explained_variance_ratio_.sum(), theirs.explained_variance_ratio_.sum(), 0.015
    )
    assert_allclose(ours.transform(gappy[:3]), PCA(5).fit_transform(gappy)[:3], atol=1e-6)


def test_poor_samples_lie_as_far_out_as_the_others(rng):
    angles = rng.permutation(np.arange(120) * 2 * np.pi / 120)
    rows = np.c_[np.cos(angles), np.sin(angles)] @ rng.normal(size=(2, 3000)) * 0.5
    rows += rng.normal(size=rows.shape)
    rows[::4] = hide(rows[::4], 0.9, rng)
    radii = np.linalg.norm(PCA(2).fit_transform(rows), axis=1)
    assert abs(radii[::4].mean() / np.delete(radii, slice(0, None, 4)).mean() - 1) < 0.08


def test_frames_an_empty_row_and_an_empty_column():
    frame = pd.DataFrame(wide(50, 6)[1], range(100, 150), list("abcdef"))
    frame.iloc[0] = np.nan
    pca = PCA(2).set_output(transform="pandas")
    scores = pca.fit_transform(frame)
    assert (list(scores), list(pca.feature_names_in_)) == (["pca0", "pca1"], list("abcdef"))
    assert scores.index.equals(frame.index)
    assert not scores.iloc[0].any()
    with pytest.raises(ValueError, match="no observed entry in column 'c'"):
        pca.fit(frame.assign(c=np.nan))


def factor_table(n, d, rng):
    """Six factors of falling size, and noise, in columns of somewhat different units."""
    factors = rng.normal(size=(n, 6)) * [1.5, 1, 0.8, 0.6, 0.4, 0.3] @ rng.normal(size=(6, d))
    return (factors + rng.normal(size=(n, d))) * rng.uniform(0.5, 2, d)


def gaps_of(pattern, shape, rng):
    if pattern == "blocks":
        starts = rng.integers(shape[1], size=(shape[0], 1))
        return (np.arange(shape[1]) - starts) % shape[1] < 0.4 * shape[1]
    shares = rng.uniform(0, 0.9, (shape[0], 1)) if pattern == "uneven" else pattern
    return rng.random(shape) < shares


def score_error(scores, true):
    """After the best rotation, since components of like variance may trade places."""
    return np.linalg.norm(scores @ orthogonal_procrustes(scores, true)[0] - true)


SHAPES = [(40, 6), (300, 12), (40, 400)]
if "SIMCALIB_FUZZ_CASES" in os.environ:
    SHAPES += [(20, 20), (2000, 30), (200, 150), (60, 100), (150, 1500)]


@pytest.mark.filterwarnings("ignore::simcalib.UndefinedWarning")
@pytest.mark.parametrize(
    ("shape", "pattern"), list(product(SHAPES, [0.1, 0.5, "uneven", "blocks"]))
)
def test_the_scores_are_as_good_as_those_of_a_filled_table(shape, pattern):
    counts, errors = (1, 3, 6, min(shape) - 1), []
    for rng in map(np.random.default_rng, range(3)):
        truth = factor_table(*shape, rng)
        gappy = np.where(gaps_of(pattern, shape, rng), np.nan, truth)
        filled = complete(gappy)
        for k in counts:
            true, theirs = map(sklearn.decomposition.PCA(k).fit_transform, (truth, filled))
            errors.append([score_error(own, true) for own in (PCA(k).fit_transform(gappy), theirs)])
    ours, theirs = np.reshape(errors, (3, len(counts), 2)).mean(axis=0).T
    assert np.all(ours <= 1.1 * theirs), ours / theirs


@pytest.mark.parametrize(("load", "k"), [(load_diabetes, 8), (load_iris, 2)])
def test_so_are_those_of_real_tables(load, k, rng):
    truth = load().data / load().data.std(axis=0)
    gappy, plain = hide(truth, 0.1, rng), sklearn.decomposition.PCA(k)
    true, scores = plain.fit_transform(truth), (pca := PCA(k)).fit_transform(gappy)
    assert score_error(scores, true) <= 1.1 * score_error(
        plain.fit_transform(complete(gappy)), true
    )
    assert_allclose(scores[:, 0].var(), pca.explained_variance_[0], 0.05)
    assert_allclose(pickle.loads(pickle.dumps(pca)).transform(gappy), scores, atol=1e-8)


@pytest.mark.parametrize(("shape", "k"), [((300, 12), 3), ((300, 12), 12), ((40, 400), None)])
def test_after_a_fit_without_gaps_it_beats_mean_fill(shape, k, rng):
    truth = factor_table(2 * shape[0], shape[1], rng)
    pca, new = PCA(k).fit(truth[::2]), truth[1::2]
    gappy, true = hide(new, 0.4, rng), pca.transform(new)
    simple = pca.transform(np.where(np.isnan(gappy), pca.mean_, gappy))
    assert pca.fill_method_ is None
    assert np.linalg.norm(pca.transform(gappy) - true) < 0.8 * np.linalg.norm(simple - true)


def test_after_such_a_fit_it_is_as_good_as_gaussian_fills_in_any_units(rng):
    truth = np.c_[load_breast_cancer().data, np.full(569, 0.1)]
    pca, gappy = PCA(2).fit(truth), hide(truth, 0.2, rng)
    ours, theirs = (
        np.linalg.norm(pca.transform(own) - pca.transform(truth))
        for own in (gappy, complete(gappy, "gaussian"))
    )
    assert ours < 1.1 * theirs


@pytest.mark.parametrize("shape", [(80, 10), (15, 60), (40, 400)])
def test_the_shares_keep_their_promises(shape, rng):
    gappy = hide(factor_table(*shape, rng), 0.3, rng)
    shares = PCA().fit(gappy).explained_variance_ratio_
    assert_allclose(shares.sum(), 1)
    for wanted in 0.5, 0.95:
        found = PCA(wanted).fit(gappy)
        assert_allclose(found.explained_variance_ratio_, shares[: found.n_components_])
        assert (
            shares[: found.n_components_ - 1].sum() <= wanted < shares[: found.n_components_].sum()
        )
    full, other = (PCA(2, svd_solver=own).fit(gappy) for own in ("full", "covariance_eigh"))
    assert_allclose(full.explained_variance_ratio_, other.explained_variance_ratio_)
    assert not PCA().__sklearn_tags__().array_api_support


def test_the_fill_method_can_be_set():
    gappy = hide(load_iris().data, 0.1, np.random.default_rng(0))
    for method in "gaussian", "local":
        assert PCA(2, fill_method=method).fit(gappy).fill_method_ == method
    with pytest.raises(ValueError, match="fill_method"):
        PCA(fill_method="kfmc").fit(gappy)
