/* The functions of cholesky.h. Both are left-looking: a block of LANES rows first subtracts what
 * the rows above contribute, as one matrix product, and then solves its own small triangle. */
#ifndef SC_TRIANGULAR_H
#define SC_TRIANGULAR_H

#include "../cholesky.h"
#include "multiply.h"

/* Rounding can push a pivot of a nearly singular matrix below 0. */
#define LEAST_PIVOT_SQUARE (REAL_BYTES == 4 ? 1e-30 : 1e-60)

/* An sc_matrix in either type: a line is LANES columns. */
typedef struct {
    real *data;
    ptrdiff_t n_rows, n_columns;
} matrix;

INLINE real *item_at(matrix a, size_t row, size_t column)
{
    return a.data + (column / LANES * a.n_rows + row) * LANES + column % LANES;
}

/* out[r][lane] += scale sum_k a[k][r] b[k][lane], for two panels. */
OUTLINE void cross_panels(real scale, const real *a, ptrdiff_t a_columns, const real *b,
                          ptrdiff_t b_columns, ptrdiff_t depth, real *out)
{
    for (ptrdiff_t k = 0; k < depth; k += RUN)
        multiply(a_columns, (operand){a + k * LANES, 1, LANES, scale}, b + k * LANES,
                 smaller(RUN, depth - k), b_columns, out);
}

/* The small triangles are solved this many rows at a time, which keeps the sums in flight. */
enum { STEP_ROWS = 4 };

/* block[i] -= the sum over k < first of triangle[k][i] block[k], for the step's rows i. */
INLINE void reduce_step(const real *triangle, real *block, ptrdiff_t first, ptrdiff_t size)
{
    const operand a = {triangle + first, 1, LANES, -1};
    if (first && first + STEP_ROWS <= size)
        multiply(STEP_ROWS, a, block, first, LANES, block + first * LANES);
    else if (first)
        cross_panels(-1, a.items, size - first, block, LANES, first, block + first * LANES);
}

/* line = block[i] - the same sum over the rows of its own step. */
INLINE void reduce_row(const real *triangle, const real *block, ptrdiff_t i, vec *line)
{
    UNROLL for (int v = 0; v < LINE_VECS; v++) line[v] = VEC_AT(block + i * LANES, v);
    for (ptrdiff_t k = i - i % STEP_ROWS; k < i; k++)
        UNROLL for (int v = 0; v < LINE_VECS; v++)
            line[v] -= triangle[k * LANES + i] * VEC_AT(block + k * LANES, v);
}

INLINE void factor_block(real *block, ptrdiff_t size)
{
    for (ptrdiff_t i = 0; i < size; i++) {
        real *row = block + i * LANES;
        vec line[LINE_VECS];
        if (i % STEP_ROWS == 0)
            reduce_step(block, block, i, size);
        reduce_row(block, block, i, line);
        UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(row, v) = line[v];
        const real pivot = real_sqrt(row[i] > LEAST_PIVOT_SQUARE ? row[i] : LEAST_PIVOT_SQUARE);
        UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(row, v) = line[v] * (1 / pivot);
        row[i] = pivot;
    }
}

/* Finish the block of rows from `first` in one panel of B, whose rows above `top` are zero. */
OUTLINE void solve_block(matrix u, ptrdiff_t first, matrix b, ptrdiff_t column, ptrdiff_t top)
{
    const ptrdiff_t size = smaller(LANES, u.n_rows - first);
    const real *triangle = item_at(u, first, first);
    real *block = item_at(b, first, column);
    cross_panels(-1, item_at(u, top, first), size, item_at(b, top, column),
                 smaller(LANES, b.n_columns - column), first - top, block);
    for (ptrdiff_t i = 0; i < size; i++) {
        const real inverse = 1 / triangle[i * LANES + i];
        vec line[LINE_VECS];
        if (i % STEP_ROWS == 0)
            reduce_step(triangle, block, i, size);
        reduce_row(triangle, block, i, line);
        UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(block + i * LANES, v) = line[v] * inverse;
    }
}

INLINE void solve_panel(matrix u, matrix b, ptrdiff_t column, ptrdiff_t top)
{
    for (ptrdiff_t first = top; first < u.n_rows; first += LANES)
        solve_block(u, first, b, column, top);
}

OUTLINE void factor_matrix(matrix a)
{
    for (ptrdiff_t column = 0; column < a.n_rows; column += LANES) {
        const ptrdiff_t size = smaller(LANES, a.n_rows - column);
        const real *panel = item_at(a, 0, column);
        for (ptrdiff_t first = 0; first < column; first += LANES)
            solve_block(a, first, a, column, 0);
        cross_panels(-1, panel, size, panel, size, column, item_at(a, column, column));
        factor_block(item_at(a, column, column), size);
    }
}

#if REAL_BYTES == 8
INLINE matrix as_matrix(sc_matrix a) { return (matrix){a.data, a.n_rows, a.n_columns}; }

OUTLINE void add_cross_product(double scale, sc_matrix a, sc_matrix b, sc_matrix out)
{
    for (ptrdiff_t j = 0; j < b.n_columns; j += LANES)
        for (ptrdiff_t i = 0; i < a.n_columns; i += LANES)
            cross_panels(scale, sc_item(a, 0, i), smaller(LANES, a.n_columns - i), sc_item(b, 0, j),
                         smaller(LANES, b.n_columns - j), a.n_rows, sc_item(out, i, j));
}

OUTLINE void factor(sc_matrix a) { factor_matrix(as_matrix(a)); }

OUTLINE void solve_transposed(sc_matrix u, sc_matrix b)
{
    for (ptrdiff_t column = 0; column < b.n_columns; column += LANES)
        solve_panel(as_matrix(u), as_matrix(b), column, 0);
}
#endif

#endif
