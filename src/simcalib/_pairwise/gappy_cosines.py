"""`cosine_similarity` with gaps on both sides: a block of one valid matrix of all the rows."""

from typing import Any

import numpy as np
import scipy.sparse

from .._estimators.batches import answer
from .._estimators.options import Options
from .._estimators.scale_free import Gaussian, Local, ScaleFree
from .._inputs.table import SparseTable, Table, read_table
from .._kernels import Array, DType, Floats, Mask, Reports
from .._kernels.lapack import add_gram, mirror_lower
from .._kernels.reports import STATUS_CODES
from .._metrics.cosine import COSINE
from .._model.gaussian.covariance import is_too_wide_for_dense
from .._model.holdout.sampling import value_order
from .._model.kinds import fit_table
from .._model.table.pool import pool_size
from .._model.table.request import Request
from .._repair.nearest_correlation import nearest_correlation
from .._runtime.blocks import row_blocks
from .._runtime.threads import default_threads
from .._stores.dense import DenseStore
from .masked_cosine import masked_cosine

# A model of the gappy rows needs this many of them, and as many as columns. One of the complete
# rows alone needs fewer, and is as good if they are a fair share: see the benchmark GappyMatrix.
ENOUGH_ROWS = 100
ENOUGH_COMPLETE_ROWS = 50
ENOUGH_COMPLETE_SHARE = 0.25
# Repair holds several matrices of this order, and takes minutes.
MAX_REPAIRED_ROWS = 10_000


def gappy_cosines(
    left: Table, right: Table, dtype: DType, estimator: str | None
) -> tuple[Array, Reports]:
    """The "projection" of a whole matrix is its repair."""
    result = np.zeros((left.n_rows, right.n_rows), dtype)
    tables = [left] if right is left else [left, right]
    d = left.values.shape[1]
    reports = np.concatenate(
        [COSINE.encode(table, rows)[1] for table in tables for rows in row_blocks(table.n_rows, d)]
    )
    is_complete = reports["status"] == STATUS_CODES["complete"]
    used = np.flatnonzero(reports["status"] != STATUS_CODES["empty"])
    first_of_y = 0 if right is left else left.n_rows
    is_wide = is_too_wide_for_dense(d) and any(isinstance(table, SparseTable) for table in tables)
    kind = {"gaussian": Gaussian, "local": Local}.get(estimator or "gaussian")
    if is_wide and estimator and kind:
        raise ValueError(
            f"estimator {estimator!r} would make {d:,} sparse columns dense; pass them dense, or "
            'choose estimator="projection"'
        )
    if kind is None and len(used) > MAX_REPAIRED_ROWS:
        raise ValueError(
            f'with gaps on both sides, estimator "projection" repairs a matrix of {len(used):,} '
            f'rows, and takes at most {MAX_REPAIRED_ROWS:,}; choose estimator="gaussian"'
        )
    rows: Any
    if is_wide:
        rows = scipy.sparse.vstack([COSINE.encode_sparse(table) for table in tables], "csr")
    else:
        rows = np.vstack([COSINE.encode(table, slice(None))[0] for table in tables])

    are_few = len(used) < max(ENOUGH_ROWS, d)
    n_needed = 0 if are_few else ENOUGH_COMPLETE_SHARE * len(used)
    vectors = None
    repairs = not estimator and (are_few or is_wide) and len(used) <= MAX_REPAIRED_ROWS
    if kind and not is_wide and is_complete.sum() >= max(ENOUGH_COMPLETE_ROWS, n_needed):
        vectors = _by_complete_rows(kind, rows, is_complete, dtype)
    elif kind is None or repairs or len(used) == 0:
        repaired = nearest_correlation(masked_cosine(rows[used]))
        in_x, in_y = used < left.n_rows, used >= first_of_y
        result[np.ix_(used[in_x], used[in_y] - first_of_y)] = repaired[np.ix_(in_x, in_y)]
    elif is_wide:
        _by_no_model(rows, reports["n_observed"] / d, first_of_y, result)
    else:
        vectors = np.zeros(rows.shape, dtype)
        vectors[used] = _by_all_rows(kind, rows[used] * np.sqrt(reports["n_observed"][used, None]))
    if vectors is not None and right is left:
        add_gram(vectors.T, result)
    elif vectors is not None:
        np.matmul(vectors[: left.n_rows], vectors[first_of_y:].T, out=result)
    if right is left:
        mirror_lower(result)
        result[used, used] = 1
    return result, reports


def _by_complete_rows(
    kind: type[ScaleFree], rows: Floats, is_complete: Mask, dtype: DType
) -> Array:
    store = DenseStore.of(read_table(rows[is_complete], "X"), COSINE, dtype)
    pipeline = kind.fit(store, Options(weights={"variance_weight": 0}), default_threads()).pipeline(
        store, COSINE
    )
    vectors = np.empty(rows.shape, dtype)
    answer(pipeline, read_table(rows, "X"), default_threads(), use_vectors=vectors.__setitem__)
    return vectors


def _by_all_rows(kind: type[ScaleFree], rows: Floats) -> Floats:
    """The expected directions of rows (n, d) whose observed entries have a mean square of 1.

    Each is filled, and shortened by its variance. Whole rows have a mean square of 1 too, so the
    variances must at least make up what the fills lack of that.
    """
    n_pooled = pool_size(rows.shape[1]) if kind is Local else 0
    request = Request(n_pooled, {}, 0, default_threads(), measures_errors=True)
    model = fit_table(rows[value_order(rows, 0)], request).model
    # An interval is widened for what few rows leave unknown, but a mean square is not.
    variances = model.deviations(rows, request.n_threads) ** 2 @ (1 / model.scale.widenings)
    squares = np.einsum("ij,ij->i", rows, rows)
    lacking = (rows.size - squares.sum()) / (variances.sum() or np.inf)
    factor = max(min(1, model.variance_factor), lacking)
    return np.asarray(rows / np.sqrt(squares + factor * variances)[:, None])


def _by_no_model(rows: Any, shares: Floats, first_of_y: int, out: Array) -> None:
    """The expected directions of sparse unit rows, if the columns were unrelated and alike."""
    rows.data = np.nan_to_num(rows.data) * np.repeat(np.sqrt(shares), np.diff(rows.indptr))
    columns = rows[first_of_y:].T.tocsr()
    for block in row_blocks(*out.shape):
        out[block] = (rows[block] @ columns).toarray()
