"""What the fit of a table is asked for, and what it gives."""

from typing import Any, Generic, NamedTuple

import numpy as np

from ..._inputs.scalars import check_choice, check_count
from ..._kernels import DType, Floats, Ids, Mask
from ..base import Kind
from ..columns.transforms import Names
from ..holdout.recall import Ranking

# A count of factors; "rows", where the rows themselves are those; "full"; or None to choose.
Rank = int | str | None


def check_rank(rank: Any) -> Rank:
    if isinstance(rank, str):
        return check_choice(rank, "rank", ("rows", "full"))
    return None if rank is None else check_count(rank, "rank")


class Request(NamedTuple):
    """Each array has an entry for each column."""

    n_pooled: int  # the first rows become the pool of neighbours; 0 if those are given no weight
    given: dict[str, float]  # the weights that are not to be chosen
    seed: int
    n_threads: int
    measures_errors: bool = False  # whether the model's `variance_factor` is needed
    floors: Floats | float = -np.inf
    transforms: Names | None = None
    fields: Ids | None = None  # the codes of one category share a number, and their gaps
    totals: Floats | None = None  # as in `Scale`
    rank: Rank = None
    dtype: DType = np.dtype(float)  # to whose precision a wide model works
    # An index's. With it, recall chooses the degrees of freedom and the variance weight.
    ranking: Ranking | None = None
    is_wanted: Mask | bool = True  # false for a column that only helps to fill the others

    @property
    def is_number(self) -> Mask | bool:
        """Whether each column is wanted, and is no code of a category of many levels."""
        is_lone = True if self.fields is None else np.bincount(self.fields)[self.fields] == 1
        return is_lone & self.is_wanted

    def rng(self, stream: int) -> np.random.Generator:
        """Each use has a stream of its own, so that leaving one out changes no other."""
        return np.random.default_rng([self.seed, stream])


class Fit(NamedTuple, Generic[Kind]):
    model: Kind
    iterations: int
    converged: bool
    saving: float = 0.0  # the share of the held-out squared error that the neighbours save
