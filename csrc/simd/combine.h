/* The sink SC_COMBINE: sums[q][j] = sum over the rows i of value[q][i] P[i][j].
 *
 * Partial sums are kept in P's type, in one of two forms, and moved to the float64 sums every
 * FLUSH_PANELS panels, so that their rounding error does not grow with n. Each such sum is taken
 * at a scale of its own, or else equal rows would round alike in all of them.
 *
 *   few vectors:  partial[q][j][WIDTH], a register of rows for each feature;
 *   many vectors: partial[q / LANES][j][q % LANES], a matrix product with a vector in each lane.
 */
#ifndef SC_COMBINE_H
#define SC_COMBINE_H

#include "multiply.h"

enum { FLUSH_PANELS = SC_COMBINED_PANELS, MANY_VECTORS = STRIP * 3 / 4 };

INLINE ptrdiff_t count_partial_sums(ptrdiff_t d, ptrdiff_t n_vectors)
{
    if (n_vectors < MANY_VECTORS)
        return d * n_vectors * WIDTH;
    return d * count_parts(n_vectors, LANES) * LANES;
}

/* From 1 to 2, by the golden ratio. */
INLINE real scale_of_sum(ptrdiff_t first_panel)
{
    return 1 + (real)((uint32_t)first_panel * 2654435769u) * (real)0x1p-32;
}

/* Prefetches `pace` items of `upcoming`, at most a line, for each feature. */
INLINE void combine_one(const real *panel, ptrdiff_t d, const real *line, const real *upcoming,
                        ptrdiff_t pace, real *partial)
{
    vec values[LINE_VECS];
    UNROLL for (int v = 0; v < LINE_VECS; v++) values[v] = VEC_AT(line, v);
    for (ptrdiff_t j = 0; j < d; j++) {
        prefetch_twice(upcoming + j * pace);
        vec sum = values[0] * VEC_AT(panel + j * LANES, 0);
        UNROLL for (int v = 1; v < LINE_VECS; v++) sum += values[v] * VEC_AT(panel + j * LANES, v);
        VEC_AT(partial, j) += sum;
    }
}

INLINE void combine_many(const real *panel, ptrdiff_t d, const real *tile, ptrdiff_t n_vectors,
                         real *partial)
{
    real transposed[LANES][LANES] __attribute__((aligned(SC_LINE_BYTES)));
    if (n_vectors < LANES)
        memset(transposed, 0, sizeof transposed);
    for (ptrdiff_t q = 0; q < n_vectors; q++)
        UNROLL for (int row = 0; row < LANES; row++) transposed[row][q] = tile[q * LANES + row];
    multiply(d, (operand){panel, LANES, 1, 1}, transposed[0], LANES, n_vectors, partial);
}

/* Few vectors would wait for memory, so they prefetch the lines that the source did not. */
OUTLINE void combine(const real *panel, const real *next_panel, ptrdiff_t n_prefetched, ptrdiff_t d,
                     const real *tile, ptrdiff_t n_vectors, real *partial)
{
    if (n_vectors < MANY_VECTORS)
        for (ptrdiff_t q = 0; q < n_vectors; q++)
            combine_one(panel, d, tile + q * LANES, next_panel + n_prefetched * LANES,
                        q == 0 ? (d - n_prefetched) * LANES / d : 0, partial + q * d * WIDTH);
    else
        for (ptrdiff_t q = 0; q < n_vectors; q += LANES)
            combine_many(panel, d, tile + q * LANES, smaller(LANES, n_vectors - q),
                         partial + q * d);
}

/* The sink SC_COMBINE_PRECISELY. */
OUTLINE void combine_precisely(const real *panel, ptrdiff_t d, const real *tile,
                               ptrdiff_t n_vectors, double *sums)
{
    for (ptrdiff_t q = 0; q < n_vectors; q++)
        for (ptrdiff_t j = 0; j < d; j++) {
            double chains[8] = {0}, sum = 0;
            for (int lane = 0; lane < LANES; lane += 8)
                for (int c = 0; c < 8; c++)
                    chains[c] += (double)tile[q * LANES + lane + c] * panel[j * LANES + lane + c];
            UNROLL for (int c = 0; c < 4; c++) sum += chains[c] + chains[c + 4];
            sums[q * d + j] += sum;
        }
}

OUTLINE void flush_partial_sums(const real *partial, ptrdiff_t d, ptrdiff_t n_vectors,
                                double unscale, double *sums)
{
    if (n_vectors < MANY_VECTORS)
        for (ptrdiff_t i = 0; i < n_vectors * d; i++) {
            double sum = 0;
            UNROLL for (int lane = 0; lane < WIDTH; lane++) sum += partial[i * WIDTH + lane];
            sums[i] += unscale * sum;
        }
    else
        for (ptrdiff_t q = 0; q < n_vectors; q++)
            for (ptrdiff_t j = 0; j < d; j++)
                sums[q * d + j] += unscale * partial[(q / LANES * d + j) * LANES + q % LANES];
}

#endif
