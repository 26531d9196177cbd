"""The calls of `Index` that change it. Each builds the next snapshot, and then swaps it in."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.ids import read_row_ids, refuse_repeats
from .._inputs.table import Table
from .._kernels import Array, Ids
from .._metrics.mixed import RecordTable
from .._runtime.diagnostics import warn_of_empty_rows
from . import edits
from .embedder import Embeds
from .filters import carry_over
from .snapshot import Snapshot


class Writes(Embeds):
    _write_locks: dict[int, threading.Lock]

    def add(self, rows: ArrayLike, ids: Any = None) -> None:
        """Append candidates, in a time that does not depend on how many there are.

        The result for ``"projection"`` is that of a fresh fit. A learned estimator updates its
        model and keeps its `weights`. Under 8,192 rows, it does a whole `refit` each time that they
        have doubled. Other threads may go on searching, and see all the rows or none. A call that
        is refused changes nothing.

        Parameters
        ----------
        rows : array_like or sparse matrix of shape (m, d) or (d,)
            With gaps, unless the index is sparse or its estimator is ``"projection"``. A learned
            estimator refuses a value in a column that was empty when it was fitted. Under
            ``"mixed"``, such a value is taken, and causes a `refit`. A new level causes none, but
            copies the stored rows.
        ids : array_like of shape (m,), or one id
            For an index that was built with ids. Any other gives its rows the next numbers.

        Examples
        --------
        >>> from simcalib import Index
        >>> index = Index([[0, 0], [5, 5]], metric="euclidean", ids=["a", "b"])
        >>> index.add([9, 9], "c")
        >>> index.search([8, 8], k=1)[1].tolist()
        ['c']
        """
        with self._writing("add") as old:
            table = _read_rows(rows, old)
            self._write(table, old.id_map.new_ids(ids, table.n_rows, old.store), None)

    def update(self, ids: Any, rows: ArrayLike) -> None:
        """Replace the rows that have these ids. Each keeps its position in `ids`.

        Parameters
        ----------
        ids : array_like of shape (m,), or one id
        rows : array_like or sparse matrix of shape (m, d) or (d,)
            As for `add`. A gap does not keep the old row's value.

        Examples
        --------
        >>> from simcalib import Index
        >>> index = Index([[0, 0], [5, 5]], metric="euclidean", ids=["a", "b"])
        >>> index.update("a", [9, 9])
        >>> index.search([8, 8], k=1)[1].tolist()
        ['a']
        """
        with self._writing("update") as old:
            table = _read_rows(rows, old)
            given = read_row_ids(ids, table.n_rows, old.id_map.names.is_text)
            refuse_repeats(given)
            self._write(table, given, old.id_map.slots_of(given, "ids", old.store))

    def upsert(self, ids: Any, rows: ArrayLike) -> None:
        """Replace the rows whose ids are in the index, and add the others, in one step.

        Parameters
        ----------
        ids : array_like of shape (m,), or one id
            New ones need an index that was built with ids.
        rows : array_like or sparse matrix of shape (m, d) or (d,)
            As for `update`.

        Examples
        --------
        >>> from simcalib import Index
        >>> index = Index([[0, 0], [5, 5]], metric="euclidean", ids=["a", "b"])
        >>> index.upsert(["c", "a"], [[1, 1], [9, 9]])
        >>> index.ids.tolist(), index.rows("a").tolist()
        (['a', 'b', 'c'], [[9.0, 9.0]])
        """
        with self._writing("upsert") as old:
            table = _read_rows(rows, old)
            given = read_row_ids(ids, table.n_rows, old.id_map.names.is_text)
            refuse_repeats(given)
            slots = old.id_map.find(given, old.store)
            if old.id_map.next_number is not None and np.any(slots < 0):
                raise ValueError(
                    f"ids holds {given[slots.argmin()]}, which is not in the index, and this index "
                    "numbers its rows itself; call `add`, or build the index with `ids`"
                )
            self._write(table, given, slots)

    def remove(self, ids: Any) -> None:
        """Take out the rows that have these ids. No later call returns them or draws on them.

        The other rows keep their ids, and a row number is never used again. What a model in the
        table's units has learned from the rows stays in it until `refit`.

        Parameters
        ----------
        ids : iterable of ids, or one id

        Examples
        --------
        >>> from simcalib import Index
        >>> index = Index([[0, 0], [5, 5]], metric="euclidean", ids=["a", "b"])
        >>> index.remove("a")
        >>> index.ids.tolist()
        ['b']
        """
        with self._writing("remove") as old:
            given = old.id_map.read(ids, "ids").ravel()
            refuse_repeats(given)
            if len(slots := old.id_map.slots_of(given, "ids", old.store)):
                self._swap(edits.removed(old, slots, self._threads()))

    def refit(self) -> None:
        """Learn everything again from the observed entries of the rows that remain.

        That is the model, the weights that were not given, the fills, and the means and deviations
        of `standardize`. It takes as long as building the index, and other threads may go on
        searching. The rows are taken as they are stored, so rounded to the index's `dtype`.

        Examples
        --------
        >>> from simcalib import Index
        >>> index = Index([[0, 0], [2, 2]], metric="euclidean", standardize=True)
        >>> index.update(1, [20, 20])
        >>> index.refit()
        >>> index.distance([0, 20])
        array([2., 2.])
        """
        with self._writing("refit") as old:
            self._swap(edits.refitted(old, self._threads()))

    def _write(self, table: Table, ids: Array, replaced: Ids | None) -> None:
        if table.n_rows:
            new, empty_rows = edits.written(self._snapshot, table, ids, replaced, self._threads())
            warn_of_empty_rows(empty_rows, "rows")  # first, as a warning may be raised as an error
            self._swap(new)

    def _swap(self, new: Snapshot) -> None:
        carry_over(self._snapshot, new)
        self._snapshot = new

    @contextmanager
    def _writing(self, call: str) -> Iterator[Snapshot]:
        # A forked child gets a lock of its own, as its copy of the parent's may be held for good.
        with self._write_locks.setdefault(os.getpid(), threading.Lock()):
            self._snapshot.store.segments(call)
            yield self._snapshot


def _read_rows(rows: Any, snapshot: Snapshot) -> Table:
    """One plain record gets its notes at once."""
    metric, schema = snapshot.metric, snapshot.schema
    is_record = type(rows) is dict and metric.has_records
    if schema and is_record and (codes := schema.plan.read_exactly(rows)) is not None:
        table = RecordTable.of(Table("rows", codes, True, schema=schema), snapshot.coding)
        table.notes = {"codes": codes}
        return table
    return metric.read(rows, "rows", snapshot.columns, snapshot.store.shape[1], False)
