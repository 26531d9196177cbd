"""`allow` and `exclude`: from ids to the slots that a sweep passes over."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._inputs.conversion import is_pandas
from .._inputs.ids import read_id_groups
from .._kernels import Array, Ids, Mask
from .._kernels.scanning.filter import RowFilter
from .._runtime.bits import pack, with_bits
from .names import names_of
from .snapshot import Snapshot


class Laid(NamedTuple):
    """A filter as it applies to one snapshot."""

    epoch: object
    n_slots: int
    n_live: int
    allowed: Array | None  # a bit for each slot
    row_filter: RowFilter


class Filter:
    """A set of ids to pass as `allow`, from `Index.prepare_filter`. Any thread may use it.

    It follows its ids: a row that is updated, or removed and added again, is still allowed, and
    an id that is no longer in the index is passed over. It can be pickled.

    Examples
    --------
    >>> from simcalib import Index
    >>> index = Index([[0, 0], [5, 5]], metric="euclidean", ids=["a", "b"])
    >>> index.search([0, 0], k=1, allow=index.prepare_filter({"b"}))[1].tolist()
    ['b']
    """

    def __init__(self, ids: Array) -> None:
        self._ids = ids
        self._members = names_of(ids)
        self._laid: Laid | None = None

    def __len__(self) -> int:
        return len(self._ids)

    def __repr__(self) -> str:
        return f"<simcalib.Filter of {len(self)} ids>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Filter, (self._ids,)

    def _row_filter(self, snapshot: Snapshot) -> RowFilter:
        """After a write, only the new slots are looked up."""
        id_map, store, last = snapshot.id_map, snapshot.store, self._laid
        n = store.shape[0]
        if last is not None and last[:3] == (id_map.epoch, n, store.n_live):
            return last.row_filter
        if last is not None and last.epoch is id_map.epoch and last.n_slots <= n:
            new = np.arange(last.n_slots, n)
            allowed = with_bits(last.allowed, n, new[self._members.find(id_map.names.at(new)) >= 0])
        else:
            slots = id_map.find(id_map.read(self._ids, "allow"), store)
            allowed = _bits_of(slots[slots >= 0], n)
        self._laid = last = Laid(
            id_map.epoch, n, store.n_live, allowed, _row_filter(allowed, snapshot)
        )
        return last.row_filter


def prepared(allow: Any, snapshot: Snapshot) -> Filter:
    if not isinstance(allow, Filter):
        mask = _read_mask(allow, snapshot)
        slots = np.unique(_slots(allow, snapshot)) if mask is None else snapshot.store.live()[mask]
        allow = Filter(snapshot.id_map.names.at(slots))
    allow._row_filter(snapshot)
    result: Filter = allow
    return result


def allowing(allow: Any, snapshot: Snapshot) -> RowFilter | None:
    if allow is None:
        return None
    if isinstance(allow, Filter):
        return allow._row_filter(snapshot)
    store = snapshot.store
    if (mask := _read_mask(allow, snapshot)) is None:
        return _row_filter(_bits_of(_slots(allow, snapshot), store.shape[0]), snapshot)
    if store.removed is not None:
        mask, given = np.zeros(store.shape[0], bool), mask
        mask[store.live()] = given
    return _row_filter(pack(mask), snapshot)


def excluding(
    exclude: Any, n_queries: int, row_filter: RowFilter | None, snapshot: Snapshot
) -> RowFilter | None:
    """An id that is not in the index is left out already: another thread may have removed it."""
    if exclude is None:
        return row_filter
    id_map = snapshot.id_map
    owners, ids = read_id_groups(exclude, n_queries, id_map.names.is_text)
    if id_map.next_number is not None:
        id_map.slots_of(ids[(ids >= id_map.next_number) | (ids < -1)], "exclude", snapshot.store)
    slots = id_map.find(ids, snapshot.store)
    starts = owners.searchsorted(np.arange(n_queries + 1))
    hidden = None if row_filter is None else row_filter.hidden
    return RowFilter(hidden, starts, slots[np.lexsort((slots, owners))])


def _slots(allow: Any, snapshot: Snapshot) -> Ids:
    ids = snapshot.id_map.read(allow, "allow")
    if ids.ndim > 1:
        raise ValueError(
            f"allow has the shape {ids.shape}; pass one set of ids for all the queries"
        )
    if ids.dtype != object and ids.size == snapshot.store.n_live > 2 and ids.max() <= 1:
        raise ValueError("allow has a 0 or a 1 for each row; for a mask, pass allow.astype(bool)")
    return snapshot.id_map.slots_of(ids.ravel(), "allow", snapshot.store)


def _read_mask(allow: Any, snapshot: Snapshot) -> Mask | None:
    """None if it is not a mask."""
    is_listed = isinstance(allow, list | tuple) and allow and isinstance(allow[0], bool | np.bool_)
    if is_pandas(allow) and allow.ndim == 1 and allow.dtype.kind == "b" and allow.hasnans:
        raise ValueError("allow is a mask with missing entries; decide them, as by fillna(False)")
    if not (is_listed or hasattr(allow, "__array__")) or (mask := np.asarray(allow)).dtype != bool:
        return None
    n = snapshot.store.n_live
    if mask.shape != (n,):
        raise ValueError(
            f"allow is a mask of shape {mask.shape}, but the index has {n} rows; pass one entry "
            "for each of `index.ids`, or the ids themselves"
        )
    if is_pandas(allow) and (snapshot.labels or snapshot.id_map.next_number is None):
        _refuse_other_order(allow.index, snapshot.row_labels())
    return mask


def _refuse_other_order(labels: Any, ids: Any) -> None:
    """A frame's default labels may meet some integer ids by chance."""
    if labels.equals(ids):
        return
    is_id = labels.isin(ids)
    if is_id.all() or (is_id.any() and not np.array_equal(labels, np.arange(len(labels)))):
        raise ValueError(
            "allow is labelled like the rows, but not in their order; pass the allowed ids, or "
            "allow.to_numpy() to go by position"
        )


def _bits_of(slots: Ids, n: int) -> Array:
    mask = np.zeros(n, bool)
    mask[slots] = True
    return pack(mask)


def _row_filter(allowed: Any, snapshot: Snapshot) -> RowFilter:
    hidden = snapshot.store.kernel.hidden
    return RowFilter(~allowed if hidden is None else ~allowed | hidden)
