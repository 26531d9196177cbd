"""The calls of `Index` that give back its rows, and the reasons for a result."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._inputs.scalars import check_flag
from . import given, reasons
from .embedder import Embeds
from .rows import rows_of


class Lookups(Embeds):
    def rows(self, ids: Any = None, filled: bool = False) -> Any:
        """The candidates as they were given.

        Under ``"mixed"`` every entry is exact. Under the other metrics, the numbers are floats to
        within the rounding of the index's `dtype`, except for a frame's long integers.

        Parameters
        ----------
        ids : iterable of ids, or one id, optional
            By default, `ids`. The padding of a search's result is passed over.
        filled : bool
            Give each gap the fill that searches use. A category gets its likeliest level.

        Returns
        -------
        frame, list of dicts, ndarray or CSR array
            Of the candidates' kind, with a row for each id. After `load`, named columns come as
            a pandas frame, or without pandas as dicts. A scale-free index keeps only each row's
            direction, so its rows have unit length.

        Examples
        --------
        >>> from simcalib import Index
        >>> pets = [{"kind": "cat", "kg": 4.5}, {"kind": "dog", "kg": 30.0}, {"kind": "dog"}]
        >>> Index(pets, metric="mixed").rows([2, 0])
        [{'kind': 'dog', 'kg': None}, {'kind': 'cat', 'kg': 4.5}]
        """
        snapshot = self._snapshot
        slots = snapshot.slots_of(_without_padding(ids))[0]
        return rows_of(snapshot, slots, check_flag(filled, "filled"))

    def explain(self, query: Any, ids: Any, *, missing: Any = None, compare: str = "all") -> Any:
        """Split one query's squared distances from some candidates into a part for each column.

        Parameters
        ----------
        query : dict, or one row
        ids : iterable of ids, or one id
            Such as those of a search. Its padding is passed over.
        missing, compare
            As for `search`.

        Returns
        -------
        frame of the candidates' kind, or else a dict of arrays
            A row for each id and column, with the largest part of each id first.

            id, column
                Which candidate, and which of its columns.
            query, candidate
                The two entries, or their fills. In polars and Arrow, entries of several kinds
                come as text.
            query_observed, candidate_observed
                False for a fill.
            contribution
                An id's add up to its squared distance. That of a fill includes its uncertainty.

        Examples
        --------
        >>> from simcalib import Index
        >>> pets = [{"kind": "cat", "kg": 4}, {"kind": "dog", "kg": 8}]
        >>> parts = Index(pets, metric="mixed").explain({"kind": "cat", "kg": 6}, 1)
        >>> dict(zip(parts["column"], parts["contribution"].tolist()))
        {'kind': 2.0, 'kg': 1.0}
        """
        snapshot = self._snapshot
        is_given = given.is_asked(compare, snapshot.metric)
        table = snapshot.read_queries(query, missing)
        slots = snapshot.slots_of(_without_padding(ids))[0]
        return reasons.explain(snapshot, table, slots, is_given, self._threads())

    def information(self, query: Any, *, missing: Any = None) -> Any:
        """Say which of one query's missing columns is most worth measuring.

        Parameters
        ----------
        query : dict, or one row
        missing
            As for `search`.

        Returns
        -------
        frame of the candidates' kind, or else a dict of arrays
            A row for each missing ``column``, the most useful first. Its ``share`` is how much of
            the query's variance measuring it would remove: its own, and what it tells of the
            other gaps. Related columns tell the same, so the shares can add up to more than 1.

        Examples
        --------
        >>> from simcalib import Index
        >>> a, b, c = np.random.default_rng(0).normal(size=(3, 200))
        >>> index = Index({"a": a, "b": b, "near a": a + c / 9}, metric="mixed")
        >>> index.information({"a": 1})["column"][-1]
        'near a'
        """
        snapshot = self._snapshot
        return reasons.information(snapshot, snapshot.read_queries(query, missing), self._threads())


def _without_padding(ids: Any) -> Any:
    if not isinstance(ids, np.ndarray | list | tuple):
        return ids
    flat = ids.ravel().tolist() if isinstance(ids, np.ndarray) else ids
    return [each for each in flat if np.iterable(each) or each not in (None, -1)]
