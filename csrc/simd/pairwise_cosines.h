/* The source SC_PAIRWISE_COSINES: both sides have gaps, so both norms depend on the pair. */
#ifndef SC_PAIRWISE_COSINES_H
#define SC_PAIRWISE_COSINES_H

#include "observed.h"

enum { PAIR_VECS = 2, PAIR_LANES = PAIR_VECS * WIDTH };

typedef struct {
    vec dot, row_square, vector_square;
    mask overlaps; /* some shared feature is non-zero on both sides */
} pair_sums;

INLINE void add_pair_entries(const real *strip, const entry *e, const entry *end, pair_sums *totals)
{
    pair_sums sums[PAIR_VECS] = {0};
    for (; e < end; e++) {
        const vec value = e->value - (vec){0}, square = value * value;
        const mask non_zero = value != 0;
        UNROLL for (int v = 0; v < PAIR_VECS; v++) {
            const vec stored = VEC_AT(strip + (ptrdiff_t)e->feature * LANES, v);
            const mask present = stored == stored;
            const vec items = where(present, stored);
            sums[v].dot += value * items;
            sums[v].row_square += items * items;
            sums[v].vector_square += where(present, square);
            sums[v].overlaps |= non_zero & (mask)items;
        }
    }
    UNROLL for (int v = 0; v < PAIR_VECS; v++) {
        totals[v].dot += sums[v].dot;
        totals[v].row_square += sums[v].row_square;
        totals[v].vector_square += sums[v].vector_square;
        totals[v].overlaps |= sums[v].overlaps;
    }
}

INLINE void divide_pair_sums(const real *strip, const observed_lists *lists, ptrdiff_t q,
                             const pair_sums *sums, real *cosines)
{
    const mask faint = (sums->row_square < FAINT_SQUARE) | (sums->vector_square < FAINT_SQUARE);
    vec norms;
    for (int lane = 0; lane < WIDTH; lane++)
        norms[lane] = real_sqrt(sums->row_square[lane]) * real_sqrt(sums->vector_square[lane]);
    VEC_AT(cosines, 0) = where(~faint, sums->dot / norms);
    const mask underflowed = faint & sums->overlaps;
    if (any(underflowed))
        for (int lane = 0; lane < WIDTH; lane++)
            if (underflowed[lane])
                cosines[lane] = rescaled_cosine(lists, q, strip + lane);
}

OUTLINE void make_pairwise_cosines(const real *panel, const observed_lists *lists, real *tile)
{
    for (int lane = 0; lane < LANES; lane += PAIR_LANES)
        for (ptrdiff_t q = 0; q < lists->n_vectors; q++) {
            pair_sums sums[PAIR_VECS] = {0};
            for (ptrdiff_t run = 0; run < lists->n_runs; run++)
                add_pair_entries(panel + lane, first_entry(lists, run, q),
                                 end_entry(lists, run, q), sums);
            for (int v = 0; v < PAIR_VECS; v++)
                divide_pair_sums(panel + lane + v * WIDTH, lists, q, &sums[v],
                                 tile + q * LANES + lane + v * WIDTH);
        }
}

#endif
