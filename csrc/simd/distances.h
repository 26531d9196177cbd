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

INLINE real scale_of_distances(const observed_lists *lists, ptrdiff_t q, ptrdiff_t d)
{
    const ptrdiff_t n_observed = count_entries(lists, q);
    return n_observed ? -(real)d / (real)n_observed : 0;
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
        const real scale = scale_of_distances(lists, q, d);
        UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(tile + q * LANES, v) *= scale;
    }
}

/* The same values for vector q alone, in a line for each of so many panels. d is at most RUN. */
OUTLINE void make_distances_of_one(const real *panel, ptrdiff_t n_panels, ptrdiff_t d,
                                   const observed_lists *lists, ptrdiff_t q, real *lines)
{
    const entry *first = first_entry(lists, 0, q);
    const ptrdiff_t count = end_entry(lists, 0, q) - first;
    const real scale = scale_of_distances(lists, q, d);
    for (ptrdiff_t p = 0; p < n_panels; p++, panel += d * LANES, lines += LANES) {
        vec sums[LINE_VECS] = {0};
        if (q == 0)
            add_differences(panel, first, count, panel + d * LANES, (real *)sums);
        else
            add_differences(panel, first, count, NULL, (real *)sums);
        UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(lines, v) = sums[v] * scale;
    }
}

#endif
