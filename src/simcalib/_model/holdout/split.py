"""The rows and the entries that fitting holds out, to choose its weights on."""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Array, Floats, Ids, Mask

RANDOM_SHARES = (0.2, 0.5, 0.8)
BLOCK_SHARES = 0.2, 0.6
# Each random share is a kind of trial, and the blocks are the last.
N_KINDS = len(RANDOM_SHARES) + 1
# Trials that share a mask share its Cholesky factor.
TRIALS_PER_MASK = 8
# A trial costs about d^2, so wide data gets fewer masks of each kind; so do few rows.
MASKS_BUDGET = 1 << 22
LEAST_MASKS, MOST_MASKS = 4, 24
MOST_HELD_OUT = N_KINDS * MOST_MASKS * TRIALS_PER_MASK
# One row in this many may be held out.
HOLD_OUT_EVERY = 8


class Trials(NamedTuple):
    """Held-out rows, with more of their entries hidden. Each loses one, and keeps one."""

    sources: Ids  # which of the rows each is made of
    truth: Floats
    hidden: Mask
    kinds: Ids
    folds: Ids

    @classmethod
    def of(cls, rows: Floats, masks: Mask, n_folds: int = 1) -> Self:
        """The rows take the masks in turn, and are dealt to the folds. There are as many masks of
        each kind."""
        masks = masks[: len(masks) if len(rows) else 0]
        sources = np.resize(np.arange(len(rows)), len(masks))
        kinds = np.arange(len(masks)) * N_KINDS // max(1, len(masks))
        is_observed = ~np.isnan(rows[sources])
        trials = cls(sources, rows[sources], masks & is_observed, kinds, sources % n_folds)
        return trials.some(trials.hidden.any(axis=1) & (~masks & is_observed).any(axis=1))

    def some(self, kept: Mask | np.bool_) -> Self:
        parts: list[Array] = [part[kept] for part in self]
        return type(self)(*parts)

    def queries(self) -> Floats:
        return np.where(self.hidden, np.nan, self.truth)

    def by_row(self, losses: Floats) -> Floats:
        """The mean for each held-out row. Those are independent, which trials of one are not."""
        counts = np.bincount(self.sources)
        return np.asarray(np.bincount(self.sources, losses)[counts > 0] / counts[counts > 0])

    def __bool__(self) -> bool:
        return len(self.truth) > 0


def hide_entries(rows: Floats, share: float, rng: np.random.Generator) -> Mask:
    """About that share of the observed ones, for a method that fills all its rows together."""
    return np.asarray(~np.isnan(rows) & (rng.random(rows.shape) < share))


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


def _count_masks(shape: tuple[int, int]) -> int:
    """Of each kind."""
    n, d = shape
    return int(np.clip(min(MASKS_BUDGET // d**2, n // 32), LEAST_MASKS, MOST_MASKS))


def random_masks(shape: tuple[int, int], rng: np.random.Generator) -> Mask:
    """One for each trial: as many at each of the shares as `block_masks` gives in all."""
    masks = hide_features(np.repeat(RANDOM_SHARES, _count_masks(shape)), shape[1], rng)
    return np.repeat(masks, TRIALS_PER_MASK, axis=0)


def block_masks(shape: tuple[int, int], rng: np.random.Generator) -> Mask:
    masks = hide_blocks(rng.uniform(*BLOCK_SHARES, _count_masks(shape)), shape[1], rng)
    return np.repeat(masks, TRIALS_PER_MASK, axis=0)


def uneven_masks(shape: tuple[int, int], rng: np.random.Generator) -> Mask:
    """Most rows lose little, and some nearly all: a third on average."""
    return np.asarray(rng.random(shape) < 0.95 * rng.beta(0.5, 1, (shape[0], 1)))


def masks_for(own: Mask, rng: np.random.Generator, fields: Ids | None = None) -> Mask:
    """For a table with these gaps. Its own masks take the place of the largest random share, or
    if most rows have gaps, of the two largest. Columns of one field are hidden together."""
    if fields is not None:
        return masks_for(own[:, np.unique(fields, return_index=True)[1]], rng)[:, fields]
    if own.shape[1] < 2:
        return own[:0]
    masks, blocks = random_masks(own.shape, rng), block_masks(own.shape, rng)
    if len(gappy := own[own.any(axis=1)]):
        count = len(blocks) * (2 if 2 * len(gappy) > len(own) else 1)
        masks[-count:] = gappy[rng.integers(len(gappy), size=count)]
    return np.vstack([masks, blocks])
