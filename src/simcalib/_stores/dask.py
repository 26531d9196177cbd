"""The rows of a Dask array. Each block is packed where it lies, and only results travel."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter
from typing import Any, NoReturn, Self

import numpy as np

from .._inputs.table import Table, read_table
from .._kernels import DType, Floats, Ids
from .._kernels.panels import Panels
from .._kernels.scattered import Scattered
from .._metrics.base import Metric
from .._runtime.extras import import_extra
from .._solvers.settings import SolverSettings
from .base import Store
from .dense import DenseStore


class Blocks:
    """Panels on the workers, which drop them with this object."""

    def __init__(self, blocks: Sequence[Any]) -> None:
        """Each is `Panels`, or a delayed call that makes them."""
        self._blocks = _dask().persist(*map(_dask().delayed, blocks))
        shapes, dtypes = zip(*self.map(attrgetter("shape", "dtype")), strict=True)
        *self.starts, n_rows = np.cumsum([0, *(n for n, _ in shapes)]).tolist()
        self.shape = n_rows, shapes[0][1]
        self.dtype = dtypes[0]

    def map(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return _dask().compute(*self._calls(function, *arguments))

    def total(self, function: Callable[..., Floats], *arguments: Any) -> Floats:
        """Of what `map` would give, added up in a tree on the workers."""
        terms = [_dask().delayed([call]) for call in self._calls(function, *arguments)]
        return np.array(_dask().bag.from_delayed(terms).sum().to_delayed().compute())

    def _calls(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        shared = list(map(_dask().delayed, arguments))
        return [_dask().delayed(function)(block, *shared) for block in self._blocks]

    def take(self, ids: Ids) -> Floats:
        owners = np.searchsorted(self.starts, ids, side="right") - 1
        calls = {
            i: _dask().delayed(_take)(self._blocks[i], ids[owners == i] - self.starts[i])
            for i in np.unique(owners).tolist()
        }
        rows = np.empty((len(ids), self.shape[1]))
        for owner, part in _dask().compute(calls)[0].items():
            rows[owners == owner] = part
        return rows


class DaskStore(Store):
    name = "dask"

    def __init__(self, blocks: Sequence[Any], eps: float) -> None:
        self._blocks = Blocks(blocks)
        super().__init__(Scattered(self._blocks), eps)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the rows, as the workers' copies may not outlast it."""
        return DaskStore, (self._blocks.map(lambda block: block), self.eps)

    @staticmethod
    def accepts(rows: Any) -> bool:
        return type(rows).__module__.startswith("dask.array")

    @staticmethod
    def read(rows: Any, name: str) -> Table:
        """The shape and type are checked on a stand-in, and the entries later, block by block."""
        if np.isnan(rows.shape).any():
            raise ValueError(f"{name} has unknown chunk sizes; call compute_chunk_sizes() on it")
        stand_in = np.broadcast_to(np.zeros((), rows.dtype), rows.shape)
        return replace(Store.read(stand_in, name), values=rows)

    @classmethod
    def of(cls, table: Table, metric: Metric, dtype: DType) -> Self:
        edges = np.unique(np.cumsum((0, *table.values.chunks[0]))).tolist()
        pack = _dask().delayed(_pack)
        blocks = [pack(table.values[a:b], table.name, a, metric, dtype) for a, b in pairwise(edges)]
        return cls(blocks, table.eps)

    def take(self, ids: Ids) -> Floats:
        return self._blocks.take(ids)

    def subset(self, ids: Ids) -> DenseStore:
        return DenseStore.of_some(self, ids)

    def in_memory(self, call: str) -> NoReturn:
        raise ValueError(
            f"{call} needs the candidates in memory, and these are a Dask array; "
            "use `embedder()`, or build the index from `candidates.compute()`"
        )

    def resolve_solver(self, settings: SolverSettings, n_threads: int) -> SolverSettings:
        if settings.is_krylov:
            raise ValueError(
                f"solver {settings.method!r} cannot work on a Dask array; pass `sample`"
            )
        settings = replace(settings, method=settings.method.replace("auto", "newton"))
        settings.check_size(self.shape[1], "candidates")
        return settings


def _dask() -> Any:
    import_extra("dask.bag", "dask")
    return import_extra("dask", "dask")


def _pack(block: Any, name: str, first_row: int, metric: Metric, dtype: DType) -> Panels:
    table = replace(read_table(block, name), first_row=first_row)
    return DenseStore.of_complete(table, metric, dtype).kernel


def _take(block: Panels, ids: Ids) -> Floats:
    return block.take(np.array(ids, np.int64))
