"""The gaps m of one query, given its observed entries o, under a Gaussian of mean 0 and second
moment A + N'N.

It takes two eliminations. The first conditions each row u of N, and the query, on A alone: it
finds the residual u_m - A_mo A_oo^-1 u_o and the products u_o' A_oo^-1 v_o. Its factor depends
only on the mask, and stays in the workspace for the next query. The second, Woodbury's identity,
brings in N: it factors those products, plus 1 on the diagonal for each row of N.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport isnan, sqrt
from libc.string cimport memcpy, memset

from ..native cimport (
    SC_COLUMNS, SC_LINE_BYTES, add_cross_product, eliminate_gaps, factor, factor_gaps,
    sc_matrix_items, solve_transposed,
)
from ..vectors cimport dot

# With P = A^-1, float32 has two errors, which these keep within about 1e-4 of a row's length.
# Rounding P v gives a share of eps sqrt(inflation sum P_jj v_j^2), over the observed entries of all
# the vectors; on the hardest models tried, that share was under 1/30.
cdef double MOST_PRODUCT_NOISE = 2e-3
# Factoring P_mm gives a share, up to 1/3, of eps |(P_jj A_jj) over the gaps|.
cdef double MOST_FACTOR_NOISE = 2e-4


cdef inline Py_ssize_t count_vectors(const Model *model) noexcept nogil:
    return model.n_factors + model.n_neighbors + 1


cdef inline Py_ssize_t count_factor_items(const Model *model) noexcept nogil:
    """[U Z] is at most 0.44 d x d from the observed side. From the other it is 0.57 d x 1.14 d,
    or in float32 0.66 d x 1.32 d."""
    cdef Py_ssize_t padded = model.n_features + 2 * SC_COLUMNS
    return 0 if model.moment.data == NULL else 2 * padded * padded // 3


cdef size_t conditional_workspace(const Model *model) noexcept nogil:
    """Bytes for one thread: a bound on what the calls of `take` ask for, and two rows more."""
    cdef Py_ssize_t d = model.n_features, v = count_vectors(model), padded = d + 2 * SC_COLUMNS
    cdef Py_ssize_t items = 4 * d + (v + SC_COLUMNS) * (6 * padded + v) + count_factor_items(model)
    return sizeof(Mask) + items * sizeof(double) + 16 * SC_LINE_BYTES


cdef void clear_conditional_workspace(void *workspace) noexcept nogil:
    (<Mask *>workspace).n_observed = -1


cdef inline double *reserve(double **cursor, Py_ssize_t n_items) noexcept nogil:
    cdef double *data = <double *>(<char *>cursor[0] + (-<size_t>cursor[0]) % SC_LINE_BYTES)
    cursor[0] = data + n_items
    return data


cdef inline sc_matrix take(double **cursor, Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil:
    """An aligned matrix of zeros."""
    cdef Py_ssize_t items = sc_matrix_items(n_rows, n_columns)
    cdef double *data = reserve(cursor, items)
    memset(data, 0, items * sizeof(double))
    return sc_matrix(data, n_rows, n_columns)


cdef Mask *mask_of(const Model *model, const double *query, void *workspace) noexcept nogil:
    cdef Mask *mask = <Mask *>workspace
    if not has_mask(query, model.n_features, mask):
        list_features(query, model.n_features, mask)
        mask.itemsize = 0
        mask.factors = <double *>(mask.missing + model.n_features)
        mask.scratch = mask.factors + count_factor_items(model)
    return mask


cdef sc_matrix take_vectors(const Model *model, double **cursor) noexcept nogil:
    """As columns: the factors, and then zeros for the neighbours and for the query."""
    cdef sc_matrix vectors = take(cursor, model.n_features, count_vectors(model))
    cdef Py_ssize_t i, j
    for i in range(model.n_factors):
        for j in range(model.n_features):
            sc_item(vectors, j, i)[0] = model.factors[i * model.n_features + j]
    return vectors


cdef Posterior condition(
    const Model *model, Mask *mask, sc_matrix vectors, double *cursor, bint in_float64
) noexcept nogil:
    """The query's column has zeros in its gaps. Variances need `in_float64`."""
    cdef int itemsize = 4 if not in_float64 and suits_float32(model, mask, vectors) else 8
    if mask.itemsize != itemsize:
        factor_mask(model, mask, itemsize)
    cdef Py_ssize_t last = vectors.n_columns - 1, i
    cdef sc_matrix products = take(&cursor, last + 1, last + 1)
    cdef sc_matrix residuals = take(&cursor, last + 1, mask.n_missing)
    if mask.uses_precision:
        eliminate_gaps(&mask.gaps, vectors, products, residuals, reserve(&cursor, 0))
    else:
        condition_by_moment(model, mask, vectors, cursor, products, residuals)
    for i in range(last):
        sc_item(products, i, i)[0] += 1
    factor(products)
    solve_transposed(products, residuals)
    return Posterior(mask, residuals, sc_item(products, last, last)[0])


cdef double total_variance(Posterior posterior) noexcept nogil:
    cdef sc_matrix residuals = posterior.residuals
    return posterior.mask.trace + sum_of_squares(residuals, residuals.n_rows - 1)


cdef void add_variances(
    const Model *model, Posterior posterior, double scale, double *out
) noexcept nogil:
    """Add each gap's, times `scale`, to its place in a row."""
    cdef const Mask *mask = posterior.mask
    cdef Py_ssize_t j
    cdef sc_matrix residuals = posterior.residuals
    cdef double variance
    for j in range(mask.n_missing):
        if mask.uses_precision:
            variance = column_square(mask.z, j, j, mask.z.n_rows)
        else:
            variance = model.diagonal[mask.missing[j]] - column_square(mask.z, j, 0, mask.z.n_rows)
        variance = max(0.0, variance) + column_square(residuals, j, 0, residuals.n_rows - 1)
        out[mask.missing[j]] += scale * variance


cdef void add_covariance(
    const Model *model, Posterior posterior, double scale, double *out
) noexcept nogil:
    """Add `scale` times the gaps' covariance to the lower triangle of `out`, which has a row and a
    column for each gap."""
    cdef const Mask *mask = posterior.mask
    cdef Py_ssize_t m = mask.n_missing, n_panels = (m + SC_COLUMNS - 1) // SC_COLUMNS, a, b, i, j
    cdef const Py_ssize_t *gaps = mask.missing
    cdef double[SC_COLUMNS * SC_COLUMNS] items
    cdef double item
    for a in range(n_panels):
        for b in range(a + 1):
            covariance_tile(posterior, a * SC_COLUMNS, b * SC_COLUMNS, items)
            for i in range(a * SC_COLUMNS, min(m, (a + 1) * SC_COLUMNS)):
                for j in range(b * SC_COLUMNS, min(i + 1, (b + 1) * SC_COLUMNS)):
                    item = items[(i - a * SC_COLUMNS) * SC_COLUMNS + j - b * SC_COLUMNS]
                    if model.moment.data == NULL:
                        item += model.diagonal[gaps[i]] if i == j else 0
                    elif not mask.uses_precision:
                        item += sc_item(model.moment, gaps[i], gaps[j])[0]
                    out[i * m + j] += scale * item


cdef void covariance_tile(
    Posterior posterior, Py_ssize_t row, Py_ssize_t column, double *items
) noexcept nogil:
    """Of R'R + Z'Z using the precision, and otherwise of R'R - Z'Z, for the residuals R."""
    cdef sc_matrix z = posterior.mask.z, r = posterior.residuals
    cdef sc_matrix tile = sc_matrix(items, SC_COLUMNS, SC_COLUMNS)
    cdef Py_ssize_t top = row if posterior.mask.uses_precision else 0  # that Z is triangular
    memset(items, 0, SC_COLUMNS * SC_LINE_BYTES)
    if z.n_rows:
        add_cross_product(
            1 if posterior.mask.uses_precision else -1, panel_of(z, row, top, z.n_rows),
            panel_of(z, column, top, z.n_rows), tile,
        )
    add_cross_product(
        1, panel_of(r, row, 0, r.n_rows - 1), panel_of(r, column, 0, r.n_rows - 1), tile
    )


cdef inline sc_matrix panel_of(
    sc_matrix a, Py_ssize_t column, Py_ssize_t top, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t width = min(<Py_ssize_t>SC_COLUMNS, a.n_columns - column)
    return sc_matrix(sc_item(a, top, column), end - top, width)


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
    mask.n_observed = 0
    for j in range(d):
        mask.observed[mask.n_observed] = mask.missing[j - mask.n_observed] = j
        mask.n_observed += not isnan(query[j])
    mask.n_missing = d - mask.n_observed


cdef bint prefers_precision(const Mask *mask, int itemsize) noexcept nogil:
    """Multiply-adds, times 6: a factor and its inverse, against a float64 factor and |m| solves."""
    cdef double o = mask.n_observed, m = mask.n_missing
    return itemsize / 4.0 * m * m * m < o * o * (o + 3 * m)


cdef bint suits_float32(const Model *model, const Mask *mask, sc_matrix vectors) noexcept nogil:
    cdef double total = 0, square = 0, inflation
    cdef const double *line
    cdef Py_ssize_t first = 0, i, j
    if model.rounded.data == NULL or not prefers_precision(mask, 4):
        return False
    for i in range(mask.n_missing):
        j = mask.missing[i]
        inflation = model.diagonal[j] * model.precision_diagonal[j]
        square += inflation * inflation
    if not FLT_EPSILON * sqrt(square) < MOST_FACTOR_NOISE:
        return False
    while first < vectors.n_columns:
        for i in range(mask.n_observed):
            j = mask.observed[i]
            line = sc_item(vectors, j, first)
            total += model.precision_diagonal[j] * dot(line, line, SC_COLUMNS)
        first += SC_COLUMNS
    return FLT_EPSILON * sqrt(model.inflation * total) < MOST_PRODUCT_NOISE


cdef void factor_mask(const Model *model, Mask *mask, int itemsize) noexcept nogil:
    cdef Py_ssize_t n_observed = mask.n_observed, n_missing = mask.n_missing, j
    cdef Py_ssize_t lanes = SC_LINE_BYTES // itemsize
    cdef Py_ssize_t n_items = (n_missing + lanes - 1) // lanes * n_missing * SC_COLUMNS
    cdef double *cursor = mask.factors
    cdef const sc_panels *precision = &model.rounded if itemsize == 4 else &model.precision
    mask.itemsize = itemsize
    mask.uses_precision = model.moment.data != NULL and prefers_precision(mask, itemsize)
    if mask.uses_precision:
        mask.z = sc_matrix(reserve(&cursor, n_items), n_missing, n_missing)
        mask.gaps = sc_gaps(
            precision[0], mask.observed, mask.missing, n_observed, n_missing,
            reserve(&cursor, n_items), mask.z.data,
        )
        mask.trace = factor_gaps(&mask.gaps)
        return

    mask.z = sc_matrix(NULL, 0, n_missing)
    mask.trace = 0
    for j in range(n_missing):
        mask.trace += model.diagonal[mask.missing[j]]
    if model.moment.data != NULL:
        mask.u = take(&cursor, n_observed, n_observed)
        mask.z = take(&cursor, n_observed, n_missing)
        gather_block(model.moment, mask.observed, mask.observed, mask.u)
        gather_block(model.moment, mask.observed, mask.missing, mask.z)
        factor(mask.u)
        solve_transposed(mask.u, mask.z)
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
        solve_transposed(mask.u, y)
        add_cross_product(-1, y, mask.z, residuals)
    else:  # U is diagonal and Z is 0
        for j in range(mask.n_observed):
            scale = 1 / sqrt(model.diagonal[mask.observed[j]])
            for i in range(y.n_columns):
                sc_item(y, j, i)[0] *= scale
    add_cross_product(1, y, y, products)


cdef void gather_rows(sc_matrix source, const Py_ssize_t *rows, sc_matrix out) noexcept nogil:
    cdef Py_ssize_t first = 0, i
    while first < out.n_columns:
        for i in range(out.n_rows):
            memcpy(sc_item(out, i, first), sc_item(source, rows[i], first), SC_LINE_BYTES)
        first += SC_COLUMNS


cdef double column_square(
    sc_matrix a, Py_ssize_t column, Py_ssize_t top, Py_ssize_t end
) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(top, end):
        total += sc_item(a, i, column)[0] * sc_item(a, i, column)[0]
    return total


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
