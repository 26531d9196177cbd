/* The source SC_MASKED_COSINES: tile[q][lane] = <p_o, q_o> / |p_o|, for a unit q_o. */
#ifndef SC_MASKED_COSINES_H
#define SC_MASKED_COSINES_H

#include "observed.h"

/* Eight sums in flight hide the latency of the multiply-add: a dot product and a square for
 * each of COSINE_VECS registers and COSINE_CHAINS features. */
enum { COSINE_VECS = LINE_VECS < 4 ? LINE_VECS : 4, COSINE_CHAINS = 4 / COSINE_VECS };

INLINE void add_entry(const real *strip, entry e, vec *dots, vec *squares)
{
    const real *line = strip + (ptrdiff_t)e.feature * LANES;
    UNROLL for (int v = 0; v < COSINE_VECS; v++) {
        const vec items = VEC_AT(line, v);
        dots[v] += e.value * items;
        squares[v] += items * items;
    }
}

INLINE void add_entries(const real *strip, const entry *e, const entry *end, const real *upcoming,
                        real *dot_line, real *square_line)
{
    vec dots[COSINE_CHAINS][COSINE_VECS] = {0}, squares[COSINE_CHAINS][COSINE_VECS] = {0};
    for (; end - e >= COSINE_CHAINS; e += COSINE_CHAINS)
        UNROLL for (int c = 0; c < COSINE_CHAINS; c++) {
            if (upcoming) {
                prefetch_line(upcoming);
                upcoming += LANES;
            }
            add_entry(strip, e[c], dots[c], squares[c]);
        }
    for (; e < end; e++)
        add_entry(strip, *e, dots[0], squares[0]);
    UNROLL for (int c = 0; c < COSINE_CHAINS; c++)
        UNROLL for (int v = 0; v < COSINE_VECS; v++) {
            VEC_AT(dot_line, v) += dots[c][v];
            VEC_AT(square_line, v) += squares[c][v];
        }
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

/* `tile` has room for 2 n_vectors lines; the second half holds the squares. */
OUTLINE void make_masked_cosines(const real *panel, const real *next_panel,
                                 const observed_lists *lists, real *tile)
{
    const ptrdiff_t n_vectors = lists->n_vectors;
    real *squares = tile + n_vectors * LANES;
    memset(tile, 0, 2 * n_vectors * SC_LINE_BYTES);
    for (ptrdiff_t run = 0; run < lists->n_runs; run++)
        for (ptrdiff_t q = 0; q < n_vectors; q++)
            for (int lane = 0; lane < LANES; lane += COSINE_VECS * WIDTH) {
                const entry *first = first_entry(lists, run, q), *end = end_entry(lists, run, q);
                const ptrdiff_t at = q * LANES + lane;
                if (n_vectors == 1)
                    add_entries(panel + lane, first, end,
                                next_panel + (first - lists->entries) * LANES, tile + at, squares + at);
                else
                    add_entries(panel + lane, first, end, NULL, tile + at, squares + at);
            }
    for (ptrdiff_t q = 0; q < n_vectors; q++)
        divide_by_norms(panel, lists, q, squares + q * LANES, tile + q * LANES);
}

#endif
