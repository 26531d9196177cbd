"""What is held out, and the choice of a weight."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simcalib._model.holdout.choice import choose
from simcalib._model.holdout.error_bars import widening
from simcalib._model.holdout.split import HoldOut, masks_like

from ..problems import hide


def test_the_masks_are_gaps_that_the_table_has(rng):
    gaps = np.arange(20) % 4 == np.arange(400)[:, None] % 4
    masks = masks_like(gaps, 200, rng, None, is_light=False)
    assert 0.65 < (masks[:, None] == gaps[:4]).all(axis=2).any(axis=1).mean() < 0.85
    assert (masks & ~gaps[:200]).any(axis=1).mean() > 0.95


def test_the_codes_of_a_category_are_hidden_together(rng):
    masks = masks_like(np.zeros((50, 6), bool), 50, rng, np.array([0, 1, 1, 1, 2, 3]), True)
    assert masks[:, 1].any()
    assert_array_equal(masks[:, 1:3], masks[:, 2:4])


def test_each_held_out_row_loses_an_observed_entry_and_keeps_one(rng):
    rows = hide(rng.normal(size=(200, 4)), 0.5, rng)
    holdout = HoldOut.of(rows, rng.random((100, 4)) < 0.5)
    assert 20 < len(holdout.rows) < 100
    assert_array_equal(holdout.truth, rows[holdout.rows])
    assert np.all(holdout.hidden.any(axis=1) & ~np.isnan(holdout.queries()).all(axis=1))
    assert not np.isnan(holdout.truth[holdout.hidden]).any()
    assert np.isnan(holdout.blind(rows)).sum() == np.isnan(rows).sum() + holdout.hidden.sum()


@pytest.mark.parametrize("best", range(7))
def test_the_choice_walks_to_the_least_loss_and_tries_nothing_twice(best):
    tried = []

    def loss(value):
        tried.append(value)
        return np.full(50, abs(value - best))

    assert choose(range(7), loss, usual=3) == best
    assert len(tried) == len(set(tried))


def test_a_gain_within_its_noise_leaves_the_usual_value(rng):
    noise = rng.normal(size=100)
    noise -= noise.mean()
    assert choose((0, 1), lambda value: value * (noise - 0.05)) == 0
    assert choose((0, 1), lambda value: value * (noise - 0.5)) == 1
    assert choose((0, 1), lambda value: value * (noise - 0.5), least_gain=0.6) == 0


@pytest.mark.parametrize("true", [0.1, 1, 7])
def test_the_widening_is_the_ratio_of_the_real_errors_to_the_stated(true, rng):
    assert widening(np.abs(rng.normal(0, true, 5000)), 5000) == pytest.approx(true, rel=0.03)
