"""Error and recall@10 on real data."""

import numpy as np

import simcalib

from .baselines.fills import FILLS
from .baselines.search import MaskedCosine, unit_rows
from .datasets import MISSING_SHARES, MORE_SEARCH_SETS, SEARCH_SETS, accuracy_split
from .measures import recall, relative_error
from .tiers import always_and_slow, slow

VALID = ["projection", "gaussian", "local"]


class Accuracy:
    params = (
        always_and_slow(["sift"], SEARCH_SETS),
        always_and_slow([0.5], MISSING_SHARES),
        always_and_slow(VALID, ["masked", *FILLS, *VALID]),
    )
    param_names = ("data", "missing", "method")
    unit = "ratio"

    def setup(self, data: str, missing: float, method: str) -> None:
        candidates, queries, truth = accuracy_split(data, missing)
        self.truth = unit_rows(truth) @ unit_rows(candidates).T
        self.raw = MaskedCosine(candidates).similarity(queries)
        if method in FILLS:
            self.estimate = unit_rows(FILLS[method](candidates, queries)) @ unit_rows(candidates).T
        else:
            self.estimate = simcalib.Index(candidates, method).similarity(queries)

    def track_error(self, *_: object) -> float:
        return relative_error(self.estimate, self.raw, self.truth)

    def track_recall(self, *_: object) -> float:
        return recall(self.estimate, self.truth)


@slow
class LocalAgainstMasked:
    """Recall with half of each query missing: at random, or its second half.

    Target: "local" is never over 0.01 below "masked", nor below its recall in the first release.
    """

    params = (
        [*SEARCH_SETS, *MORE_SEARCH_SETS],
        ["random", "second half"],
        ["masked", "local"],
    )
    param_names = ("data", "gaps", "estimator")
    unit = "ratio"

    def track_recall(self, data: str, gaps: str, estimator: str) -> float:
        candidates, queries, truth = accuracy_split(data, 0.5)
        if gaps == "second half":
            queries = truth.copy()
            queries[:, truth.shape[1] // 2 :] = np.nan
        found = simcalib.Index(candidates, estimator).similarity(queries)
        return recall(found, unit_rows(truth) @ unit_rows(candidates).T)
