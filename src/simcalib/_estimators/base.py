"""An estimator turns a gappy query into a vector, from what it learned of a store."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._inputs.table import Table
from .._kernels import Floats, Ids, Reports
from .._kernels.model.conditioner import Conditioner
from .._kernels.model.filler import Filler
from .._kernels.scanning.estimator import CallsPython, EstimatorKernel
from .._kernels.scanning.pipeline import Pipeline
from .._kernels.solvers.eigen_solver import EigenSolver
from .._metrics.base import Metric
from .._model.columns.coding import NewLevels
from .._model.columns.transforms import Names
from .._stores.base import MemoryStore, Store
from .candidates import Candidates
from .options import Options

# Arrays, and values that JSON can hold, under names that docs/format.md does not list as taken.
State = dict[str, Any]
Built = tuple[Metric, Store, "Estimator"]


class Change(NamedTuple):
    """The slots of a store's rows that have come and gone since an estimator last saw it."""

    added: Ids
    removed: Ids


@dataclass(frozen=True, eq=False, repr=False)
class Estimator:
    """The fields are what it learned, and never change. They leave out the store."""

    name: ClassVar[str]
    takes: ClassVar[tuple[str, ...]] = ()  # of the options of `Index`
    needs_dense: ClassVar[bool] = False
    needs_raw_cosine: ClassVar[bool] = False
    takes_gaps: ClassVar[bool] = False  # among dense candidates
    is_scale_free: ClassVar[bool] = True  # if its metric is

    options: Options
    # The rows that it consults in place of the store, if those are fewer.
    sample: MemoryStore | None = field(default=None, kw_only=True)

    @classmethod
    def check(cls, options: Options, candidates: Candidates) -> None:
        """Refuse candidates before any work is done on them."""
        given = "transform" if any(options.transforms or ()) else options.rank and "rank"
        if given and ("ridge" not in cls.takes or candidates.is_scale_free):
            raise ValueError(
                f"{given} needs a model in the table's units; leave it out, or pass "
                'estimator="local" and scale_free=False'
            )
        if any(options.transforms or ()):
            coding = candidates.metric.coding(candidates.table.values.shape[1])
            if any(np.delete(np.array(options.transforms, bool), coding.numeric)):
                raise ValueError("transform is for numbers and dates; leave out the categories")
        if cls.needs_dense and not candidates.store_kind.is_dense:
            raise ValueError(
                f"estimator {cls.name!r} needs dense candidates; for sparse ones, "
                'choose estimator="projection" or "masked"'
            )
        if cls.needs_raw_cosine and not candidates.is_raw_cosine:
            others = '"local" or "masked"' if candidates.store_kind.is_dense else '"masked"'
            raise ValueError(
                f'estimator {cls.name!r} needs metric="cosine" and standardize=False; '
                f"for these, choose estimator={others}"
            )

    @classmethod
    def check_scale_free(cls, wanted: bool, candidates: Candidates) -> None:
        if wanted != candidates.is_raw_cosine:
            raise ValueError(
                'scale_free=True needs metric="cosine" and standardize=False; leave it out'
                if wanted
                else f"estimator {cls.name!r} is scale-free under the raw cosine; for "
                'scale_free=False, choose estimator="local" or "gaussian"'
            )

    @classmethod
    def check_gaps(cls, store: Store, table: Table) -> None:
        if store.has_gaps and not store.is_dense:
            raise ValueError(
                f"{table.first(np.isnan)} is missing, and a sparse index needs complete "
                'candidates; build it from dense ones, with estimator="local" or "masked"'
            )
        if store.has_gaps and not cls.takes_gaps:
            raise ValueError(
                f"{table.first(np.isnan)} is missing, and estimator {cls.name!r} needs complete "
                'candidates; build the index with estimator="local"'
            )

    @classmethod
    def build(cls, candidates: Candidates, options: Options, n_threads: int) -> Built:
        """Store the candidates, and `fit` to them."""
        cls.check_gaps(candidates.store, candidates.table)
        return candidates.metric, candidates.store, cls.fit(candidates.store, options, n_threads)

    @classmethod
    def fit(cls, store: Store, options: Options, n_threads: int) -> Self:
        return cls(options)

    def refit(self, store: Store, candidates: Candidates, n_threads: int) -> Built:
        """`candidates` are the store's rows as they were given."""
        return self.build(candidates, self.options, n_threads)

    def with_rows(
        self, old: Store, metric: Metric, table: Table, n_threads: int
    ) -> tuple[MemoryStore, Self]:
        """A store of rows that are to follow `old`, in a time that does not depend on that."""
        added = old.kind.of(table, metric, old.dtype)
        self.check_gaps(added, table)
        return added.in_memory("add"), self

    def update(self, store: Store, change: Change | None, n_threads: int) -> Self:
        """For the store as it is now. Without a `change`, from all its rows. A query may be waiting
        for this, so it must refuse nothing."""
        return self.fit(store.settled, self.options, n_threads)

    def with_levels(self, added: NewLevels, store: Store) -> Self:
        """For that store, whose records have gained these coordinates. It learns nothing."""
        return self

    def is_outgrown(self, n_before: int, n_now: int) -> bool:
        """Whether a write that takes the rows from the one count to the other is to refit it."""
        return False

    def renumbered(self, slots: Ids) -> Self:
        """For a store that holds only the rows of these slots, in this order."""
        return self

    def embed(self, store: Store, queries: Floats, reports: Reports, n_threads: int) -> None:
        """Overwrite each gappy encoded query with its vector, whose length is at most 1."""
        raise NotImplementedError(f"estimator {self.name!r} has neither `embed` nor `kernel`")

    def kernel(self, store: Store, metric: Metric) -> EstimatorKernel:
        """Its compiled form. This one calls `embed`, so numba cannot use it."""
        return CallsPython(partial(self.embed, store))

    def pipeline(self, store: Store, metric: Metric) -> Pipeline:
        return Pipeline(metric.kernel, self.kernel(store, metric), store.kernel)

    def filler(self, store: Store, metric: Metric) -> Filler | None:
        """The compiled form of its fill, if it has one."""
        return None

    def state(self) -> State:
        """What it learned, besides the sample."""
        return {}

    @classmethod
    def restore(cls, state: State, store: Store, options: Options) -> "Estimator":
        return cls(options)

    def for_embedding(self, store: Store) -> tuple[Store, Self]:
        """A small store and estimator that can stand in for these, where nothing is searched."""
        if self.options.sample is None:
            raise ValueError(
                f"estimator {self.name!r} reads all the candidates to embed a query; "
                'build the index with `sample`, or with estimator="gaussian"'
            )
        if store.n_live == 0:
            raise ValueError("the index has no rows to draw a sample from; add some first")
        return self.sample or store.subset(store.live()), self

    def refiner(self, store: Store, metric: Metric) -> Conditioner:
        """Its kernel for neighbours that another index finds."""
        raise ValueError(
            f"estimator {self.name!r} draws on no neighbours, so it has nothing to refine; "
            'build the index with estimator="local"'
        )

    def shortlist(self, store: Store) -> int:
        return 0

    def has_axes(self, metric: Metric) -> bool:
        """Whether its rows and queries have those of csrc/filter.h."""
        return False

    @property
    def transforms(self) -> Names | None:
        return None

    @property
    def rank(self) -> int | str | None:
        return None

    @property
    def solver(self) -> str | None:
        return None

    @property
    def weights(self) -> dict[str, float]:
        return {}

    @property
    def decomposition(self) -> EigenSolver | None:
        """That of the whole store, if it happens to hold it."""
        return None


def draw_sample(store: Store, size: int | None, rng: np.random.Generator) -> MemoryStore | None:
    """That many random rows; None if that is all of them."""
    if size is None or size >= store.n_live:
        return None
    return store.subset(store.live()[np.sort(rng.choice(store.n_live, size, replace=False))])
