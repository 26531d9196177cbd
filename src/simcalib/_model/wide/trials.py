"""The entries that the fit of a wide table hides. They lie in a few of its rows and columns, so
that a weight can be tried on those alone."""

from typing import NamedTuple, Self

import numpy as np

from ..._kernels import Array, Floats, Ids, Mask
from ..gaussian.covariance import Loadings
from ..table.trials import twins_of

MOST_ROWS, MOST_COLUMNS = 128, 1024
# This many entries are hidden, within these shares of the observed ones there.
HIDDEN_ENTRIES, HIDDEN_SHARES = 6000, (0.04, 0.1)
# A squared error counts for at most this, in the model's units.
WORST_SQUARE = 25


class Hidden(NamedTuple):
    rows: Ids
    columns: Ids
    mask: Mask  # of those rows and columns
    truth: Array  # at the mask

    @classmethod
    def of(
        cls, standard: Array, fields: Ids | None, rng: np.random.Generator, n_threads: int
    ) -> Self:
        """A row's near copies lose the same entries. No column loses over a third of its own."""
        n, d = standard.shape
        fields = np.arange(d) if fields is None else fields
        columns = np.flatnonzero(rng.permutation(fields[-1] + 1)[fields] < MOST_COLUMNS)
        some = standard[:, columns]
        twins = twins_of(some, min(n, MOST_ROWS), rng, n_threads)
        is_observed = ~np.isnan(some)
        share = np.clip(HIDDEN_ENTRIES / max(1, is_observed[: len(twins)].sum()), *HIDDEN_SHARES)
        numbers = np.unique(fields[columns], return_inverse=True)[1]
        drawn = rng.random((len(twins), numbers.max() + 1))[:, numbers] < share
        mask = np.zeros(some.shape, bool)
        for own, hidden in zip(twins, drawn, strict=True):
            mask[own[own >= 0]] = hidden
        mask &= is_observed
        mask &= 3 * mask.sum(axis=0) <= is_observed.sum(axis=0)
        rows = np.flatnonzero(mask.any(axis=1))
        return cls(rows, columns, mask[rows], some[rows][mask[rows]])

    def __bool__(self) -> bool:
        return len(self.truth) > 0

    @property
    def positions(self) -> tuple[Ids, Ids]:
        rows, columns = np.nonzero(self.mask)
        return self.rows[rows], self.columns[columns]

    def loss(self, fills: Array) -> float:
        """Of the fills of its rows and columns."""
        squares = np.minimum((fills[self.mask] - self.truth) ** 2, WORST_SQUARE)
        return float(np.log(np.mean(squares, dtype=float) + 1e-12)) if self else 0.0


class Fitted(NamedTuple):
    mean: Floats
    covariance: Loadings  # with its ridge
    loss: float
    iterations: int
    spreads: Floats | None = None  # of each row's fills, as variances with a mean of 1
