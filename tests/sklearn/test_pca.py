import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose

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
    seen = ~np.isnan(gappy[0])
    expected = np.linalg.lstsq(ours.components_.T[seen], (gappy[0] - ours.mean_)[seen])[0]
    assert_allclose(ours.transform(gappy[:1])[0], expected)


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
