/* The source SC_DISTANCES. It squares differences: |p|^2 - 2 <p, q> + |q|^2 would lose the
 * digits that tell close rows apart. */
#ifndef SC_DISTANCES_H
#define SC_DISTANCES_H

#include "observed.h"

/* Eight sums in flight hide the latency of the multiply-add. */
enum { DISTANCE_CHAINS = 8 / LINE_VECS };

INLINE void add_difference(const real *panel, entry e, vec *sums)
{
    UNROLL for (int v = 0; v < LINE_VECS; v++) {
        const vec difference = VEC_AT(panel + (ptrdiff_t)e.feature * LANES, v) - e.value;
        sums[v] += difference * difference;
    }
}

/* Prefetches a line of `upcoming`, unless that is NULL, for each entry. */
INLINE void add_differences(const real *panel, const entry *entries, ptrdiff_t count,
                            const real *upcoming, real *line)
{
    vec sums[DISTANCE_CHAINS][LINE_VECS] = {0};
    ptrdiff_t i = 0;
    for (; i + DISTANCE_CHAINS <= count; i += DISTANCE_CHAINS)
        UNROLL for (int c = 0; c < DISTANCE_CHAINS; c++) {
            if (upcoming)
                prefetch_twice(upcoming + (i + c) * LANES);
            add_difference(panel, entries[i + c], sums[c]);
        }
    for (; i < count; i++)
        add_difference(panel, entries[i], sums[0]);
    UNROLL for (int c = 0; c < DISTANCE_CHAINS; c++)
        UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(line, v) += sums[c][v];
}

/* The first vector prefetches the next panel, as in make_masked_cosines. */
OUTLINE void make_distances(const real *panel, const real *next_panel, ptrdiff_t d,
                            const observed_lists *lists, real *tile)
{
    memset(tile, 0, lists->n_vectors * SC_LINE_BYTES);
    for (ptrdiff_t run = 0; run < lists->n_runs; run++)
        for (ptrdiff_t q = 0; q < lists->n_vectors; q++) {
            const entry *first = first_entry(lists, run, q);
            const ptrdiff_t count = end_entry(lists, run, q) - first;
            if (q == 0 && next_panel) {
                add_differences(panel, first, count, next_panel, tile);
                next_panel += count * LANES;
            } else
                add_differences(panel, first, count, NULL, tile + q * LANES);
        }
    for (ptrdiff_t q = 0; q < lists->n_vectors; q++) {
        const ptrdiff_t n_observed = count_entries(lists, q);
        const real scale = n_observed ? -(real)d / (real)n_observed : 0;
        UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(tile + q * LANES, v) *= scale;
    }
}

#endif
