"""A k-d tree of a store's rows. It nominates each query's nearest, and the sweep scores only those.

The tree's points have one more coordinate, which is 0 for a query. For a distance it is the root of
the row's variance term. For a product it is sqrt(M - |p|^2), where M is the largest |p|^2, so that
the squared distance is M + |q|^2 - 2 <p, q>.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._estimators.batches import answered_blocks, with_axes_of
from .._inputs.table import Table
from .._kernels import Array, Floats, Ids, Mask, Reports
from .._kernels.reports import STATUS_CODES, blank_reports
from .._kernels.scanning.filter import RowFilter
from .._kernels.scanning.pipeline import Pipeline
from .._kernels.scanning.store import DISTANCES, PRODUCTS
from .._runtime.blocks import FULL_BLOCK, SAMPLE_ROWS, block_size, slices
from .._runtime.progress import tick
from .._stores.base import Store
from .._stores.dense import DenseStore

LEAF_SIZE, MOST_COLUMNS = 30, 32
# In the time that a sweep of few columns takes for a row: that of a row in the cube about a query's
# neighbours; of one that is nominated, or put into the tree; and of the Python in a search.
CUBE_COST, ROW_COST, CALL_COST = 100, 300, 400_000


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    store: Store
    is_distance: bool
    points: Any  # SciPy's tree
    slots: Ids  # of the points, which are the rows that are not empty
    largest_square: float  # M
    keys: Array  # those of the rows that were filled, rising
    by_key: Ids  # the slots of those
    cost: float  # of a nominee, or 0 if the tree is to be used whatever it costs

    @classmethod
    def of(
        cls,
        store: Store,
        is_distance: bool,
        k: int,
        n_queries: int | None,
        leaf_size: int = LEAF_SIZE,
    ) -> Self | None:
        """None if the store can have none, or if so many searches for the k best would not repay
        building it. Without `n_queries`, they need not."""
        if not isinstance(store, DenseStore) or store.has_gaps or store.partitions:
            return None
        slots, cost = np.flatnonzero(~store.is_empty(store.live())), 0.0
        if n_queries is not None:
            spare = (len(slots) - (ROW_COST * len(slots) + CALL_COST) / max(1, n_queries)) / (k + 2)
            if store.shape[1] > MOST_COLUMNS or spare < ROW_COST:
                return None
            cost = ROW_COST + CUBE_COST * _rows_in_cube(store, is_distance, slots, k) / (k + 2)
            if spare < cost:
                return None
        points, largest = _points(store, is_distance, slots)
        # A second tree, of the points in the first one's order, has each leaf in one piece.
        order = _tree_of(points, leaf_size).indices
        tree, slots = _tree_of(points[order], leaf_size), slots[order]
        keys = store.notes.get("keys", np.zeros(0, np.uint64))
        by_key = np.argsort(keys, kind="stable")[np.count_nonzero(keys == 0) :]
        return cls(store, is_distance, tree, slots, largest, keys[by_key], by_key, cost)

    def pays(self, store: Store, k: int, n_queries: int) -> bool:
        """For a search of that store, which a write may have replaced."""
        saving = n_queries * (len(self.slots) - self.cost * (k + 2))
        return store is self.store and (self.cost == 0 or saving > CALL_COST)

    def answer(
        self,
        pipeline: Pipeline,
        table: Table,
        n_threads: int,
        scores: Array,
        ids: Ids,
        row_filter: RowFilter | None,
    ) -> Reports:
        """As `answer` in batches.py, bit for bit."""
        reports, source = blank_reports(table.n_rows), pipeline.estimator.source
        blocks = answered_blocks(pipeline, table, n_threads, row_filter=row_filter)
        for rows, vectors, reports[rows] in blocks:
            own = with_axes_of(reports[rows], pipeline, row_filter and row_filter.of_queries(rows))
            is_empty = reports["status"][rows] == STATUS_CODES["empty"]
            scores[rows], ids[rows] = 0 if pipeline.metric.is_scale_free else -np.inf, -1
            results = scores[rows], ids[rows]
            self._search(vectors, ~is_empty, source, own or RowFilter(), n_threads, *results)
        pipeline.metric.score(scores)
        return reports

    def _search(
        self,
        vectors: Floats,
        is_open: Mask,
        source: int,
        row_filter: RowFilter,
        n_threads: int,
        values: Array,
        ids: Ids,
    ) -> None:
        """A query stays open until its k-th best beats all that a row which was not nominated can
        have. Ties keep it open, so it gets more nominees, and in the end the whole sweep."""
        (n, d), k = self.points.data.shape, ids.shape[1]
        count = k + 1 + (0 if row_filter.starts is None else int(np.diff(row_filter.starts).max()))
        queries = np.zeros((len(vectors), d))
        queries[:, : vectors.shape[1]] = vectors.astype(self.store.dtype)  # as the sweep has them
        is_whole = ~np.isnan(queries).any(axis=1)
        while count < n and count * self.cost < n and np.any(is_open & is_whole):
            waiting = np.flatnonzero(is_open & is_whole)
            # Queries that follow each other in a tree's order find their leaves in the cache.
            waiting = waiting[_tree_of(queries[waiting], self.points.leafsize).indices]
            for some in slices(len(waiting), block_size(count, count * self.cost or n, n_threads)):
                tick()
                at = waiting[some]
                own = row_filter.taking(at)
                reaches, found = self.points.query(queries[at], count, workers=n_threads)
                nominees = self._with_same_rows(self.slots[found], own.keys, count)
                best = self.store.kernel.top_k(
                    vectors[at], source, k, n_threads, own, nominees=nominees
                )
                values[at], ids[at] = best
                is_open[at] = ~(best[0][:, -1] > self._bound(queries[at], reaches[:, -1], own))
            count *= 4
        waiting = np.flatnonzero(is_open)
        for some in slices(len(waiting), block_size(k, self.store.kernel.scan_work, n_threads)):
            tick()
            at = waiting[some]
            how = source, k, n_threads, row_filter.taking(at)
            values[at], ids[at] = self.store.kernel.top_k(vectors[at], *how)

    def _with_same_rows(self, nominees: Ids, keys: Array | None, most: int) -> Ids:
        """A row with a query's key has the best score, wherever it lies. Such rows tie, so the
        first of them suffice."""
        if keys is None or len(self.keys) == 0:
            return nominees
        first, end = (self.keys.searchsorted(keys, side)[:, None] for side in ("left", "right"))
        at = first + np.arange(min(most, np.max(end - first)))
        return np.hstack([np.where(at < end, self.by_key.take(at, mode="clip"), -1), nominees])

    def _bound(self, queries: Floats, reaches: Floats, row_filter: RowFilter) -> Floats:
        """The most that the sweep can give a row at least so far away in the tree."""
        d, limits = self.store.shape[1], np.finfo(self.store.dtype)
        # Twice the roundings of `sc_count_roundings`, and room for those of the tree.
        error, underflow = (d + 24) * float(limits.eps) + 1e-13, d * d * float(limits.tiny)
        if self.is_distance:
            terms = 0 if row_filter.terms is None else row_filter.terms
            return underflow - (reaches**2 + terms) * (1 - error)
        squares = self.largest_square + np.einsum("ij,ij->i", queries, queries)
        return np.asarray((squares - reaches**2) / 2 + error * squares + underflow)


def _tree_of(points: Floats, leaf_size: int) -> Any:
    from scipy.spatial import cKDTree  # which takes longer to import than all of simcalib

    return cKDTree(points, leaf_size, balanced_tree=False)


def _points(store: Store, is_distance: bool, slots: Ids) -> tuple[Floats, float]:
    """Those of these rows, and M."""
    rows = store.take(slots)
    squares = np.einsum("ij,ij->i", rows, rows)
    largest = float(squares.max(initial=0))
    terms = store.notes_of(slots, "terms").get("terms") if is_distance else largest - squares
    return rows if terms is None else np.column_stack([rows, np.sqrt(terms)]), largest


def _rows_in_cube(store: Store, is_distance: bool, slots: Ids, k: int) -> float:
    """How many lie in the cube about a row's k nearest, by a sample. A tree's work is in proportion
    to that (Friedman, Bentley and Finkel, 1977), whether the columns are independent or not."""
    rng = np.random.default_rng(0)
    tried, others = np.split(rng.choice(slots, FULL_BLOCK + SAMPLE_ROWS), [FULL_BLOCK])
    queries, (points, largest) = store.take(tried), _points(store, is_distance, others)
    axes = RowFilter(terms=np.zeros(len(tried)), keys=np.zeros(len(tried), np.uint64))
    last = store.kernel.top_k(queries, DISTANCES if is_distance else PRODUCTS, k + 2, 1, axes)[0]
    squares = -last[:, -1].astype(float)
    if not is_distance:
        squares = largest + np.einsum("ij,ij->i", queries, queries) + 2 * squares
    # The tree parts no rows that tie within rounding.
    squares += 0 if is_distance else 2 * (store.shape[1] + 24) * np.finfo(store.dtype).eps * largest
    reaches, is_inside = np.sqrt(squares.clip(0))[:, None], np.ones((len(tried), len(others)), bool)
    for j, column in enumerate(np.ascontiguousarray(points.T)):
        is_inside &= (
            np.abs(column - (queries[:, j : j + 1] if j < store.shape[1] else 0)) <= reaches
        )
    return float(is_inside.mean() * len(slots))
