"""Candidates in a Dask array. Each block is packed where it lies, and only results travel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._extras import import_extra
from ._kernels.panels import Panels
from ._table import Floats, LocalRows, Table, read_table


def is_dask_array(data: Any) -> bool:
    return type(data).__module__.startswith("dask.array")


class BlockedRows:
    """Offers what `Panels` does. Each task runs on one thread, since Dask has its own."""

    def __init__(self, array: Any, dtype: np.dtype[Any]) -> None:
        self._dask = import_extra("dask", "dask")
        self.shape: tuple[int, int] = array.shape
        self.dtype, self.n_items = dtype, array.size
        parts = array.rechunk({1: -1}).to_delayed().ravel()
        starts = np.cumsum((0, *array.chunks[0]))
        filled = np.flatnonzero(array.chunks[0])
        self._starts = starts[filled]
        pack = self._dask.delayed(_pack)
        self._blocks = self._dask.persist(*(pack(parts[i], int(starts[i]), dtype) for i in filled))
        self.map(lambda block: None)  # so that a bad entry is reported now

    def map(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
        """function(block, *arguments) for each block."""
        task, shared = self._dask.delayed(function), list(map(self._dask.delayed, arguments))
        return tuple(self._dask.compute(*(task(block, *shared) for block in self._blocks)))

    def sum(self, function: Callable[..., Floats], *arguments: Any) -> Floats:
        """Of what `map` would give, added up in pairs on the workers."""
        task, shared = self._dask.delayed(function), list(map(self._dask.delayed, arguments))
        terms = [task(block, *shared) for block in self._blocks]
        while len(terms) > 1:
            odd_one = terms[len(terms) // 2 * 2 :]
            terms = [a + b for a, b in zip(terms[::2], terms[1::2], strict=False)] + odd_one
        return np.array(terms[0].compute())

    def take(self, ids: NDArray[np.int64]) -> Floats:
        owners = np.searchsorted(self._starts, ids, side="right") - 1
        used, take = np.unique(owners), self._dask.delayed(_take)
        parts = self._dask.compute(
            *(take(self._blocks[i], ids[owners == i] - self._starts[i]) for i in used)
        )
        rows = np.empty((len(ids), self.shape[1]))
        for owner, part in zip(used, parts, strict=True):
            rows[owners == owner] = part
        return rows

    def score(self, vectors: Floats, source: int, out: NDArray[Any], n_threads: int) -> None:
        np.concatenate(self.map(_score, vectors, source), axis=1, out=out)

    def top_k(
        self, vectors: Floats, source: int, k: int, n_threads: int
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        parts = self.map(_top_k, vectors, source, k)
        scores = np.hstack([scores for scores, _ in parts])
        ids = np.hstack([ids + start for (_, ids), start in zip(parts, self._starts, strict=True)])
        best = np.argsort(-scores, axis=1, kind="stable")[:, :k]  # a tie's ids already ascend
        return np.take_along_axis(scores, best, axis=1), np.take_along_axis(ids, best, axis=1)


def _pack(block: Any, first_row: int, dtype: np.dtype[Any]) -> LocalRows:
    table = read_table(block, "candidates")
    return Table(table.name, table.values, False, first_row=first_row).complete_rows(dtype)


def _take(block: Panels, ids: NDArray[np.int64]) -> Floats:
    return block.take(np.array(ids, np.int64))


def _score(block: Panels, vectors: Floats, source: int) -> NDArray[Any]:
    out = np.empty((len(vectors), block.shape[0]), block.dtype)
    block.score(np.array(vectors), source, out, 1)
    return out


def _top_k(block: Panels, vectors: Floats, source: int, k: int) -> tuple[NDArray[Any], ...]:
    return block.top_k(np.array(vectors), source, min(k, block.shape[0]), 1)
