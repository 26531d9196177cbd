/* Sweeps over a sparse n x d matrix P, stored by columns, with sums in float64.
 *
 * Each takes 1 to SC_SPARSE_LANES vectors, which share the walk over the entries. A vector's
 * result is the same to the bit whatever goes with it. Nothing here checks its arguments.
 */
#ifndef SC_SPARSE_H
#define SC_SPARSE_H

#include "sweep.h"

#define SC_SPARSE_LANES 8

/* Only the non-empty columns are stored. Any order is right; in order of length, the branch
 * predictor learns where each ends. */
typedef struct {
    const int64_t *features; /* of each stored column */
    const int64_t *starts;   /* column c is the entries starts[c] <= e < starts[c + 1] */
    const int32_t *rows;     /* distinct within a column */
    const void *values;
    ptrdiff_t n_columns, n_rows, n_features;
    int itemsize; /* of the values: 4 or 8 */
} sc_sparse;

typedef enum {
    SC_SPARSE_PRODUCTS, /* d in, n out: P x */
    /* d in, n out: as SC_MASKED_COSINES, but P may hold NaN too. A cosine is NaN, for the caller
     * to redo, if the row's gaps leave too little of the vector's length to tell by subtraction. */
    SC_SPARSE_COSINES,
    SC_SPARSE_COMBINE, /* n in, d out: P' y */
    SC_SPARSE_GRAM     /* n in, n + 1 out: P P' y, and then |P' y|^2 */
} sc_sparse_job;

static inline size_t sc_sparse_workspace(const sc_sparse *p)
{
    return 3 * (p->n_rows + 1) * SC_SPARSE_LANES * sizeof(double) + SC_LINE_BYTES;
}

void sc_run_sparse(const sc_sparse *p, sc_sparse_job job, const double *const *in,
                   double *const *out, int n_vectors, void *workspace);

#endif
