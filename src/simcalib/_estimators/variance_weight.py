"""How much a row's variance counts in its scores, and a warning where it counts for nothing."""

import numpy as np

from .._kernels import Floats, Ids
from .._metrics.base import Metric
from .._model.holdout.choice import wins
from .._model.holdout.split import uneven_masks
from .._model.table.model import TableModel
from .._model.wide.model import WideModel
from .._runtime.diagnostics import naming, warn_caller
from .._stores.base import Store

# 1 gives the expected squared distance. This has the best recall on most tables, so another weight
# must beat it by more than the noise of the trials.
USUAL_WEIGHT, OTHER_WEIGHTS = 0.5, (0.0, 0.2, 0.7, 1.0)
# A wide model knows its own rows by heart, so they cannot be its trials. A squared error over so
# many entries is close to its expectation, which argues for more than the usual weight.
WIDE_WEIGHT = 0.7
LEAST_ROWS, MOST_ROWS, MOST_QUERIES, K = 64, 1024, 512, 10
ROWS_BUDGET = 1 << 25  # a row costs about d^2
# Trials lose the table's own gaps, unless those are under this share of it.
LEAST_OWN_SHARE = 0.02
# A row is nearly empty with at most this share of a usual row's entries, if even gaps would leave
# one so empty in under this share of tables.
NEARLY_EMPTY, CHANCE, USUAL_ROWS = 1 / 3, 1e-3, 1024


def choose_variance_weight(
    model: TableModel, rows: Floats, metric: Metric, rng: np.random.Generator, n_threads: int
) -> float:
    """By recall among the fullest of the scaled rows, which lose more entries. The first of the
    rows are those of the model's pool."""
    if isinstance(model, WideModel):
        return WIDE_WEIGHT
    gaps = np.isnan(rows)
    counts = gaps.sum(axis=1)
    most = np.clip(ROWS_BUDGET // rows.shape[1] ** 2, MOST_ROWS // 4, MOST_ROWS)
    fullest = np.flatnonzero(counts <= np.median(counts))[:most]
    if len(fullest) < LEAST_ROWS:
        return USUAL_WEIGHT
    truth = rows[fullest]
    hidden = gaps[rng.integers(len(gaps), size=len(fullest))]
    if np.mean(hidden & ~np.isnan(truth)) < LEAST_OWN_SHARE:
        coding = metric.coding(rows.shape[1])
        hidden = uneven_masks((len(hidden), coding.n_columns), rng)
        hidden = hidden[:, coding.fields()] if coding.categories else hidden
    hidden &= ~np.isnan(truth)
    hidden &= (~hidden & ~np.isnan(truth)).any(axis=1, keepdims=True)
    filled = np.where(hidden, np.nan, truth)
    factors = model.factors.of_fills(np.isnan(filled).mean(axis=1))
    near = model.neighbors(filled, n_threads, fullest[:, None])
    # The errors in a row's own gaps are the truth's too.
    deviations = model.deviations(filled, n_threads, near) * hidden
    model.condition(truth, n_threads)
    metric.kernel.normalize(truth)
    deviations *= metric.kernel.normalize(filled)[:, None]
    variances = factors * np.einsum("ij,ij->i", deviations, deviations)

    def nearest(vectors: Floats, terms: Floats) -> Ids:
        products = vectors[:MOST_QUERIES] @ vectors.T
        squares = np.einsum("ij,ij->i", vectors, vectors) + terms
        costs = squares - 2 * products if metric.is_distance else -products / np.sqrt(1 + terms)
        np.fill_diagonal(costs, np.inf)
        return np.argpartition(costs, K)[:, :K]

    wanted = nearest(truth, 0 * variances)

    def misses(weight: float) -> Floats:
        found = nearest(filled, weight * variances)
        return np.asarray(1 - (found[:, :, None] == wanted[:, None]).sum(axis=(1, 2)) / K)

    usual, others = misses(USUAL_WEIGHT), {weight: misses(weight) for weight in OTHER_WEIGHTS}
    best = min(others, key=lambda weight: others[weight].mean())
    return best if wins(others[best], usual, deviations=2) else USUAL_WEIGHT


def warn_of_crowding(store: Store, added: Store, name: str) -> None:
    """Of the rows of `added`, which are in the store or are to join it."""
    d = store.shape[1]
    counts = d - added.count_filled(np.arange(added.shape[0]))
    if not np.any((counts > 0) & (counts <= NEARLY_EMPTY * d)):
        return
    from scipy.special import bdtr  # which would slow the import of the package

    live = store.live()
    some = live[:: max(1, len(live) // USUAL_ROWS)]
    usual = np.sum(d - store.count_filled(some)) / max(1, len(some))
    is_unlikely = bdtr(counts, d, usual / d) * (len(live) + 1) < CHANCE
    if len(rows := np.flatnonzero(is_unlikely & (counts > 0) & (counts <= NEARLY_EMPTY * usual))):
        warn_caller(
            f"{naming(rows[0], len(rows), name)}: nearly empty, so the fills lie near the mean and "
            'can crowd out true neighbours; build the index with variance_weight="auto", or with '
            "variance_weight=0 to score the fills alone",
            UserWarning,
        )
