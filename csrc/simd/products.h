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
 * prefetches. It adds up as `multiply` does, so a value does not depend on the other vectors.
 * `n_vecs` is a constant once this is inlined. */
INLINE void add_products_of_one(int n_vecs, const real *lines, ptrdiff_t depth, const real *weights,
                                real *tile)
{
    vec sums[LINE_VECS] = {0};
    for (ptrdiff_t j = 0; j < depth; j++)
        UNROLL for (int v = 0; v < n_vecs; v++)
            sums[v] += weights[j] * VEC_AT(lines + j * LANES, v);
    UNROLL for (int v = 0; v < n_vecs; v++) VEC_AT(tile, v) += sums[v];
}

/* Only the `wanted` lanes need a value. A screen mostly leaves one, and so half of each line. */
OUTLINE void make_products(const real *panel, ptrdiff_t d, const real *weights,
                           ptrdiff_t n_vectors, uint32_t wanted, real *tile)
{
    const int half = wanted << (32 - LANES / 2) ? 0 : LANES / 2;
    memset(tile, 0, n_vectors * SC_LINE_BYTES);
    for (ptrdiff_t start = 0; start < d; start += RUN, weights += n_vectors * RUN) {
        const real *lines = panel + start * LANES;
        const ptrdiff_t depth = smaller(RUN, d - start);
        if (n_vectors == 1 && !(wanted >> half >> LANES / 2))
            add_products_of_one(LINE_VECS / 2, lines + half, depth, weights, tile + half);
        else if (n_vectors == 1)
            add_products_of_one(LINE_VECS, lines, depth, weights, tile);
        else
            multiply(n_vectors, (operand){weights, RUN, 1, 1}, lines, depth, LANES, tile);
    }
}

#endif
