"""The gaps m of one query, given its observed entries o, under a Gaussian of mean 0 and second
moment A + N'N.

It takes two eliminations. The first conditions each row u of N, and the query, on A alone: it
finds the residual u_m - A_mo A_oo^-1 u_o and the products u_o' A_oo^-1 v_o. Its factor depends
only on the mask, so it stays in the workspace for the next query, or in kept.pyx for later calls.
The second, Woodbury's identity, brings in N: it factors those products, plus 1 on the diagonal for
each row of N. Without any N, several queries of one mask go through the first together.

A is diagonal but for one dense block, which may be all of it or nothing.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport isnan, sqrt
from libc.string cimport memcpy, memset

from ..native cimport (
    SC_COLUMNS, SC_LINE_BYTES, add_cross_product, eliminate_gaps, factor, factor_gaps,
    sc_matrix_items, solve_transposed,
)
from .kept cimport borrow, count_room, give_back, publish

# With P = A^-1, float32 has two errors, which these keep within about 1e-4 of a row's length.
# Rounding P v gives a share of eps sqrt(inflation sum P_jj v_j^2), over the observed entries of all
# the vectors; on the hardest models tried, that share was under 1/30.
cdef double MOST_PRODUCT_NOISE = 2e-3
# Factoring P_mm gives a share, up to 1/3, of eps |(P_jj A_jj) over the gaps|.
cdef double MOST_FACTOR_NOISE = 2e-4


cdef size_t conditional_workspace(const Model *model) noexcept nogil:
    """Bytes for one thread: a bound on what the calls of `take` ask for, and two rows more."""
    cdef Py_ssize_t d = model.n_features, padded = d + 2 * SC_COLUMNS
    cdef Py_ssize_t v = max(count_vectors(model), <Py_ssize_t>SC_COLUMNS)
    cdef Py_ssize_t n_copies = 3 if model.n_dense == 0 else 9 if model.n_dense < d else 6
    cdef Py_ssize_t items = 6 * d + (v + SC_COLUMNS) * (n_copies * padded + v)
    items += count_room(model.n_dense)
    return sizeof(Mask) + items * sizeof(double) + 16 * SC_LINE_BYTES


cdef void clear_conditional_workspace(void *workspace) noexcept nogil:
    (<Mask *>workspace).n_observed = -1
    (<Mask *>workspace).slot = NULL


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
        list_features(query, model, mask)
        drop_factor(mask)
        mask.room = <double *>(mask.missing + 3 * model.n_features)
        mask.scratch = mask.room + count_room(model.n_dense)
    return mask


cdef void drop_factor(Mask *mask) noexcept nogil:
    """A workspace that has conditioned a query must end with this."""
    give_back(mask.slot)
    mask.slot, mask.itemsize = NULL, 0


cdef sc_matrix take_vectors(
    const Model *model, Py_ssize_t n_queries, double **cursor
) noexcept nogil:
    """As columns: the factors, and then zeros for the neighbours and for the queries."""
    cdef sc_matrix vectors = take(cursor, model.n_features, count_vectors(model) * n_queries)
    cdef Py_ssize_t i, j
    for i in range(model.n_factors):
        for j in range(model.n_features):
            sc_item(vectors, j, i)[0] = model.factors[i * model.n_features + j]
    return vectors


cdef Eliminated eliminate(
    const Model *model, Mask *mask, sc_matrix vectors, double **cursor, bint in_float64
) noexcept nogil:
    """A query's column has zeros in its gaps. Variances need `in_float64`."""
    cdef Py_ssize_t n = vectors.n_columns
    cdef sc_matrix products = take(cursor, n, n), residuals = take(cursor, n, mask.n_missing)
    cdef sc_matrix block = vectors, of_block = residuals
    cdef double *scratch = cursor[0]
    if model.n_dense < model.n_features:
        block = take(&scratch, model.n_dense, n)
        of_block = take(&scratch, n, mask.gaps.n_missing)
        gather_rows(vectors, model.dense, block)
    mask.gaps.are_apart = count_vectors(model) == 1
    cdef int itemsize = 4 if not in_float64 and suits_float32(model, mask, block) else 8
    if mask.itemsize != itemsize:
        find_factor(model, mask, itemsize)
    if mask.uses_precision:
        eliminate_gaps(&mask.gaps, block, products, of_block, reserve(&scratch, 0))
    elif model.n_dense:
        condition_by_moment(mask, block, scratch, products, of_block)
    if model.n_dense < model.n_features:
        add_independent(model, mask, vectors, scratch, products)
        join_residuals(model, mask, vectors, of_block, residuals)
    return Eliminated(products, residuals)


cdef Posterior posterior_of(
    const Mask *mask, Eliminated found, Py_ssize_t query, double *cursor
) noexcept nogil:
    """The second elimination, for one of the queries that went through the first."""
    cdef sc_matrix products = found.products, residuals = found.residuals
    cdef Py_ssize_t panel, i
    if mask.gaps.are_apart and products.n_rows > 1:
        products, residuals = take(&cursor, 1, 1), take(&cursor, 1, mask.n_missing)
        products.data[0] = sc_item(found.products, query, query)[0]
        for panel in range(sc_matrix_items(1, mask.n_missing) // SC_COLUMNS):
            i = panel * SC_COLUMNS
            memcpy(residuals.data + i, sc_item(found.residuals, query, i), SC_LINE_BYTES)
    cdef Py_ssize_t last = products.n_rows - 1
    for i in range(last):
        sc_item(products, i, i)[0] += 1
    factor(products)
    solve_transposed(products, residuals)
    return Posterior(mask, residuals, sc_item(products, last, last)[0])


cdef double total_variance(Posterior posterior) noexcept nogil:
    cdef sc_matrix residuals = posterior.residuals
    cdef double[SC_COLUMNS] squares
    cdef double total = posterior.mask.trace
    cdef Py_ssize_t j
    for j in range(residuals.n_columns if residuals.n_rows > 1 else 0):
        if j % SC_COLUMNS == 0:
            square_columns(residuals, j, 0, residuals.n_rows - 1, squares)
        total += squares[j % SC_COLUMNS]
    return total


cdef void add_variances(
    const Model *model, Posterior posterior, double scale, double *out
) noexcept nogil:
    """Add each gap's, times `scale`, to its place in a row."""
    cdef const Mask *mask = posterior.mask
    cdef Py_ssize_t j, k = 0
    cdef sc_matrix residuals = posterior.residuals
    cdef double[SC_COLUMNS] squares
    cdef double variance
    for j in range(mask.n_missing):
        if j % SC_COLUMNS == 0:
            square_columns(residuals, j, 0, residuals.n_rows - 1, squares)
        variance = model.diagonal[mask.missing[j]]
        if is_dense_gap(model, mask, j, k):
            variance = mask.variances[k]
            k += 1
        out[mask.missing[j]] += scale * (max(0.0, variance) + squares[j % SC_COLUMNS])


cdef inline bint is_dense_gap(
    const Model *model, const Mask *mask, Py_ssize_t gap, Py_ssize_t k
) noexcept nogil:
    """Whether that gap is the k-th of the dense block."""
    return k < mask.gaps.n_missing and model.dense[mask.gaps.missing[k]] == mask.missing[gap]


cdef void add_covariance(
    const Model *model, Posterior posterior, double scale, double *out
) noexcept nogil:
    """Add `scale` times the gaps' covariance to the lower triangle of `out`, which has a row and a
    column for each gap. It is R'R for the residuals R, and Z'Z or A_mm - Z'Z in the dense block."""
    cdef const Mask *mask = posterior.mask
    cdef Py_ssize_t m = mask.n_missing, i, j, k = 0
    cdef const Py_ssize_t *own = mask.gaps.missing
    cdef Py_ssize_t *places = mask.observed + mask.n_observed  # the room that the gaps leave there
    add_gram(scale, posterior.residuals, posterior.residuals.n_rows - 1, False, NULL, m, out)
    for j in range(m):
        if is_dense_gap(model, mask, j, k):
            places[k] = j
            k += 1
        else:
            out[j * m + j] += scale * model.diagonal[mask.missing[j]]
    if mask.uses_precision:
        add_gram(scale, mask.z, mask.z.n_rows, True, places, m, out)
        return
    add_gram(-scale, mask.z, mask.z.n_rows, False, places, m, out)
    for i in range(k):
        for j in range(i + 1):
            out[places[i] * m + places[j]] += scale * sc_item(model.moment, own[i], own[j])[0]


cdef void add_gram(
    double scale, sc_matrix a, Py_ssize_t n_rows, bint is_triangular, const Py_ssize_t *places,
    Py_ssize_t m, double *out,
) noexcept nogil:
    """Add scale A'A, for the first n_rows of A, to the lower triangle of `out` (m, m), a tile at a
    time. A's columns go to their `places`, or in order."""
    cdef Py_ssize_t p, q, first, left, top, i, j
    cdef double[SC_COLUMNS * SC_COLUMNS] items
    cdef double *line
    for p in range((a.n_columns + SC_COLUMNS - 1) // SC_COLUMNS if n_rows else 0):
        first = p * SC_COLUMNS
        top = first if is_triangular else 0
        for q in range(p + 1):
            left = q * SC_COLUMNS
            memset(items, 0, min(a.n_columns - first, <Py_ssize_t>SC_COLUMNS) * SC_LINE_BYTES)
            add_cross_product(
                scale, panel_of(a, first, top, n_rows), panel_of(a, left, top, n_rows),
                sc_matrix(&items[0], SC_COLUMNS, SC_COLUMNS),
            )
            for i in range(min(a.n_columns - first, <Py_ssize_t>SC_COLUMNS)):
                line = out + (places[first + i] if places else first + i) * m
                for j in range(left, min(first + i + 1, left + SC_COLUMNS)):
                    line[places[j] if places else j] += items[i * SC_COLUMNS + j - left]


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


cdef void list_features(const double *query, const Model *model, Mask *mask) noexcept nogil:
    cdef Py_ssize_t d = model.n_features, n_seen = 0, j
    mask.observed = <Py_ssize_t *>(mask + 1)
    mask.missing = mask.observed + d
    mask.n_observed = 0
    for j in range(d):
        mask.observed[mask.n_observed] = mask.missing[j - mask.n_observed] = j
        mask.n_observed += not isnan(query[j])
    mask.n_missing = d - mask.n_observed
    cdef Py_ssize_t *seen = mask.missing + d
    for j in range(model.n_dense):
        seen[n_seen] = seen[d + j - n_seen] = j
        n_seen += not isnan(query[model.dense[j]])
    mask.gaps = sc_gaps(
        model.precision, seen, seen + d, n_seen, model.n_dense - n_seen, NULL, NULL, NULL, False
    )


cdef bint prefers_precision(const Mask *mask, int itemsize) noexcept nogil:
    """Multiply-adds, times 6: a factor and its inverse, against a float64 factor and |m| solves."""
    cdef double o = mask.gaps.n_observed, m = mask.gaps.n_missing
    return itemsize / 4.0 * m * m * m < o * o * (o + 3 * m)


cdef bint suits_float32(const Model *model, const Mask *mask, sc_matrix block) noexcept nogil:
    cdef double[SC_COLUMNS] totals
    cdef double total = 0, square = 0, inflation
    cdef const double *line
    cdef Py_ssize_t first = 0, i, j, lane
    if model.rounded.data == NULL or not prefers_precision(mask, 4):
        return False
    for i in range(mask.gaps.n_missing):
        j = mask.gaps.missing[i]
        inflation = model.diagonal[model.dense[j]] * model.precision_diagonal[j]
        square += inflation * inflation
    if not FLT_EPSILON * sqrt(square) < MOST_FACTOR_NOISE:
        return False
    memset(totals, 0, sizeof(totals))
    while first < block.n_columns:
        for i in range(mask.gaps.n_observed):
            j = mask.gaps.observed[i]
            line = sc_item(block, j, first)
            for lane in range(SC_COLUMNS):
                totals[lane] += model.precision_diagonal[j] * (line[lane] * line[lane])
        first += SC_COLUMNS
    for lane in range(SC_COLUMNS):
        total = max(total, totals[lane]) if mask.gaps.are_apart else total + totals[lane]
    return FLT_EPSILON * sqrt(model.inflation * total) < MOST_PRODUCT_NOISE


cdef void find_factor(const Model *model, Mask *mask, int itemsize) noexcept nogil:
    """A kept one, or a new one. Its room has the dense block's trace, its variances, U and Z."""
    cdef Py_ssize_t o = mask.gaps.n_observed, m = mask.gaps.n_missing, j, k = 0
    cdef Py_ssize_t lanes = SC_LINE_BYTES // itemsize
    cdef Py_ssize_t n_items = (m + lanes - 1) // lanes * m * SC_COLUMNS
    cdef bint is_made = False
    drop_factor(mask)
    if model.n_dense:
        mask.slot = borrow(model.shelf, mask.gaps.missing, m, itemsize, &is_made)
    cdef double *room = mask.room if mask.slot == NULL else mask.slot.room
    cdef double *cursor = room + 1 + m
    mask.itemsize, mask.variances = itemsize, room + 1
    mask.uses_precision = prefers_precision(mask, itemsize)
    if mask.uses_precision:
        mask.z = sc_matrix(reserve(&cursor, n_items), m, m)
        mask.gaps.precision = model.rounded if itemsize == 4 else model.precision
        mask.gaps.u, mask.gaps.z = reserve(&cursor, n_items), mask.z.data
    else:
        mask.u = sc_matrix(reserve(&cursor, sc_matrix_items(o, o)), o, o)
        mask.z = sc_matrix(reserve(&cursor, sc_matrix_items(o, m)), o, m)
    if not is_made:
        room[0] = make_factor(model, mask, room + 1)
        if mask.slot != NULL:
            publish(mask.slot)
    mask.trace = room[0]
    for j in range(mask.n_missing if m < mask.n_missing else 0):
        if is_dense_gap(model, mask, j, k):
            k += 1
        else:
            mask.trace += model.diagonal[mask.missing[j]]


cdef double make_factor(const Model *model, Mask *mask, double *variances) noexcept nogil:
    """Returns the trace."""
    cdef sc_matrix z = mask.z
    cdef double[SC_COLUMNS] squares
    cdef double trace = 0
    cdef Py_ssize_t j
    if mask.uses_precision:
        trace = factor_gaps(&mask.gaps)
    else:
        memset(mask.u.data, 0, sc_matrix_items(z.n_rows, z.n_rows) * sizeof(double))
        memset(z.data, 0, sc_matrix_items(z.n_rows, z.n_columns) * sizeof(double))
        gather_block(model.moment, mask.gaps.observed, mask.gaps.observed, mask.u)
        gather_block(model.moment, mask.gaps.observed, mask.gaps.missing, z)
        factor(mask.u)
        solve_transposed(mask.u, z)
    for j in range(z.n_columns if mask.itemsize == 8 else 0):
        if j % SC_COLUMNS == 0:
            square_columns(z, j, j if mask.uses_precision else 0, z.n_rows, squares)
        variances[j] = squares[j % SC_COLUMNS]
        if not mask.uses_precision:
            variances[j] = model.diagonal[model.dense[mask.gaps.missing[j]]] - variances[j]
            trace += variances[j]
    return max(0.0, trace)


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
    const Mask *mask, sc_matrix block, double *cursor, sc_matrix products, sc_matrix residuals
) noexcept nogil:
    """With Y = U'^-1 block_o, the products are Y'Y and the residuals block_m' - Y'Z."""
    cdef sc_matrix y = take(&cursor, mask.gaps.n_observed, block.n_columns)
    cdef Py_ssize_t i, j
    gather_rows(block, mask.gaps.observed, y)
    for j in range(mask.gaps.n_missing):
        for i in range(block.n_columns):
            sc_item(residuals, i, j)[0] = sc_item(block, mask.gaps.missing[j], i)[0]
    solve_transposed(mask.u, y)
    add_cross_product(-1, y, mask.z, residuals)
    add_cross_product(1, y, y, products)


cdef void add_independent(
    const Model *model, const Mask *mask, sc_matrix vectors, double *cursor, sc_matrix products
) noexcept nogil:
    """The products over the observed features outside the dense block, where U is diagonal."""
    cdef sc_matrix y = take(&cursor, mask.n_observed - mask.gaps.n_observed, vectors.n_columns)
    cdef Py_ssize_t k = 0, first, feature, i, j
    cdef const double *source
    cdef double *line
    cdef double scale
    for j in range(mask.n_observed):
        feature = mask.observed[j]
        if k < mask.gaps.n_observed and model.dense[mask.gaps.observed[k]] == feature:
            k += 1
            continue
        scale, first = 1 / sqrt(model.diagonal[feature]), 0
        while first < y.n_columns:
            source, line = sc_item(vectors, feature, first), sc_item(y, j - k, first)
            for i in range(SC_COLUMNS):
                line[i] = scale * source[i]
            first += SC_COLUMNS
    add_cross_product(1, y, y, products)


cdef void join_residuals(
    const Model *model, const Mask *mask, sc_matrix vectors, sc_matrix of_block, sc_matrix out
) noexcept nogil:
    """Outside the dense block, A says nothing of a gap."""
    cdef Py_ssize_t k = 0, i, j
    for j in range(mask.n_missing):
        if is_dense_gap(model, mask, j, k):
            for i in range(out.n_rows):
                sc_item(out, i, j)[0] = sc_item(of_block, i, k)[0]
            k += 1
        else:
            for i in range(out.n_rows):
                sc_item(out, i, j)[0] = sc_item(vectors, mask.missing[j], i)[0]


cdef void gather_rows(sc_matrix source, const Py_ssize_t *rows, sc_matrix out) noexcept nogil:
    cdef Py_ssize_t first = 0, i
    while first < out.n_columns:
        for i in range(out.n_rows):
            memcpy(sc_item(out, i, first), sc_item(source, rows[i], first), SC_LINE_BYTES)
        first += SC_COLUMNS
