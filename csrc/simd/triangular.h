/* The functions of cholesky.h. Both are left-looking: a block of LANES rows first subtracts what
 * the rows above contribute, as one matrix product, and then solves its own small triangle. */
#ifndef SC_TRIANGULAR_H
#define SC_TRIANGULAR_H

#include "../cholesky.h"
#include "multiply.h"

/* Rounding can push a pivot of a nearly singular matrix below 0. */
#define LEAST_PIVOT_SQUARE 1e-60

/* out[r][lane] += scale sum_k a[k][r] b[k][lane], for two panels. */
OUTLINE void cross_panels(real scale, const real *a, ptrdiff_t a_columns, const real *b,
                          ptrdiff_t b_columns, ptrdiff_t depth, real *out)
{
    for (ptrdiff_t k = 0; k < depth; k += RUN)
        multiply(a_columns, (operand){a + k * LANES, 1, LANES, scale}, b + k * LANES,
                 smaller(RUN, depth - k), b_columns, out);
}

OUTLINE void add_cross_product(double scale, sc_matrix a, sc_matrix b, sc_matrix out)
{
    for (ptrdiff_t j = 0; j < b.n_columns; j += LANES)
        for (ptrdiff_t i = 0; i < a.n_columns; i += LANES)
            cross_panels(scale, sc_item(a, 0, i), smaller(LANES, a.n_columns - i), sc_item(b, 0, j),
                         smaller(LANES, b.n_columns - j), a.n_rows, sc_item(out, i, j));
}

/* line = block[i] - sum over k < i of triangle[k][i] block[k]. */
INLINE void reduce_row(const real *triangle, const real *block, ptrdiff_t i, vec *line)
{
    UNROLL for (int v = 0; v < LINE_VECS; v++) line[v] = VEC_AT(block + i * LANES, v);
    for (ptrdiff_t k = 0; k < i; k++)
        UNROLL for (int v = 0; v < LINE_VECS; v++)
            line[v] -= triangle[k * LANES + i] * VEC_AT(block + k * LANES, v);
}

INLINE void factor_block(real *block, ptrdiff_t size)
{
    for (ptrdiff_t i = 0; i < size; i++) {
        real *row = block + i * LANES;
        vec line[LINE_VECS];
        reduce_row(block, block, i, line);
        UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(row, v) = line[v];
        const real pivot = sqrt(row[i] > LEAST_PIVOT_SQUARE ? row[i] : LEAST_PIVOT_SQUARE);
        UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(row, v) = line[v] * (1 / pivot);
        row[i] = pivot;
    }
}

/* Finish the block of rows from `first` in one panel of B, whose rows above `top` are zero. */
OUTLINE void solve_block(sc_matrix u, ptrdiff_t first, sc_matrix b, ptrdiff_t column, ptrdiff_t top)
{
    const ptrdiff_t size = smaller(LANES, u.n_rows - first);
    const real *triangle = sc_item(u, first, first);
    real *block = sc_item(b, first, column);
    cross_panels(-1, sc_item(u, top, first), size, sc_item(b, top, column),
                 smaller(LANES, b.n_columns - column), first - top, block);
    for (ptrdiff_t i = 0; i < size; i++) {
        const real inverse = 1 / triangle[i * LANES + i];
        vec line[LINE_VECS];
        reduce_row(triangle, block, i, line);
        UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(block + i * LANES, v) = line[v] * inverse;
    }
}

OUTLINE void factor(sc_matrix a)
{
    for (ptrdiff_t column = 0; column < a.n_rows; column += LANES) {
        const ptrdiff_t size = smaller(LANES, a.n_rows - column);
        const real *panel = sc_item(a, 0, column);
        for (ptrdiff_t first = 0; first < column; first += LANES)
            solve_block(a, first, a, column, 0);
        cross_panels(-1, panel, size, panel, size, column, sc_item(a, column, column));
        factor_block(sc_item(a, column, column), size);
    }
}

OUTLINE void solve_transposed(sc_matrix u, sc_matrix b, int is_lower)
{
    for (ptrdiff_t column = 0; column < b.n_columns; column += LANES) {
        const ptrdiff_t top = is_lower ? column : 0;
        for (ptrdiff_t first = top; first < u.n_rows; first += LANES)
            solve_block(u, first, b, column, top);
    }
}

#endif
