"""The gaps that fitting makes in held-out rows, and its search for a weight."""

from collections.abc import Callable

import numpy as np

from .._kernels import Floats, Mask

RANDOM_SHARES = (0.2, 0.5, 0.8)
BLOCK_SHARES = 0.2, 0.6
# Trials that share a mask share its Cholesky factor.
TRIALS_PER_MASK = 8
# A trial costs about d^2, so wide data gets fewer masks of each kind; so do few rows.
MASKS_BUDGET = 1 << 22
LEAST_MASKS, MOST_MASKS = 4, 24
MOST_HELD_OUT = (len(RANDOM_SHARES) + 1) * MOST_MASKS * TRIALS_PER_MASK
# One row in this many may be held out.
HOLD_OUT_EVERY = 8
# A step must lower the loss, a mean of logarithms, by this much.
LEAST_GAIN = 1e-3


def hide_features(shares: Floats, d: int, rng: np.random.Generator) -> Mask:
    """A random mask for each share, which hides at least one of the d features and not all."""
    ranks = rng.random((len(shares), d)).argsort(axis=1)
    return np.asarray(ranks < _counts(shares, d)[:, None])


def hide_blocks(shares: Floats, d: int, rng: np.random.Generator) -> Mask:
    """The same in one run of adjacent features, which often reaches an end."""
    counts = _counts(shares, d)
    starts = np.clip(np.round(rng.random(len(shares)) * d - counts / 2), 0, d - counts)
    offsets = np.arange(d) - starts[:, None]
    return np.asarray((offsets >= 0) & (offsets < counts[:, None]))


def _counts(shares: Floats, d: int) -> Floats:
    return np.asarray(np.clip(np.round(shares * d), 1, d - 1))


def count_masks(shape: tuple[int, int]) -> int:
    """Of each kind."""
    n, d = shape
    return int(np.clip(min(MASKS_BUDGET // d**2, n // 32), LEAST_MASKS, MOST_MASKS))


def random_masks(shape: tuple[int, int], rng: np.random.Generator) -> Mask:
    """One for each trial: as many at each of the shares as `block_masks` gives in all."""
    masks = hide_features(np.repeat(RANDOM_SHARES, count_masks(shape)), shape[1], rng)
    return np.repeat(masks, TRIALS_PER_MASK, axis=0)


def block_masks(shape: tuple[int, int], rng: np.random.Generator) -> Mask:
    masks = hide_blocks(rng.uniform(*BLOCK_SHARES, count_masks(shape)), shape[1], rng)
    return np.repeat(masks, TRIALS_PER_MASK, axis=0)


def descend(
    loss: Callable[[float], float],
    value: float,
    factors: tuple[float, ...],
    limits: tuple[float, float],
    least_gain: float = LEAST_GAIN,
) -> float:
    """Multiply or divide by each factor in turn, for as long as that pays."""
    for factor in factors:
        for step in factor, 1 / factor:
            start = value
            while limits[0] <= value * step <= limits[1]:
                if not loss(value * step) < loss(value) - least_gain:
                    break
                value *= step
            if value != start:
                break
    return value
