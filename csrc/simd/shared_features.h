/* The sources SC_PAIRWISE_PRODUCTS, _DISTANCES and _CORRELATIONS: sums over the features that a
 * row and a vector share. `source` is a constant once these are inlined. */
#ifndef SC_SHARED_FEATURES_H
#define SC_SHARED_FEATURES_H

#include "observed.h"

/* A correlation measures each side from its first shared entry. A constant side is then exactly
 * 0, and taking out the means loses at most a factor of `count`. */
typedef struct {
    vec count, total;
    vec row_origin, vector_origin, row_sum, vector_sum, row_square, vector_square;
} shared_sums;

INLINE void add_shared(sc_source source, vec stored, vec value, shared_sums *sums)
{
    const mask present = stored == stored;
    if (source == SC_PAIRWISE_PRODUCTS)
        sums->total += value * where(present, stored);
    else if (source == SC_PAIRWISE_DISTANCES) {
        const vec difference = where(present, stored - value);
        sums->total -= difference * difference;
    } else {
        const mask is_first = present & (sums->count == 0);
        sums->row_origin += where(is_first, stored);
        sums->vector_origin += where(is_first, value);
        const vec a = where(present, stored - sums->row_origin);
        const vec b = where(present, value - sums->vector_origin);
        sums->total += a * b;
        sums->row_sum += a;
        sums->vector_sum += b;
        sums->row_square += a * a;
        sums->vector_square += b * b;
    }
    sums->count += where(present, 1 - (vec){0});
}

INLINE vec correlation_of(const shared_sums *sums)
{
    const vec row_mean = sums->row_sum / sums->count;
    const vec vector_mean = sums->vector_sum / sums->count;
    const vec row_square = sums->row_square - row_mean * sums->row_sum;
    const vec vector_square = sums->vector_square - vector_mean * sums->vector_sum;
    vec norms;
    for (int lane = 0; lane < WIDTH; lane++)
        norms[lane] = real_sqrt(row_square[lane]) * real_sqrt(vector_square[lane]);
    return where((row_square > FAINT_SQUARE) & (vector_square > FAINT_SQUARE),
                 (sums->total - row_mean * sums->vector_sum) / norms);
}

INLINE void sum_shared(sc_source source, const real *panel, ptrdiff_t d,
                       const observed_lists *lists, real *tile)
{
    enum { VECS = 2 };
    for (int lane = 0; lane < LANES; lane += VECS * WIDTH)
        for (ptrdiff_t q = 0; q < lists->n_vectors; q++) {
            shared_sums sums[VECS] = {0};
            for (ptrdiff_t run = 0; run < lists->n_runs; run++)
                for (const entry *e = first_entry(lists, run, q); e < end_entry(lists, run, q); e++)
                    UNROLL for (int v = 0; v < VECS; v++)
                        add_shared(source, VEC_AT(panel + (ptrdiff_t)e->feature * LANES + lane, v),
                                   e->value - (vec){0}, &sums[v]);
            UNROLL for (int v = 0; v < VECS; v++) {
                const mask shares = sums[v].count > 0;
                vec value = sums[v].total * ((real)d / sums[v].count);
                if (source == SC_PAIRWISE_CORRELATIONS)
                    value = correlation_of(&sums[v]);
                VEC_AT(tile + q * LANES + lane, v) =
                    where(shares, value) + where(~shares, -(real)INFINITY - (vec){0});
            }
        }
}

OUTLINE void make_shared_sums(sc_source source, const real *panel, ptrdiff_t d,
                              const observed_lists *lists, real *tile)
{
    if (source == SC_PAIRWISE_PRODUCTS)
        sum_shared(SC_PAIRWISE_PRODUCTS, panel, d, lists, tile);
    else if (source == SC_PAIRWISE_DISTANCES)
        sum_shared(SC_PAIRWISE_DISTANCES, panel, d, lists, tile);
    else
        sum_shared(SC_PAIRWISE_CORRELATIONS, panel, d, lists, tile);
}

#endif
