"""The loss of an index: the share of a row's true neighbours that its fills make it miss."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from ..._kernels import Array, Floats, Ids

# The neighbours that are sought.
K = 10


class Ranking(Protocol):
    """How an index compares its rows."""

    @property
    def is_distance(self) -> bool: ...
    def normalize(self, scaled: Floats, /) -> Floats: ...


class Recall(NamedTuple):
    """The first half of m rows seek their neighbours among all the others."""

    ranking: Ranking
    wanted: Ids  # (m / 2, K)

    @classmethod
    def of(cls, ranking: Ranking, truth: Floats) -> Self:
        """For the whole rows `truth` (m, d), of which there are more than K."""
        costs = cls(ranking, np.arange(0))._costs(truth, 0 * truth, 0)
        return cls(ranking, np.argpartition(costs, K - 1)[:, :K])

    def misses(self, filled: Floats, deviations: Floats, variance_weight: float) -> Floats:
        """Each seeker's share, when the rows are these fills (m, d) with these deviations."""
        costs = self._costs(filled, deviations, variance_weight)
        farthest = np.partition(costs, K - 1)[:, K - 1 : K]
        return np.asarray(np.mean(np.take_along_axis(costs, self.wanted, 1) > farthest, axis=1))

    def _costs(self, filled: Floats, deviations: Floats, variance_weight: float) -> Array:
        deviations = deviations * self.ranking.normalize(rows := filled.copy())[:, :1]
        terms = variance_weight * np.einsum("ij,ij->i", deviations, deviations)
        costs = rows[: len(rows) // 2] @ rows.T
        if self.ranking.is_distance:
            costs = (np.einsum("ij,ij->i", rows, rows) + terms) / 2 - costs
        else:
            costs *= -1 / np.sqrt(1 + terms)
        np.fill_diagonal(costs, np.inf)
        return np.asarray(costs)
