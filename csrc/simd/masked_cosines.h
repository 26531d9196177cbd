/* The source SC_MASKED_COSINES: tile[q][lane] = <p_o, q_o> / |p_o|, for a unit q_o. */
#ifndef SC_MASKED_COSINES_H
#define SC_MASKED_COSINES_H

#include "observed.h"

/* Eight sums in flight hide the latency of the multiply-add: a dot product and a square for
 * each of COSINE_VECS registers and COSINE_CHAINS features. */
enum { COSINE_VECS = LINE_VECS < 4 ? LINE_VECS : 4, COSINE_CHAINS = 4 / COSINE_VECS };

INLINE void add_entry(const real *strip, entry e, vec *dots, vec *squares)
{
    UNROLL for (int v = 0; v < COSINE_VECS; v++) {
        const vec items = VEC_AT(strip + (ptrdiff_t)e.feature * LANES, v);
        squares[v] += items * items;
        dots[v] += e.value * items;
    }
}

/* Prefetches a line of `upcoming`, unless that is NULL, for each entry. */
INLINE void add_entries(const real *strip, const entry *entries, ptrdiff_t count,
                        const real *upcoming, real *dot_line, real *square_line)
{
    vec dots[COSINE_CHAINS][COSINE_VECS] = {0}, squares[COSINE_CHAINS][COSINE_VECS] = {0};
    if (count % 2)
        add_entry(strip, entries[count - 1], dots[0], squares[0]);
    for (ptrdiff_t pair = 0; pair < count / 2; pair++)
        UNROLL for (int i = 0; i < 2; i++) {
            if (upcoming)
                prefetch_twice(upcoming + (2 * pair + i) * LANES);
            add_entry(strip, entries[2 * pair + i], dots[i % COSINE_CHAINS],
                      squares[i % COSINE_CHAINS]);
        }
    UNROLL for (int c = 0; c < COSINE_CHAINS; c++)
        UNROLL for (int v = 0; v < COSINE_VECS; v++) {
            VEC_AT(dot_line, v) += dots[c][v];
            VEC_AT(square_line, v) += squares[c][v];
        }
}

INLINE void add_square(const real *strip, entry e, vec *squares)
{
    UNROLL for (int v = 0; v < COSINE_VECS; v++) {
        const vec items = VEC_AT(strip + (ptrdiff_t)e.feature * LANES, v);
        squares[v] += items * items;
    }
}

/* As add_entries, for entries that are 0. They add to the squares alone, at half the cost. */
INLINE void add_zeros(const real *strip, const entry *entries, ptrdiff_t count,
                      const real *upcoming, real *square_line)
{
    vec squares[2][COSINE_VECS] = {0};
    if (count % 2)
        add_square(strip, entries[count - 1], squares[0]);
    for (ptrdiff_t pair = 0; pair < count / 2; pair++)
        UNROLL for (int i = 0; i < 2; i++) {
            if (upcoming)
                prefetch_twice(upcoming + (2 * pair + i) * LANES);
            add_square(strip, entries[2 * pair + i], squares[i]);
        }
    UNROLL for (int v = 0; v < COSINE_VECS; v++)
        VEC_AT(square_line, v) += squares[0][v] + squares[1][v];
}

INLINE void add_run(const real *strip, const observed_lists *lists, ptrdiff_t run, ptrdiff_t q,
                    const real *upcoming, real *dot_line, real *square_line)
{
    const entry *first = first_entry(lists, run, q), *zeros = first_zero(lists, run, q);
    const ptrdiff_t n_zeros = end_entry(lists, run, q) - zeros;
    add_entries(strip, first, zeros - first, upcoming, dot_line, square_line);
    if (n_zeros)
        add_zeros(strip, zeros, n_zeros, upcoming ? upcoming + (zeros - first) * LANES : NULL,
                  square_line);
}

/* Turn the dot products in `line` into cosines. */
INLINE void divide_by_norms(const real *panel, const observed_lists *lists, ptrdiff_t q,
                            const real *restrict squares, real *restrict line)
{
    mask underflowed = {0};
    UNROLL for (int v = 0; v < LINE_VECS; v++)
        underflowed |= (VEC_AT(squares, v) < FAINT_SQUARE) & (VEC_AT(line, v) != 0);
    for (int lane = 0; lane < LANES; lane++)
        line[lane] /= real_sqrt(squares[lane] > FAINT_SQUARE ? squares[lane] : FAINT_SQUARE);
    if (any(underflowed))
        for (int lane = 0; lane < LANES; lane++)
            if (squares[lane] < FAINT_SQUARE && line[lane] != 0)
                line[lane] = rescaled_cosine(lists, q, panel + lane);
}

/* `tile` has room for 2 n_vectors lines; the second half holds the squares.
 *
 * Skipping lines defeats the hardware's prefetching, so the first vector prefetches any next
 * panel in order, at the pace at which it reads this one. Returns how many lines that covered.
 */
OUTLINE ptrdiff_t make_masked_cosines(const real *panel, const real *next_panel,
                                      const observed_lists *lists, real *tile)
{
    const ptrdiff_t n_vectors = lists->n_vectors;
    real *squares = tile + n_vectors * LANES;
    ptrdiff_t n_prefetched = 0;
    memset(tile, 0, 2 * n_vectors * SC_LINE_BYTES);
    for (ptrdiff_t run = 0; run < lists->n_runs; run++)
        for (ptrdiff_t q = 0; q < n_vectors; q++)
            for (int lane = 0; lane < LANES; lane += COSINE_VECS * WIDTH) {
                const ptrdiff_t at = q * LANES + lane;
                if (at == 0 && next_panel) {
                    add_run(panel, lists, run, 0, next_panel + n_prefetched * LANES, tile, squares);
                    n_prefetched += end_entry(lists, run, 0) - first_entry(lists, run, 0);
                } else
                    add_run(panel + lane, lists, run, q, NULL, tile + at, squares + at);
            }
    for (ptrdiff_t q = 0; q < n_vectors; q++)
        divide_by_norms(panel, lists, q, squares + q * LANES, tile + q * LANES);
    return n_prefetched;
}

#endif
