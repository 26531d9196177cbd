"""A large k is found by sorting every value, with the order and the rules of the heap."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simcalib._kernels.scanning.panels import Panels
from simcalib._kernels.scanning.store import GIVEN
from simcalib._runtime.bits import pack

from .. import oracles

VALUES = {
    "plain": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.choice([-1, -0.0, 0.0, 1], shape),
    "crowded": lambda rng, shape: rng.choice([1, 5], shape) + 1e-13 * rng.integers(50, size=shape),
    "all sizes": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-320, 300, shape),
    "not finite": lambda rng, shape: rng.choice([-np.inf, -1, 2, np.inf, np.nan], shape),
    "none": lambda rng, shape: np.full(shape, -np.inf),
}


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize(
    ("n", "k", "m"), [(49, 49, 1), (700, 60, 3), (700, 700, 70), (5000, 157, 2)]
)
@pytest.mark.parametrize("hidden_share", [0, 0.5])
def test_the_order_is_that_of_a_stable_sort(kind, n, k, m, hidden_share, dtype, rng):
    values = VALUES[kind](rng, (m, n))
    is_hidden = rng.random(n) < hidden_share
    panels = Panels(Panels.zeros(n, 1, dtype).data, n, pack(is_hidden) if hidden_share else None)
    with np.errstate(over="ignore"):
        expected = np.where(np.isnan(values), np.inf, values).astype(dtype)
    expected[:, is_hidden] = -np.inf
    scores, ids = oracles.top_k(expected, k)
    for n_threads in 1, 2:
        found = panels.top_k(values, GIVEN, k, n_threads)
        assert_array_equal(found, (scores, np.where(scores == -np.inf, -1, ids)))
