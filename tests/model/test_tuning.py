"""What is held out, and the search for a weight."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib._model.holdout.choice import search_weight
from simcalib._model.holdout.split import Trials, masks_for

from ..problems import hide


def test_the_trials_have_the_tables_own_gaps_and_blocks(rng):
    own = np.tile(np.arange(20) % 3 == 0, (400, 1))
    masks = masks_for(own, rng)
    assert (masks == own[0]).all(axis=1).mean() == 0.5
    assert (np.abs(np.diff(1 * masks, prepend=0, append=0)).sum(axis=1) == 2).mean() == 0.25


def test_each_trial_loses_an_observed_entry_and_keeps_one(rng):
    rows = hide(rng.normal(size=(20, 4)), 0.5, rng)
    trials = Trials.of(rows, rng.random((200, 4)) < 0.5)
    assert 20 < len(trials.truth) < 200
    assert_array_equal(trials.truth, rows[trials.sources])
    assert np.all(trials.hidden.any(axis=1) & ~np.isnan(trials.queries()).all(axis=1))
    assert not np.isnan(trials.truth[trials.hidden]).any()


@pytest.mark.parametrize("best", [1e-9, 3e-4, 1, 50, 1e9])
def test_the_search_finds_the_least_loss_within_its_limits(best):
    tried = []

    def loss(weight):
        tried.append(weight)
        return np.log(weight / best) ** 2

    expected, limits = np.clip(best, 4.0**-8, 4.0**4), (4.0**-8, 4.0**4)
    assert abs(np.log2(search_weight(loss, 1, (4, 2), limits) / expected)) <= 0.5
    assert len(tried) == len(set(tried))
    assert_allclose(search_weight(loss, 1, (4,), limits, interpolates=True), expected)
