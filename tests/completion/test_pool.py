from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from simcalib import pool

NAMES = ["estimate", "std_error", "df", "low", "high", "p_value", "missing_information"]
X = [1, 2, 3, 4, 5, 6, 7, 8]
YS = [[2, 1, 4, 3, 7, 5, 9, 8], [2, 3, 4, 3, 7, 4, 9, 6], [2, 0, 4, 3, 7, 8, 9, 11]]


def fit(y, **terms):
    return sm.OLS(y, pd.DataFrame({"const": 1.0, "x": X} | terms)).fit()


def test_figures_worked_by_hand():
    """Within 2/3 and between 1, so the total is 2/3 + 4/3, of which 2/3 is due to the gaps."""
    pooled = pool([1, 2, 3], [0.5, 0.5, 1])
    reach, p_value = stats.t.ppf(0.975, 4.5) * 2**0.5, 2 * stats.t.sf(2**0.5, 4.5)
    assert list(pooled) == NAMES
    expected = [2, 2**0.5, 4.5, 2 - reach, 2 + reach, p_value, (2 + 2 / 7.5) / 3]
    assert_allclose(list(pooled.values()), expected)
    # With 9 degrees, the observed data leave 10/12 * 9 * 1/3.
    small = pool([1, 2, 3], [0.5, 0.5, 1], df=9, confidence=0.5)
    assert_allclose(small["df"], 1 / (1 / 4.5 + 1 / 2.5))
    assert_allclose(small["high"], 2 + stats.t.ppf(0.75, small["df"]) * 2**0.5)


def test_it_agrees_with_mice():
    """From mice 3.15: pool(as.mira(lapply(YS, function(y) lm(y ~ X)))), and its summary."""
    expected = [
        [
            0.13095238095,
            1.8745936824,
            1.295565598,
            -14.011048371,
            14.272953132,
            0.95351191377,
            0.8008662136,
        ],
        [
            1.0912698413,
            0.48368767474,
            0.78071687143,
            -11.096038685,
            13.278578367,
            0.31740841353,
            0.89661907979,
        ],
    ]
    pooled = pool(fits := [fit(y) for y in YS])
    pd.testing.assert_frame_equal(pooled, pd.DataFrame(expected, ["const", "x"], NAMES), rtol=1e-9)
    arrays = pool([own.params.values for own in fits], [own.bse.values**2 for own in fits], df=6)
    assert_allclose(np.transpose(list(arrays.values())), expected)


def test_equal_fits_keep_their_errors_and_a_nan_stays_in_its_term():
    pooled = pool([[1, 0, 5], [1, 0, 6]], [[4, 0, np.nan], [4, 0, 1]])
    assert_allclose(pooled["high"], [1 + 2 * stats.norm.ppf(0.975), 0, np.nan])
    assert_allclose(pooled["missing_information"], [0, 0, np.nan])


def test_terms_go_by_name_and_fits_may_come_from_a_generator():
    fits = [fit(y) for y in YS]
    expected = pool(fits)
    fits[1] = SimpleNamespace(params=fits[1].params[::-1], bse=fits[1].bse[::-1], df_resid=6)
    pd.testing.assert_frame_equal(pool(iter(fits)), expected)
    frames = pd.DataFrame([own.params for own in fits]), pd.DataFrame([own.bse**2 for own in fits])
    pd.testing.assert_frame_equal(pool(*frames, df=6), expected)


def test_multinomial_and_clustered_fits(rng):
    design = pd.DataFrame({"const": 1.0, "x": rng.normal(size=200)})
    fits = [sm.MNLogit(rng.integers(3, size=200), design).fit(disp=False) for _ in range(2)]
    assert pool(fits)["estimate"][1, "x"] == np.mean([own.params[1]["x"] for own in fits])
    groups = {"groups": np.arange(200) % 10}
    clustered = sm.OLS(rng.normal(size=200), design).fit(cov_type="cluster", cov_kwds=groups)
    assert_allclose(pool([clustered] * 2)["df"], 9 * 10 / 12)


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("at least two tables, and got 1", lambda: [[fit(YS[0])]]),
        ("at least two tables, and got 1", lambda: [fit(YS[0])]),
        ("at least two tables, and got 1", lambda: [[1.0], [1.0]]),
        ("different terms: only one has 'z'", lambda: [[fit(YS[0]), fit(YS[1], z=YS[2])]]),
        ("different terms: 2 and 1", lambda: [[[1, 2], [1]], [[1, 1], [1]]]),
        ("without params and bse", lambda: [[1.0, 2.0]]),
        ("2 estimates, and 3 variances", lambda: [[1, 2], [1, 1, 1]]),
        ("their variances another", lambda: [[1, 2], [[1, 1], [1, 1]]]),
        ("variance is negative", lambda: [[1, 2], [1, -1]]),
        ("df is 0", lambda: [[1, 2], [1, 1], 0]),
    ],
)
def test_refusals(message, arguments):
    with pytest.raises((TypeError, ValueError), match=message):
        pool(*arguments())
