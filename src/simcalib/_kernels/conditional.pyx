"""The expected direction of one query, under a zero-mean Gaussian of second moment A + N'N.

With o observed and m missing, the gaps have a conditional mean f_m and a covariance of trace t.
The query's squared scale is r = q_o' (A + N'N)_oo^-1 q_o / |o|, and the result is

    x = f / sqrt(|f|^2 + shrinkage t r).

It takes two eliminations. The first conditions each row u of N, and the query, on A alone: it
finds the residual u_m - A_mo A_oo^-1 u_o and the products u_o' A_oo^-1 v_o. Its factor depends
only on the mask, and stays in the workspace for the next query. The second, Woodbury's identity,
brings in N: it factors those products, plus 1 on the diagonal for each row of N.
"""

from libc.math cimport isnan, sqrt
from libc.string cimport memcpy, memset

from .native cimport (
    SC_COLUMNS, SC_LINE_BYTES, add_cross_product, factor, sc_item, sc_matrix_items,
    solve_transposed,
)
from .panels cimport copy_row

# Neighbours that lead by less than this fade out: rounding in float32 could have picked them.
cdef double LEAST_LEAD = 1e-4


# What is known of the last mask. It heads the workspace.
cdef struct Mask:
    Py_ssize_t n_observed  # -1 before the first query
    Py_ssize_t n_missing
    Py_ssize_t *observed
    Py_ssize_t *missing
    # Either U'U = A_oo and Z = U'^-1 A_om, or, using the precision, U'U = (A^-1)_mm and Z = U'^-1.
    bint uses_precision
    sc_matrix u
    sc_matrix z
    double trace  # of the covariance of the gaps under A
    double *scratch  # the rest of the workspace


cdef inline Py_ssize_t count_vectors(const Model *model) noexcept nogil:
    return model.n_factors + model.n_neighbors + 1


cdef size_t conditional_workspace(const Model *model) noexcept nogil:
    """Bytes for one thread: an upper bound on what the calls of `take` ask for."""
    cdef Py_ssize_t d = model.n_features, v = count_vectors(model), padded = d + 2 * SC_COLUMNS
    cdef Py_ssize_t items = 3 * d + (v + SC_COLUMNS) * (6 * padded + v)
    if model.moment.data != NULL:
        # [U Z] is at most 0.44 d x d from the observed side and 0.57 d x 1.14 d from the other.
        items += 2 * padded * padded // 3
    return sizeof(Mask) + items * sizeof(double) + 16 * SC_LINE_BYTES


cdef void clear_conditional_workspace(void *workspace) noexcept nogil:
    (<Mask *>workspace).n_observed = -1


cdef inline sc_matrix take(double **cursor, Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil:
    """An aligned matrix of zeros."""
    cdef double *data = <double *>(<char *>cursor[0] + (-<size_t>cursor[0]) % SC_LINE_BYTES)
    cdef Py_ssize_t items = sc_matrix_items(n_rows, n_columns)
    memset(data, 0, items * sizeof(double))
    cursor[0] = data + items
    return sc_matrix(data, n_rows, n_columns)


cdef void embed_query(
    const Model *model, double *query, Neighbors neighbors, void *workspace
) noexcept nogil:
    """Overwrite a unit query, which has a gap and a non-zero entry, with x."""
    cdef Mask *mask = <Mask *>workspace
    if not has_mask(query, model.n_features, mask):
        list_features(query, model.n_features, mask)
        factor_mask(model, mask)

    cdef Py_ssize_t last = count_vectors(model) - 1, i, j
    cdef double *cursor = mask.scratch
    cdef sc_matrix vectors = take(&cursor, model.n_features, last + 1)
    cdef sc_matrix products = take(&cursor, last + 1, last + 1)
    cdef sc_matrix residuals = take(&cursor, last + 1, mask.n_missing)
    gather_vectors(model, query, neighbors, cursor, vectors)
    if mask.uses_precision:
        condition_by_precision(model, mask, vectors, cursor, products, residuals)
    else:
        condition_by_moment(model, mask, vectors, cursor, products, residuals)

    # With the query last, the last pivot is sqrt(r |o|) and the last row is -f_m / pivot.
    # The squares of the other rows are the variance that N adds to the gaps.
    for i in range(last):
        sc_item(products, i, i)[0] += 1
    factor(products)
    solve_transposed(products, residuals, False)
    cdef double pivot = sc_item(products, last, last)[0]
    cdef double trace = mask.trace + sum_of_squares(residuals, last)
    cdef double square = 1 + model.shrinkage * trace * pivot * pivot / mask.n_observed
    cdef double fill
    for j in range(mask.n_missing):
        fill = -pivot * sc_item(residuals, last, j)[0]
        query[mask.missing[j]] = fill
        square += fill * fill
    cdef double shrink = 1 / sqrt(square)
    for j in range(model.n_features):
        query[j] *= shrink


cdef bint has_mask(const double *query, Py_ssize_t d, const Mask *mask) noexcept nogil:
    cdef Py_ssize_t j, n_observed = 0
    for j in range(d):
        n_observed += not isnan(query[j])
    if n_observed != mask.n_observed:
        return False
    for j in range(n_observed):
        if isnan(query[mask.observed[j]]):
            return False
    return True


cdef void list_features(const double *query, Py_ssize_t d, Mask *mask) noexcept nogil:
    cdef Py_ssize_t j
    mask.observed = <Py_ssize_t *>(mask + 1)
    mask.missing = mask.observed + d
    mask.scratch = <double *>(mask.missing + d)
    mask.n_observed = 0
    for j in range(d):
        mask.observed[mask.n_observed] = mask.missing[j - mask.n_observed] = j
        mask.n_observed += not isnan(query[j])
    mask.n_missing = d - mask.n_observed


cdef void factor_mask(const Model *model, Mask *mask) noexcept nogil:
    cdef Py_ssize_t n_observed = mask.n_observed, n_missing = mask.n_missing, j
    cdef double o = n_observed, m = n_missing
    # Multiply-adds, times 6: a factor and its inverse, against a factor and |m| solves.
    mask.uses_precision = model.moment.data != NULL and 2 * m * m * m < o * o * (o + 3 * m)
    if mask.uses_precision:
        mask.u = take(&mask.scratch, n_missing, n_missing)
        mask.z = take(&mask.scratch, n_missing, n_missing)
        gather_block(model.precision, mask.missing, mask.missing, mask.u)
        for j in range(n_missing):
            sc_item(mask.z, j, j)[0] = 1
        factor(mask.u)
        solve_transposed(mask.u, mask.z, True)
        mask.trace = sum_of_squares(mask.z, n_missing)
        return

    mask.trace = 0
    for j in range(n_missing):
        mask.trace += model.diagonal[mask.missing[j]]
    if model.moment.data != NULL:
        mask.u = take(&mask.scratch, n_observed, n_observed)
        mask.z = take(&mask.scratch, n_observed, n_missing)
        gather_block(model.moment, mask.observed, mask.observed, mask.u)
        gather_block(model.moment, mask.observed, mask.missing, mask.z)
        factor(mask.u)
        solve_transposed(mask.u, mask.z, False)
        mask.trace = max(0.0, mask.trace - sum_of_squares(mask.z, n_observed))


cdef void gather_block(
    sc_matrix source, const Py_ssize_t *rows, const Py_ssize_t *columns, sc_matrix out
) noexcept nogil:
    """out = source[rows][:, columns]; only its upper triangle if both lists are one."""
    cdef const double *tops[SC_COLUMNS]
    cdef double *line
    cdef Py_ssize_t first = 0, width, i, lane
    while first < out.n_columns:
        width = min(<Py_ssize_t>SC_COLUMNS, out.n_columns - first)
        for lane in range(width):
            tops[lane] = sc_item(source, 0, columns[first + lane])
        for i in range(first + width if rows == columns else out.n_rows):
            line = sc_item(out, i, first)
            for lane in range(width):
                line[lane] = tops[lane][rows[i] * SC_COLUMNS]
        first += width


cdef void gather_vectors(
    const Model *model, const double *query, Neighbors neighbors, double *row, sc_matrix out
) noexcept nogil:
    """As columns: the factors, the weighted neighbours, and the query with zeros in its gaps."""
    cdef Py_ssize_t d = model.n_features, i, j
    for i in range(model.n_factors):
        set_column(out, i, model.factors + i * d, 1)

    # w_k grows with the square of the lead over the first row left out. Unlike weights by rank,
    # that is continuous, so the rounding that decides a tie cannot change the result.
    cdef Py_ssize_t k = model.n_neighbors
    cdef double lead, total = LEAST_LEAD * LEAST_LEAD
    for i in range(k):
        lead = neighbors.hits[i].score - neighbors.hits[k].score
        total += lead * lead
    for i in range(k):
        lead = neighbors.hits[i].score - neighbors.hits[k].score
        copy_row(neighbors.rows, neighbors.hits[i].id, row)
        set_column(out, model.n_factors + i, row, lead * sqrt(model.neighbor_weight / total))

    for j in range(d):
        row[j] = 0 if isnan(query[j]) else query[j]
    set_column(out, out.n_columns - 1, row, 1)


cdef void condition_by_moment(
    const Model *model, const Mask *mask, sc_matrix vectors, double *cursor, sc_matrix products,
    sc_matrix residuals,
) noexcept nogil:
    """With Y = U'^-1 vectors_o, the products are Y'Y and the residuals vectors_m' - Y'Z."""
    cdef sc_matrix y = take(&cursor, mask.n_observed, vectors.n_columns)
    cdef Py_ssize_t i, j
    cdef double scale
    gather_rows(vectors, mask.observed, y)
    for j in range(mask.n_missing):
        for i in range(vectors.n_columns):
            sc_item(residuals, i, j)[0] = sc_item(vectors, mask.missing[j], i)[0]
    if model.moment.data != NULL:
        solve_transposed(mask.u, y, False)
        add_cross_product(-1, y, mask.z, residuals)
    else:  # U is diagonal and Z is 0
        for j in range(mask.n_observed):
            scale = 1 / sqrt(model.diagonal[mask.observed[j]])
            for i in range(y.n_columns):
                sc_item(y, j, i)[0] *= scale
    add_cross_product(1, y, y, products)


cdef void condition_by_precision(
    const Model *model, const Mask *mask, sc_matrix vectors, double *cursor, sc_matrix products,
    sc_matrix residuals,
) noexcept nogil:
    """With W = A^-1 vectors and Y = U'^-1 W_m, they are vectors' W - Y'Y and Y'Z."""
    cdef Py_ssize_t d = model.n_features, v = vectors.n_columns, i, j
    cdef sc_matrix transposed = take(&cursor, v, d), w = take(&cursor, d, v)
    cdef sc_matrix y = take(&cursor, mask.n_missing, v)
    add_cross_product(1, vectors, model.precision, transposed)  # fills the lanes, even if v = 1
    for j in range(d):
        for i in range(v):
            sc_item(w, j, i)[0] = sc_item(transposed, i, j)[0]
    gather_rows(w, mask.missing, y)
    solve_transposed(mask.u, y, False)
    add_cross_product(1, vectors, w, products)
    add_cross_product(-1, y, y, products)
    add_cross_product(1, y, mask.z, residuals)


cdef inline void set_column(
    sc_matrix out, Py_ssize_t column, const double *items, double scale
) noexcept nogil:
    cdef double *top = sc_item(out, 0, column)
    cdef Py_ssize_t i
    for i in range(out.n_rows):
        top[i * SC_COLUMNS] = scale * items[i]


cdef void gather_rows(sc_matrix source, const Py_ssize_t *rows, sc_matrix out) noexcept nogil:
    cdef Py_ssize_t first = 0, i
    while first < out.n_columns:
        for i in range(out.n_rows):
            memcpy(sc_item(out, i, first), sc_item(source, rows[i], first), SC_LINE_BYTES)
        first += SC_COLUMNS


cdef double sum_of_squares(sc_matrix a, Py_ssize_t n_rows) noexcept nogil:
    """Over the first n_rows rows. The padding is zero."""
    cdef double[SC_COLUMNS] sums
    cdef double total = 0
    cdef const double *line
    cdef Py_ssize_t first = 0, i, lane
    memset(sums, 0, sizeof(sums))
    while first < a.n_columns:
        for i in range(n_rows):
            line = sc_item(a, i, first)
            for lane in range(SC_COLUMNS):
                sums[lane] += line[lane] * line[lane]
        first += SC_COLUMNS
    for lane in range(SC_COLUMNS):
        total += sums[lane]
    return total
