/* The source SC_PRODUCTS: tile[q][lane] = <row `lane` of the panel, vector q>. */
#ifndef SC_PRODUCTS_H
#define SC_PRODUCTS_H

#include "multiply.h"

/* Convert the vectors to weights[run][q][RUN]. */
OUTLINE void pack_weights(const double *vectors, ptrdiff_t n_vectors, ptrdiff_t d, real *weights)
{
    for (ptrdiff_t start = 0; start < d; start += RUN)
        for (ptrdiff_t q = 0; q < n_vectors; q++, weights += RUN)
            for (ptrdiff_t j = 0; j < smaller(RUN, d - start); j++)
                weights[j] = (real)vectors[q * d + start + j];
}

/* One vector is bound by memory, so it reads whole lines in order, which the hardware
 * prefetches. It adds up as `multiply` does, so a value does not depend on the other vectors. */
INLINE void add_products_of_one(const real *lines, ptrdiff_t depth, const real *weights, real *tile)
{
    vec sums[LINE_VECS] = {0};
    for (ptrdiff_t j = 0; j < depth; j++)
        UNROLL for (int v = 0; v < LINE_VECS; v++)
            sums[v] += weights[j] * VEC_AT(lines + j * LANES, v);
    UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(tile, v) += sums[v];
}

OUTLINE void make_products(const real *panel, ptrdiff_t d, const real *weights,
                           ptrdiff_t n_vectors, real *tile)
{
    memset(tile, 0, n_vectors * SC_LINE_BYTES);
    for (ptrdiff_t start = 0; start < d; start += RUN, weights += n_vectors * RUN) {
        const real *lines = panel + start * LANES;
        const ptrdiff_t depth = smaller(RUN, d - start);
        if (n_vectors == 1)
            add_products_of_one(lines, depth, weights, tile);
        else
            multiply(n_vectors, (operand){weights, RUN, 1, 1}, lines, depth, LANES, tile);
    }
}

#endif
