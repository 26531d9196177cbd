"""From one snapshot to the next. Nothing here changes the first, so a refusal loses nothing."""

from dataclasses import replace

import numpy as np

from .._estimators.candidates import Candidates
from .._estimators.in_units import MOST_WAITING
from .._estimators.projection import Projection
from .._inputs.schema import Schema
from .._inputs.table import Table
from .._kernels import Array, Ids
from .._metrics.mixed import Mixed
from .._runtime.appending import Growing
from .._runtime.threads import let_others_run, limited_blas
from .._stores.segments import extended, without
from .partitions import partitioned
from .rows import check_types, notes_of, schema_of, stored_table, widened
from .snapshot import Backlog, Snapshot

# A store is compacted once more than one slot in this many is removed. So a search wastes at most
# that share of its reading, and a removal pays for copying fewer than this many rows.
SLOTS_PER_REMOVED = 16

NO_SLOTS = np.arange(0)


def removed(old: Snapshot, slots: Ids, n_threads: int) -> Snapshot:
    return _tidied(_without(old, slots, n_threads), n_threads)


def written(
    old: Snapshot, table: Table, ids: Array, replaced: Ids | None, n_threads: int
) -> tuple[Snapshot, Ids]:
    """With the table's rows, in place of those `replaced` that are not -1. Also says which are
    empty. A field that had no entry is written as it can be, and then a refit puts it right."""
    let_others_run()  # here and below, so that no reader waits for more than one step
    schema = old.schema if table.notes else widened(old, table)
    is_widened = schema is not old.schema
    if schema and is_widened and _kinds(schema) == _kinds(schema_of(old)):
        old = _with_levels(old, schema)
        table = old.metric.read(table.source, table.name, old.columns, old.store.shape[1], False)
    table.notes = table.notes or notes_of(table, schema)
    rest = _without(old, NO_SLOTS if replaced is None else replaced[replaced >= 0], n_threads)
    let_others_run()
    added, learner = rest.learner.with_rows(rest.store, old.metric, table, n_threads)
    let_others_run()
    labels = old.labels
    is_unnamed = table.is_vector and table.row_labels == [None]
    if replaced is None and old.id_map.next_number is not None and not is_unnamed:
        labels = labels.followed_by(old.store.shape[0], table.row_labels)
    store, id_map = extended(rest.store, added, replaced), old.id_map.followed_by(ids)
    new = replace(rest, store=store, learner=learner, labels=labels, id_map=id_map, schema=schema)
    let_others_run()
    check_types(new, table.n_rows, is_widened)
    if schema is not old.schema:
        is_empty = np.isnan(table.notes["codes"][:, schema_of(new).used]).all(axis=1)
        return refitted(new, n_threads), np.flatnonzero(is_empty)
    if learner.is_outgrown(old.store.n_live, store.n_live):
        return refitted(new, n_threads), added.empty_rows()
    return _tidied(new, n_threads, old.store.n_live == 0), added.empty_rows()


def refitted(old: Snapshot, n_threads: int) -> Snapshot:
    store, metric, live = old.store, old.metric, old.store.live()
    if store.n_live == 0:
        raise ValueError("the index has no rows to learn from; add some first")
    old.check_intact()
    table, schema = stored_table(old)
    how = type(metric), metric.standardizes, metric.column_weights
    candidates = Candidates(table, store.kind, store.dtype, *how)
    is_unscaled = not store.notes_of(live[:1], "gaps", "norms")
    if candidates.is_raw_cosine and store.is_dense and is_unscaled:
        candidates.store = store.subset(live)  # normalising again would round them anew
    with limited_blas(n_threads):
        parts = old.learner.refit(store, candidates, n_threads)
    labels = old.labels.kept(store.ranks_of(live), old.id_map.names.at(live))
    new = Snapshot(*parts, old.columns, labels, old.id_map.of_slots(live), None, schema)
    return partitioned(new, store.partitions and store.partitions.asked, n_threads).ready()


def _kinds(schema: Schema) -> list[str]:
    return [field.kind for field in schema.fields]


def _with_levels(old: Snapshot, schema: Schema) -> Snapshot:
    """With a coordinate for each level that the schema adds. It is 0 in every stored row."""
    assert isinstance(old.metric, Mixed)
    metric, added = old.metric.with_levels(schema)
    store = old.store.with_levels(added)
    learner = old.estimator.with_levels(added, store)
    return replace(old, metric=metric, store=store, learner=learner, backlog=None, schema=schema)


def _without(old: Snapshot, slots: Ids, n_threads: int) -> Snapshot:
    """It starts from the latest estimator that any call has needed."""
    learner, backlog = old.learner, old.backlog
    if backlog is None or "estimator" in vars(old):
        learner, backlog = old.estimator, Backlog(old.store.shape[0], Growing(NO_SLOTS), n_threads)
    if len(slots):
        backlog = backlog._replace(removed=backlog.removed.followed_by(slots))
    return replace(old, store=without(old.store, slots), learner=learner, backlog=backlog)


def _tidied(new: Snapshot, n_threads: int, was_vacant: bool = False) -> Snapshot:
    n_slots, n_live = new.store.shape[0], new.store.n_live
    if was_vacant or (n_slots - n_live) * SLOTS_PER_REMOVED > n_slots:
        return new.compacted("a write", n_threads).ready()
    assert new.backlog is not None
    # Only "projection", which may fit itself again, leaves a short backlog to the next query.
    n_pending = n_slots - new.backlog.n_slots + len(new.backlog.removed.items)
    is_short = n_pending < max(MOST_WAITING, n_live // SLOTS_PER_REMOVED)
    return new if is_short and isinstance(new.learner, Projection) else new.ready()
