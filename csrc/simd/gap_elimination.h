/* The functions of gaps.h. With W = P_.o V_o and Y = U'^-1 W_m, the products are V_o' W_o - Y'Y
 * and the residuals V_m' + Y'Z. */
#ifndef SC_GAP_ELIMINATION_H
#define SC_GAP_ELIMINATION_H

#include "../gaps.h"
#include "triangular.h"

INLINE matrix square_of_gaps(const sc_gaps *gaps, void *items)
{
    return (matrix){items, gaps->n_missing, gaps->n_missing};
}

/* The upper triangle of P_mm. The padding repeats the last column. */
OUTLINE void gather_precision(const sc_gaps *gaps, matrix u)
{
    const ptrdiff_t d = gaps->precision.n_features, m = gaps->n_missing;
    const matrix precision = {(real *)gaps->precision.data, d, d};
    for (ptrdiff_t column = 0; column < m; column += LANES) {
        const real *top = item_at(precision, 0, gaps->missing[column] / LANES * LANES);
        int32_t offsets[LANES];
        for (int lane = 0; lane < LANES; lane++)
            offsets[lane] =
                item_at(precision, 0, gaps->missing[smaller(column + lane, m - 1)]) - top;
        for (ptrdiff_t i = 0; i < smaller(column + LANES, m); i++) {
            const real *row = top + gaps->missing[i] * LANES;
            const real *ahead = top + gaps->missing[smaller(i + 8, m - 1)] * LANES;
            real *line = item_at(u, i, column);
            UNROLL for (int lane = 0; lane < LANES; lane += LANES / 8)
                __builtin_prefetch(ahead + offsets[lane]);
            prefetch_line(line + 8 * LANES);
            UNROLL for (int v = 0; v < LINE_VECS; v++) {
                vec items = {0};
                UNROLL for (int lane = 0; lane < WIDTH; lane++)
                    items[lane] = row[offsets[v * WIDTH + lane]];
                VEC_AT(line, v) = items;
            }
        }
    }
}

OUTLINE double factor_gaps(const sc_gaps *gaps)
{
    const matrix u = square_of_gaps(gaps, gaps->u), z = square_of_gaps(gaps, gaps->z);
    const ptrdiff_t m = gaps->n_missing;
    double trace = 0;
    gather_precision(gaps, u);
    for (ptrdiff_t i = 0; gaps->added && i < m; i++)
        *item_at(u, i, i) += (real)gaps->added[gaps->missing[i]];
    factor_matrix(u);
    for (ptrdiff_t column = 0; column < m; column += LANES) {
        real *lines = item_at(z, column, column);
        vec squares[LINE_VECS] = {0};
        memset(lines, 0, (m - column) * SC_LINE_BYTES);
        for (ptrdiff_t i = 0; i < smaller(LANES, m - column); i++)
            lines[i * LANES + i] = 1;
        solve_panel(u, z, column, column);
        for (ptrdiff_t i = 0; i < m - column; i++)
            UNROLL for (int v = 0; v < LINE_VECS; v++)
                squares[v] += VEC_AT(lines + i * LANES, v) * VEC_AT(lines + i * LANES, v);
        for (int lane = 0; lane < LANES; lane++)
            trace += squares[lane / WIDTH][lane % WIDTH];
    }
    return trace;
}

INLINE matrix take_zeros(real **cursor, ptrdiff_t n_rows, ptrdiff_t n_columns)
{
    const matrix taken = {*cursor, n_rows, n_columns};
    *cursor += count_parts(n_columns, LANES) * n_rows * LANES;
    memset(taken.data, 0, (*cursor - taken.data) * sizeof(real));
    return taken;
}

/* The lines of a panel of V_o that are not all 0, and their features. */
typedef struct {
    real *lines;
    ptrdiff_t *features, count;
} nonzero_lines;

INLINE void list_nonzero(const sc_gaps *gaps, const real *lines, nonzero_lines *list)
{
    list->count = 0;
    for (ptrdiff_t k = 0; k < gaps->n_observed; k++) {
        mask is_used = {0};
        UNROLL for (int v = 0; v < LINE_VECS; v++) {
            const vec items = VEC_AT(lines + k * LANES, v);
            VEC_AT(list->lines + list->count * LANES, v) = items;
            is_used |= items != 0;
        }
        list->features[list->count] = gaps->observed[k];
        list->count += any(is_used);
    }
}

/* W's rows go to those of `observed` or of `missing`, for one panel of the vectors. A panel of P
 * fills the lanes, even for one vector. */
OUTLINE void multiply_by_precision(const sc_gaps *gaps, nonzero_lines v, ptrdiff_t n_vectors,
                                   real *observed, real *missing)
{
    const ptrdiff_t d = gaps->precision.n_features, o = gaps->n_observed;
    real tile[LANES][LANES] __attribute__((aligned(SC_LINE_BYTES)));
    for (ptrdiff_t first = 0, n_seen = 0; first < d; first += LANES) {
        const real *panel = (const real *)gaps->precision.data + first * d;
        memset(tile, 0, n_vectors * SC_LINE_BYTES);
        for (ptrdiff_t k = 0; k < v.count; k += RUN)
            multiply_some(n_vectors, (operand){v.lines + k * LANES, 1, LANES, 1}, panel,
                          v.features + k, smaller(RUN, v.count - k), LANES, tile[0]);
        for (ptrdiff_t j = first; j < smaller(first + LANES, d); j++) {
            const int is_seen = n_seen < o && gaps->observed[n_seen] == j;
            real *line = is_seen ? observed + n_seen * LANES : missing + (j - n_seen) * LANES;
            for (ptrdiff_t i = 0; i < n_vectors; i++)
                line[i] = tile[i][j - first];
            n_seen += is_seen;
        }
    }
}

/* Each of the first n columns of Y becomes Z times itself. For one, a triangular solve would leave
 * all other lanes idle. `columns` has room for them, each padded with zeros to whole lines. */
INLINE void multiply_each_by_z(matrix z, real *columns, real *y, ptrdiff_t n)
{
    const ptrdiff_t stride = count_parts(z.n_rows, LANES) * LANES;
    for (ptrdiff_t c = 0; c < n; c++)
        for (ptrdiff_t i = 0; i < z.n_rows; i++)
            columns[c * stride + i] = y[i * LANES + c];
    for (ptrdiff_t top = 0; top < z.n_rows; top += STEP_ROWS) /* which stay in the L1 cache */
        for (ptrdiff_t c = 0; c < n; c++)
            for (ptrdiff_t i = top; i < smaller(top + STEP_ROWS, z.n_rows); i++) {
                const real *column = columns + c * stride;
                vec sums[LINE_VECS] = {0};
                real total = 0;
                for (ptrdiff_t j = 0; j <= i; j += LANES)
                    UNROLL for (int v = 0; v < LINE_VECS; v++)
                        sums[v] += VEC_AT(item_at(z, i, j), v) * VEC_AT(column + j, v);
                UNROLL for (int v = 1; v < LINE_VECS; v++) sums[0] += sums[v];
                UNROLL for (int lane = 0; lane < WIDTH; lane++) total += sums[0][lane];
                y[i * LANES + c] = total;
            }
}

/* out[row + r][column + lane] = tile[r][lane], in float64. */
INLINE void widen_tile(const real *tile, sc_matrix out, ptrdiff_t row, ptrdiff_t column)
{
    for (ptrdiff_t lane = 0; lane < smaller(LANES, out.n_columns - column); lane += SC_COLUMNS)
        for (ptrdiff_t r = 0; r < smaller(LANES, out.n_rows - row); r++) {
            double *restrict line = sc_item(out, row + r, column + lane);
            for (int i = 0; i < SC_COLUMNS; i++)
                line[i] = tile[r * LANES + lane + i];
        }
}

INLINE void gather_observed(const sc_gaps *gaps, sc_matrix vectors, matrix out)
{
    for (ptrdiff_t column = 0; column < vectors.n_columns; column += SC_COLUMNS)
        for (ptrdiff_t k = 0; k < gaps->n_observed; k++) {
            const double *restrict source = sc_item(vectors, gaps->observed[k], column);
            real *restrict line = item_at(out, k, column);
            for (int i = 0; i < SC_COLUMNS; i++)
                line[i] = (real)source[i];
        }
}

OUTLINE void eliminate_gaps(const sc_gaps *gaps, sc_matrix vectors, sc_matrix products,
                            sc_matrix residuals, void *scratch)
{
    const ptrdiff_t o = gaps->n_observed, m = gaps->n_missing, n = vectors.n_columns;
    const matrix u = square_of_gaps(gaps, gaps->u), z = square_of_gaps(gaps, gaps->z);
    real *cursor = scratch, tile[LANES * LANES] __attribute__((aligned(SC_LINE_BYTES)));
    const matrix v = take_zeros(&cursor, o, n), w = take_zeros(&cursor, o, n);
    const matrix y = take_zeros(&cursor, m, n);
    const int is_by_z = n == 1 || gaps->are_apart;
    real *columns = take_zeros(&cursor, is_by_z ? n : 0, m).data;
    nonzero_lines used = {cursor, (ptrdiff_t *)(cursor + o * LANES), 0};
    gather_observed(gaps, vectors, v);
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        list_nonzero(gaps, item_at(v, 0, i), &used);
        multiply_by_precision(gaps, used, smaller(LANES, n - i), item_at(w, 0, i),
                              item_at(y, 0, i));
        if (is_by_z)
            multiply_each_by_z(z, columns, item_at(y, 0, i), smaller(LANES, n - i));
        else
            solve_panel(u, y, i, 0);
    }

    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const ptrdiff_t height = smaller(LANES, n - i);
        for (ptrdiff_t j = i; j < n; j += LANES) {
            const ptrdiff_t width = smaller(LANES, n - j);
            memset(tile, 0, height * SC_LINE_BYTES);
            cross_panels(1, item_at(v, 0, i), height, item_at(w, 0, j), width, o, tile);
            cross_panels(-1, item_at(y, 0, i), height, item_at(y, 0, j), width, m, tile);
            widen_tile(tile, products, i, j);
        }
        for (ptrdiff_t j = 0; j < m; j += LANES) {
            const ptrdiff_t width = smaller(LANES, m - j);
            memset(tile, 0, height * SC_LINE_BYTES);
            for (ptrdiff_t lane = 0; lane < width; lane++)
                for (ptrdiff_t r = 0; r < height; r++)
                    tile[r * LANES + lane] = *sc_item(vectors, gaps->missing[j + lane], i + r);
            cross_panels(1, item_at(y, j, i), height, item_at(z, j, j), width, m - j, tile);
            widen_tile(tile, residuals, i, j);
        }
    }
}

#endif
