/* Cholesky factors and products of small float64 matrices, for use inside a parallel loop,
 * where a threaded BLAS would oversubscribe the cores.
 *
 * A matrix is stored in panels of SC_COLUMNS columns, each row by row. Padding columns must hold
 * finite numbers; they never reach the other columns. Nothing here checks its arguments.
 */
#ifndef SC_CHOLESKY_H
#define SC_CHOLESKY_H

#include "sweep.h"

#define SC_COLUMNS (SC_LINE_BYTES / 8)

typedef struct {
    double *data;
    ptrdiff_t n_rows, n_columns;
} sc_matrix;

static inline ptrdiff_t sc_matrix_items(ptrdiff_t n_rows, ptrdiff_t n_columns)
{
    return n_rows * ((n_columns + SC_COLUMNS - 1) / SC_COLUMNS * SC_COLUMNS);
}

static inline double *sc_item(sc_matrix a, size_t row, size_t column)
{
    return a.data + (column / SC_COLUMNS * a.n_rows + row) * SC_COLUMNS + column % SC_COLUMNS;
}

/* out += scale A'B. */
void sc_add_cross_product(double scale, sc_matrix a, sc_matrix b, sc_matrix out);

/* Overwrite the upper triangle of a positive definite A with U, where A = U'U. Of the lower
 * triangle, only the blocks on the diagonal are touched; they must be finite. */
void sc_factor(sc_matrix a);

/* Overwrite B with the solution X of U'X = B. */
void sc_solve_transposed(sc_matrix u, sc_matrix b);

#endif
