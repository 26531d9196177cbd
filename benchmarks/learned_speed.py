"""Time of "gaussian" and "local", measured as in search_speed."""

import simcalib

from .baselines.fills import knn_fill
from .baselines.search import best, plain_searches, unit_rows
from .datasets import speed_split
from .measures import K, cycle_through, relative_time
from .tiers import slow

LEARNED = ["gaussian", "local"]


class OneLearnedQuery:
    """At 100,000 x 128. Each call has a new mask."""

    params = (LEARNED,)
    param_names = ("estimator",)

    def setup(self, estimator: str) -> None:
        self.candidates, self.queries, complete = speed_split("100000 x 128", 50)
        self.index = simcalib.Index(self.candidates, estimator, n_threads=1)
        self.plain = plain_searches(self.candidates, complete[0]).values()
        self.search = cycle_through(self.index.search, self.queries)
        self.embed = cycle_through(self.index.embed, self.queries)

    @slow
    def time_search(self, _: str) -> None:
        self.search()

    @slow
    def time_embed(self, _: str) -> None:
        self.embed()

    def track_embed_in_plain_searches(self, _: str) -> float:
        """Target: at most 1/6 for "gaussian"."""
        return relative_time(self.embed, *self.plain)

    @slow
    def track_embed_growth_from_a_hundredth_of_the_candidates(self, estimator: str) -> float:
        """Target: 1 for "gaussian"."""
        small = simcalib.Index(self.candidates[:1000], estimator, n_threads=1)
        return relative_time(self.embed, cycle_through(small.embed, self.queries))

    @slow
    def track_fit_in_projection_fits(self, estimator: str) -> float:
        """Target: at most 10."""
        return relative_time(
            lambda: simcalib.Index(self.candidates, estimator, n_threads=1),
            lambda: simcalib.Index(self.candidates, "projection", n_threads=1),
        )


@slow
class LearnedBatch:
    """100 queries on mnist."""

    params = (LEARNED,)
    param_names = ("estimator",)

    def setup(self, estimator: str) -> None:
        self.candidates, self.queries, _ = speed_split("mnist", 100)
        self.index = simcalib.Index(self.candidates, estimator, n_threads=1)

    def time_search(self, _: str = "") -> None:
        self.index.search(self.queries, K)

    def peakmem_search(self, _: str) -> None:
        self.time_search()

    def track_speedup_over_knn_fill(self, _: str) -> float:
        """Target: above 1."""
        rows = unit_rows(self.candidates)
        return relative_time(
            lambda: best(knn_fill(self.candidates, self.queries) @ rows.T), self.time_search
        )
