"""100,000 items with two embeddings of 384 columns each. 30% lack one, and so does each query."""

from functools import cache

import numpy as np

import simcalib

from .baselines.search import best, ridge_filled, unit_rows
from .datasets import two_embeddings
from .measures import K, cycle_through, recall_of_ids, relative_time
from .tiers import slow

N_ITEMS, N_QUERIES = 100_000, 500


@cache
def _data() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The candidates, the queries, and the ids that the whole rows would give."""
    rng = np.random.default_rng(1)
    whole = two_embeddings(N_ITEMS + N_QUERIES)
    lacks = (rng.random(len(whole)) < 0.3) | (np.arange(len(whole)) >= N_ITEMS)
    is_lost = np.arange(768) // 384 == rng.integers(2, size=(len(whole), 1))
    rows = np.where(lacks[:, None] & is_lost, np.nan, whole)
    return rows[:N_ITEMS], rows[N_ITEMS:], best(whole[N_ITEMS:] @ unit_rows(whole[:N_ITEMS]).T)


@slow
class Build:
    def track_ridge_regressions(self) -> float:
        """Target: at most 2.5."""
        rows = _data()[0]
        return relative_time(
            lambda: simcalib.Index(rows, "gaussian", n_threads=1), lambda: ridge_filled(rows)
        )

    def track_default_recall_less_gaussians(self) -> float:
        """Target: at least -0.01."""
        rows, queries, wanted = _data()
        found = (simcalib.Index(rows, name).search(queries, K)[1] for name in (None, "gaussian"))
        return float(np.subtract(*(recall_of_ids(own, wanted) for own in found)))


@slow
class OneEmbed:
    def setup(self) -> None:
        rows, self.queries, _ = _data()
        self.index = simcalib.Index(rows, "gaussian", n_threads=1)

    def time_100_embeds(self) -> None:
        for query in self.queries[:100]:
            self.index.embed(query)

    def track_over_new_masks(self) -> float:
        """Beside queries with as many gaps, no two of which have the same. Target: at most 0.2."""
        others = np.random.default_rng(2).permuted(self.queries, axis=1)
        return relative_time(
            *(cycle_through(self.index.embed, own) for own in (self.queries, others))
        )
