"""`allow` and `exclude`: from ids to the slots that a sweep passes over."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._inputs.conversion import is_pandas
from .._inputs.ids import read_id_groups
from .._kernels import Array, Ids, Mask
from .._kernels.scanning.filter import RowFilter
from .._runtime.bits import bits_at, pack, unpack, with_bits
from .names import names_of
from .snapshot import Snapshot


class Laid(NamedTuple):
    """A filter as it applied to one snapshot, from which that of a later one follows quickly."""

    epoch: object
    n_slots: int
    allowed: Array | None  # a bit for each slot
    order: Array | None  # of the partitions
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
        if (row_filter := snapshot.filters.get(self)) is None:
            self._laid = laid = self._laid_on(snapshot)
            snapshot.filters[self] = row_filter = laid.row_filter
        return row_filter

    def _laid_on(self, snapshot: Snapshot) -> Laid:
        """After a write, only the new slots are looked up."""
        id_map, store, last = snapshot.id_map, snapshot.store, self._laid
        n, order = store.shape[0], store.partitions and store.partitions.order
        if last is not None and last.epoch is id_map.epoch and last.n_slots <= n:
            new = np.arange(last.n_slots, n)
            allowed = with_bits(last.allowed, n, new[self._members.find(id_map.names.at(new)) >= 0])
        else:
            slots = id_map.find(id_map.read(self._ids, "allow"), store)
            allowed = _bits_of(slots[slots >= 0], n)
        row_filter = _row_filter(allowed, snapshot)
        if order is not None:
            earlier = last.row_filter if last is not None and last.order is order else None
            row_filter = row_filter.changed(arranged=_arranged(row_filter.hidden, order, earlier))
        return Laid(id_map.epoch, n, allowed, order, row_filter)


def _arranged(hidden: Any, order: Array, earlier: Any) -> Array:
    """The bits by position, which an earlier filter in that order has but for those that differ."""
    if earlier is None:
        return pack(np.r_[bits_at(hidden, order), np.zeros(8 * len(hidden) - len(order), bool)])
    size = (len(order) + 7) // 8
    arranged: Array = np.zeros_like(hidden)
    arranged[:size] = earlier.arranged[:size]
    differences = hidden[:size] ^ earlier.hidden[:size]
    at = np.flatnonzero(differences)
    slots = (8 * at[:, None] + np.arange(8))[unpack(differences[at, None], 8)]
    positions = np.flatnonzero(np.isin(order, slots.astype(order.dtype), kind="sort"))
    np.bitwise_xor.at(arranged, positions >> 3, (1 << (positions & 7)).astype(np.uint8))
    return arranged


def carry_over(old: Snapshot, new: Snapshot) -> None:
    """Lay the filters that were in use on the next snapshot, so that no query has to."""
    for reference in old.filters.keyrefs():
        if (allow := reference()) is not None:
            allow._row_filter(new)


def prepared(allow: Any, snapshot: Snapshot) -> Filter:
    if not isinstance(allow, Filter):
        mask = _read_mask(allow, snapshot)
        slots = np.unique(_slots(allow, snapshot)) if mask is None else snapshot.store.live()[mask]
        allow = Filter(snapshot.id_map.names.at(slots))
    allow._row_filter(snapshot)
    result: Filter = allow
    return result


def allowing(allow: Any, snapshot: Snapshot) -> RowFilter:
    """With the default probes."""
    if allow is None:
        return snapshot.unfiltered
    if isinstance(allow, Filter):
        return allow._row_filter(snapshot)
    store = snapshot.store
    if (mask := _read_mask(allow, snapshot)) is None:
        return _row_filter(_bits_of(_slots(allow, snapshot), store.shape[0]), snapshot)
    if store.removed is not None:
        mask, given = np.zeros(store.shape[0], bool), mask
        mask[store.live()] = given
    return _row_filter(pack(mask), snapshot)


def excluding(exclude: Any, n_queries: int, row_filter: RowFilter, snapshot: Snapshot) -> RowFilter:
    """An id that is not in the index is left out already: another thread may have removed it."""
    if exclude is None:
        return row_filter
    id_map = snapshot.id_map
    starts, ids = read_id_groups(exclude, n_queries, id_map.names.is_text)
    slots = id_map.names.find(ids)
    if id_map.next_number is not None and len(ids) and slots.min() < 0:
        id_map.slots_of(ids[(ids >= id_map.next_number) | (ids < -1)], "exclude", snapshot.store)
    if n_queries == 1:
        slots.sort()
    else:
        slots = slots[np.lexsort((slots, np.repeat(np.arange(n_queries), np.diff(starts))))]
    return row_filter.changed(starts=starts, excluded=slots)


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
    store = snapshot.store
    hidden = ~allowed if store.kernel.hidden is None else ~allowed | store.kernel.hidden
    share = int(np.bitwise_count(hidden).sum()) / 8 / len(hidden)
    return snapshot.unfiltered.changed(hidden=hidden, hidden_share=share)
