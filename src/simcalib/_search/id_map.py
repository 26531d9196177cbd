"""Which row of a store has which id."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._inputs.ids import read_ids, read_row_ids, refuse_repeats, shown
from .._kernels import Array, Ids
from .._stores.base import Store
from .names import Names, RowNumbers, names_of


@dataclass(frozen=True, eq=False, repr=False)
class IdMap:
    names: Names
    next_number: int | None  # None if the user gives the ids
    # Maps that share this agree on every slot that both have.
    epoch: object = field(default_factory=object)

    @classmethod
    def of(cls, ids: Any, n: int) -> Self:
        if ids is None:
            return cls(RowNumbers(n), n)
        given = read_row_ids(ids, n)
        refuse_repeats(given)
        return cls(names_of(given), None)

    def find(self, ids: Array, store: Store) -> Ids:
        """The slot of each id's live row, or -1."""
        slots = self.names.find(ids)
        if store.removed is not None:
            slots[store.is_removed(np.maximum(slots, 0))] = -1
        return slots

    def slots_of(self, ids: Array, name: str, store: Store) -> Ids:
        slots = self.find(ids, store)
        if len(slots) and slots.min() < 0:
            raise ValueError(
                f"{name} holds {shown(ids[slots.argmin()])}, which is not in the index; "
                "pass ids from `index.ids`"
            )
        return slots

    def read(self, ids: Any, name: str) -> Array:
        return read_ids(ids, name, self.names.is_text)

    def new_ids(self, ids: Any, n_rows: int, store: Store) -> Array:
        """For rows that are to be added."""
        if self.next_number is not None:
            if ids is not None:
                raise ValueError(
                    "ids is given, but this index numbers its rows itself; leave it out, or build "
                    "the index with `ids`"
                )
            return np.arange(self.next_number, self.next_number + n_rows)
        if ids is None and n_rows:
            raise ValueError("this index was built with ids; pass `ids`, with one for each row")
        given = read_row_ids(() if ids is None else ids, n_rows, self.names.is_text)
        refuse_repeats(given)
        if len(taken := given[self.find(given, store) >= 0]):
            raise ValueError(
                f"ids holds {shown(taken[0])}, which is in the index already; call `update` to "
                "replace its row"
            )
        return given

    def followed_by(self, ids: Array) -> Self:
        number = self.next_number
        number = None if number is None else max(number, int(ids.max()) + 1)
        return replace(self, names=self.names.followed_by(ids), next_number=number)

    def of_slots(self, slots: Ids) -> Self:
        """For a store of only these rows. If there are none, it has one that is removed."""
        ids = self.names.at(slots)
        if len(ids) == 0:
            ids = np.array([""], object) if self.names.is_text else np.zeros(1, np.int64)
        is_plain = not self.names.is_text and np.array_equal(ids, np.arange(len(ids)))
        return type(self)(RowNumbers(len(ids)) if is_plain else names_of(ids), self.next_number)
