"""`partitions` and `probes`: their arguments, and the choice of the default probes."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._estimators.base import Estimator
from .._estimators.candidates import Candidates
from .._inputs.scalars import check_choice, check_count
from .._inputs.table import read_table
from .._kernels import Floats, Ids
from .._kernels.scanning.filter import PROBED_K, RowFilter
from .._kernels.scanning.screened import MOST_FEATURES
from .._model.holdout.choice import noise_of
from .._model.holdout.split import HOLD_OUT_EVERY, TRIALS, hide_features
from .._stores.originals import given_rows
from .._stores.partitioned import MOST_GROWTH, PartitionedStore
from .._stores.quantized import QuantizedStore
from .._stores.segments import without
from .snapshot import Snapshot

# The default keeps this share of the exact search's recall, on rows that are held out and lose
# these shares of their columns.
KEPT_RECALL, SHARES = 0.98, (0.2, 0.5)
# For ten times the k, it finds this share of the exact result of those rows as they are.
KEPT_RESULT = 0.97


def check_partitions(partitions: Any, kind: type[Estimator], candidates: Candidates) -> int | None:
    """0 stands for "auto"."""
    if partitions is None:
        return None
    if isinstance(partitions, str):
        check_choice(partitions, "partitions", ["auto"])
    asked = 0 if isinstance(partitions, str) else check_count(partitions, "partitions")
    n, d = candidates.table.values.shape
    if (
        candidates.store_kind is not QuantizedStore
        or d > MOST_FEATURES
        or n > np.iinfo(np.uint32).max
    ):
        raise ValueError(
            "partitions arrange the 8-bit copy, so they need dense candidates in memory, "
            f"narrow=True, at most {MOST_FEATURES:,} columns and under 2^32 rows; leave them out"
        )
    if not kind.needs_dense:
        raise ValueError(
            f'estimator {kind.name!r} takes no partitions; choose estimator="local" or "gaussian"'
        )
    return asked


def partitioned(snapshot: Snapshot, asked: int | None, n_threads: int) -> Snapshot:
    """Of one that was just built."""
    if asked is None:
        return snapshot
    assert isinstance(snapshot.store, QuantizedStore)
    how = asked, snapshot.metric.normalizes, snapshot.learner.options.seed, n_threads
    store = PartitionedStore.of_store(snapshot.store, *how)
    chosen = _chosen_probes(replace(snapshot, store=store), n_threads)
    return replace(snapshot, store=store.with_probes(*chosen)).ready()


def probing(probes: Any, snapshot: Snapshot, row_filter: RowFilter) -> RowFilter:
    """A filter from `allowing`, which has the default probes, with the argument `probes`."""
    if probes is None:
        return row_filter
    partitions = snapshot.store.partitions
    if isinstance(probes, str):
        check_choice(probes, "probes", ["all"])
        probes = 0
    elif (probes := check_count(probes, "probes")) and partitions is None:
        raise ValueError(
            f"probes is {probes}, but the index has no partitions; leave it out, or build the "
            'index with partitions="auto"'
        )
    return row_filter.changed(probes=partitions.reading(probes) if probes else 0, probe_growth=0)


def _chosen_probes(snapshot: Snapshot, n_threads: int) -> tuple[int, float]:
    """Those for PROBED_K, and the growth that takes them to those for ten times as many."""
    store, coding = snapshot.store, snapshot.coding
    n, count = store.shape[0], int(store.partitions.centroids.shape[0])
    rng = np.random.default_rng([snapshot.learner.options.seed, 5])
    slots = rng.choice(n, min(2 * TRIALS, n // HOLD_OUT_EVERY), replace=False)
    rows = given_rows(store, snapshot.metric, slots) if len(slots) >= PROBED_K else None
    if rows is None:
        return count, 0.0
    hidden = hide_features(np.resize(SHARES, len(rows)), coding.n_columns, rng)[:, coding.sources]
    others = replace(snapshot, store=without(store, slots))

    def search(queries: Floats, k: int, probes: int) -> Ids:
        table = read_table(queries, "candidates")
        probed = RowFilter(probes=store.partitions.reading(probes))
        return others.top_k(table, k, n_threads, probed)[1]

    def enough(queries: Floats, k: int, kept: float, probes: int) -> int:
        wanted = search(rows, k, count)

        def recalls(probes: int) -> Floats:
            found = search(queries, k, probes)
            return np.asarray(np.mean((found[:, :, None] == wanted[:, None]).any(axis=1), axis=1))

        exact = np.ones(len(rows)) if queries is rows else recalls(count)
        while probes < count:
            spare = recalls(probes) - kept * exact
            if spare.mean() >= noise_of(spare):
                return probes
            is_far = spare.mean() < (kept - 1) * exact.mean() * 2
            probes = int(np.ceil(probes * (2 if is_far else 1.3)))
        return count

    probes = enough(np.where(hidden, np.nan, rows), PROBED_K, KEPT_RECALL, 1)
    more = enough(rows, 10 * PROBED_K, KEPT_RESULT, probes)
    return probes, min(float(np.log10(more / probes)), MOST_GROWTH)
