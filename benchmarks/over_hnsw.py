""" "local" over a FAISS HNSW index of 100,000 x 128: embed, search, refine, and search again."""

import faiss
import numpy as np

import simcalib

from .datasets import speed_split
from .measures import K, cycle_through, recall_of_ids, relative_time
from .tiers import slow

LINKS = 32  # HNSW's M


@slow
class LocalOverHnsw:
    """The first search fetches all the rows of its beam, which costs no more than fetching 10."""

    params = ([64, 128, 256],)
    param_names = ("efSearch",)

    def setup(self, breadth: int) -> None:
        candidates, self.queries, complete = speed_split("100000 sums", 1000)
        self.index = simcalib.Index(candidates, "local", n_threads=1)
        self.embedder, self.vectors = self.index.embedder(), self.index.vectors()
        self.hnsw = faiss.IndexHNSWFlat(128, LINKS, faiss.METRIC_INNER_PRODUCT)
        self.hnsw.add(self.vectors)
        self.hnsw.hnsw.efSearch = self.breadth = breadth
        self.embedded = self.embedder.embed(self.queries)
        self.wanted = self.index.search(complete, K)[1]

    def search(self, queries: np.ndarray) -> np.ndarray:
        _, near = self.hnsw.search(self.embedder.embed(queries), self.breadth)
        return self.hnsw.search(self.embedder.refine(queries, self.vectors[near]), K)[1]

    def share_of_recall(self, found: np.ndarray) -> float:
        exact = self.index.search(self.queries, K)[1]
        return recall_of_ids(found, self.wanted) / recall_of_ids(exact, self.wanted)

    def track_share_of_exact_recall(self, _: int) -> float:
        """Target: at least 0.95."""
        return self.share_of_recall(self.search(self.queries))

    def track_share_without_refining(self, _: int) -> float:
        return self.share_of_recall(self.hnsw.search(self.embedded, K)[1])

    def track_one_query_in_hnsw_searches(self, _: int) -> float:
        """Target: at most 3."""
        return relative_time(
            cycle_through(self.search, self.queries[:, None]),
            cycle_through(lambda x: self.hnsw.search(x, K), self.embedded[::-1, None]),
        )

    def track_batch_in_hnsw_searches(self, _: int) -> float:
        """Target: at most 3."""
        return relative_time(
            lambda: self.search(self.queries), lambda: self.hnsw.search(self.embedded, K)
        )
