"""Why a row is near a query, and what to measure next: `Index.explain` and `Index.information`."""

from typing import Any

import numpy as np

from .._estimators.batches import answered_blocks
from .._estimators.learned import Learned
from .._estimators.uncertainty import Guess
from .._inputs.column import Column
from .._inputs.conversion import is_number
from .._inputs.frames import BY_COLUMN, DICTS, new_table
from .._inputs.results import filled_columns
from .._inputs.table import Table
from .._kernels import Array, Floats, Ids
from .._metrics.mixed import RecordTable
from .._model.em.prior import EXACT
from .._runtime.extras import import_extra
from .._stores.originals import scaled_rows
from .fill import fill
from .given import check_fills, term_shares
from .rows import schema_of, stored_columns
from .snapshot import Snapshot


def explain(snapshot: Snapshot, table: Table, slots: Ids, is_given: bool, n_threads: int) -> Any:
    if not snapshot.metric.is_distance:
        raise ValueError(
            f"explain splits a squared distance by column, and metric {snapshot.metric.name!r} has "
            'none; build the index with metric="euclidean" or "mixed"'
        )
    coding, schema, query = snapshot.coding, schema_of(snapshot), _lone(table, "explain")
    squares = _squares(snapshot, table, slots, is_given, n_threads)
    is_filled = isinstance(snapshot.learner, Learned)
    filled = fill(snapshot, table, False, n_threads)[0] if is_filled and not is_given else query
    has = coding.sums(np.isnan(query))[0] == 0
    have = coding.sums(scaled_rows(snapshot.store, slots)[1]) == 0
    records = table.records if isinstance(table, RecordTable) else table
    places, ours = [j for j, _ in records.layout()], filled_columns(records, coding.decode(filled))
    theirs = stored_columns(snapshot, slots, is_filled)
    items = np.empty((1 + len(slots), coding.n_columns), object)
    for j, place in enumerate(schema.used):
        items[:1, j], items[1:, j] = ours[places.index(j)].objects(), theirs[place].objects()
    shown = np.flatnonzero(has | (not is_given))
    parts = coding.sums(squares)[:, shown] * snapshot.metric.unit**2
    rows = np.arange(len(slots)).repeat(len(shown))
    columns = shown[np.argsort(-parts, axis=1, kind="stable")].ravel()
    result = {
        "id": snapshot.id_map.names.at(slots[rows]),
        "column": np.fromiter(schema.labels, object)[columns],
        "query": items[0, columns],
        "candidate": items[1 + rows, columns],
        "query_observed": has[columns],
        "candidate_observed": have[rows, columns],
        "contribution": parts[rows, shown.searchsorted(columns)],
    }
    return _frame(result, schema.library)


def _squares(
    snapshot: Snapshot, table: Table, slots: Ids, is_given: bool, n_threads: int
) -> Floats:
    """Each coordinate's part of each row's squared distance, in scaled units."""
    store, scaled = snapshot.store, snapshot.metric.scale(table, slice(None))
    if np.isnan(scaled).all():
        raise ValueError("query has nothing observed, so it has no distance; pass some fields")
    factors, weights = term_shares(snapshot, slots)
    rows = np.where(store.is_empty(slots)[:, None], np.nan, store.take(slots))
    terms = factors[:, None] * weights
    if is_given:
        check_fills(snapshot)
        return np.where(np.isnan(scaled), 0, (rows - scaled) ** 2 + terms)
    ((_, vector, reports),) = answered_blocks(snapshot.pipeline, table, n_threads)
    squares = (rows - vector) ** 2
    if not snapshot.pipeline.embeds:  # the features that both have stand for all
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = np.mean(squares == squares, axis=1, keepdims=True)
            return np.asarray(np.nan_to_num(squares) / shares)
    if reports["term"][0] > 0:
        variances = snapshot.learned("explain").model_for(store).deviations(scaled, n_threads) ** 2
        terms += reports["term"] * variances / variances.sum()
    keys = snapshot.axes_of(slots, rows)[1]
    is_same = np.zeros(len(slots), bool) if keys is None else (keys == reports["key"]) & (keys > 0)
    return np.where(is_same[:, None], 0, squares + terms)


def information(snapshot: Snapshot, table: Table, n_threads: int) -> Any:
    """Measuring the coordinates g takes C[:, g] C[g, g]^-1 C[g, :] from the covariance C."""
    model, coding = snapshot.learned("information").model_for(snapshot.store), snapshot.coding
    _lone(table, "information")
    scaled = snapshot.metric.scale(table, slice(None))
    posterior = model.posterior(scaled[0], model.neighbors(scaled, n_threads))
    covariance = Guess.of(posterior, snapshot.metric).covariance
    sources = coding.sources[posterior.gaps]
    deviations, columns = np.sqrt(covariance.diagonal()), np.unique(sources)
    shares = np.zeros(len(columns))
    for i, j in enumerate(columns):
        own = (sources == j) & (deviations > 0)
        slopes = covariance.columns(own) / deviations[own]
        # A category's indicators have a constant sum, so one direction of theirs holds only noise.
        inverse = np.linalg.pinv(slopes[own] / deviations[own, None], EXACT, True)
        shares[i] = np.sum(slopes @ inverse * slopes)
    shares /= covariance.trace() or 1
    order = np.argsort(-shares, kind="stable")
    schema = schema_of(snapshot)
    labels = np.fromiter(schema.labels, object)[columns[order]]
    return _frame({"column": labels, "share": shares[order].clip(0, 1)}, schema.library)


def _lone(table: Table, call: str) -> Floats:
    if table.n_rows != 1:
        raise ValueError(f"{call} takes one query, and got {table.n_rows}; call it for each")
    return table.block(slice(None))


def _frame(columns: dict[str, Array], library: str | None) -> Any:
    """A column of polars or Arrow has one type, so there one of several kinds becomes text."""
    for name, items in columns.items():
        if name != "id" and items.dtype == object and all(map(_is_plain_number, items)):
            columns[name] = np.array([np.nan if item is None else item for item in items])
    if library in (None, DICTS, BY_COLUMN):
        return columns
    if library == "pandas":
        return import_extra("pandas", "pandas").DataFrame(columns)
    return new_table(library, list(map(Column.of, columns, columns.values())), list(columns))


def _is_plain_number(item: Any) -> bool:
    return item is None or (is_number(item) and not isinstance(item, bool))
