/* The loop over the head's blocks, which lists the strips that reach each vector's bar. */
#ifndef SC_HEAD_LOOP_H
#define SC_HEAD_LOOP_H

#include "screen_loop.h"

/* The registers of a strip; and the registers and the vectors that are summed together. */
enum {
    STRIP_VECS = SC_STRIP_ROWS / WIDTH,
    HEAD_VECS = STRIP_VECS > 2 ? STRIP_VECS : 2,
    HEAD_TILE = TILE_WORDS * 2 / HEAD_VECS
};

/* A row that is not eligible has the step 0 and an infinite half square. */
typedef struct {
    block rows;
    vec steps[LINE_VECS], halves[LINE_VECS];
} head_block;

INLINE void read_measures(head_block *own, int is_distance)
{
    const unsigned_words *line =
        (const void *)(own->rows.lines + own->rows.n_groups * SC_LINE_BYTES);
    const unsigned_words infinities = (unsigned_words)((vec){0} + INFINITY);
    unsigned_words bits;
    UNROLL for (int lane = 0; lane < WIDTH; lane++) bits[lane] = 1u << lane;
    UNROLL for (int v = 0; v < LINE_VECS; v++) {
        const uint32_t eligible = own->rows.eligible >> v * WIDTH;
        const unsigned_words is_in = (unsigned_words)((bits & eligible) != 0);
        const unsigned_words halves = line[v] << 16 & -(uint32_t)is_distance;
        own->steps[v] = (vec)(line[v] & 0xFFFF0000 & is_in);
        own->halves[v] = (vec)((halves & is_in) | (infinities & ~is_in));
    }
}

/* A large share of the strips can reach the bar, so there is no branch on that. A row that is the
 * vector has no bound. */
INLINE void list_strip(sc_screen *screen, ptrdiff_t q, const head_block *own, int lane,
                       const words *sums)
{
    sc_probe *probe = screen->probes + q;
    const uint16_t eligible = own->rows.eligible >> lane;
    const ptrdiff_t first = own->rows.first_row + lane, count = probe->strips.count;
    vec most;
    UNROLL for (int v = 0; v < STRIP_VECS; v++) {
        const int at = lane / WIDTH + v;
        const vec uppers =
            to_floats(short_total(sums[v])) * probe->head.step * own->steps[at] - own->halves[at];
        most = v ? larger(most, uppers) : uppers;
    }
    const int is_same = screen->keys && same_rows(screen, q, first, SC_STRIP_ROWS) & eligible;
    const float best = is_same ? INFINITY : highest(most);
    probe->strips.uppers[count] = best;
    probe->strips.rows[count] = (uint64_t)first << SC_STRIP_ROWS | eligible;
    probe->strips.count = count + ((best >= probe->head.bar) & (eligible != 0));
}

/* `n_vectors` is a constant once this is inlined. */
INLINE void bound_strips(int n_vectors, sc_screen *screen, ptrdiff_t q, const head_block *own)
{
    const ptrdiff_t n_groups = own->rows.n_groups;
    const int32_t *weights = screen->head_words + q * n_groups;
    UNROLL for (int lane = 0; lane < LANES; lane += HEAD_VECS * WIDTH) {
        const uint8_t *lines = own->rows.lines + lane * SC_GROUP;
        words sums[HEAD_TILE][HEAD_VECS];
        UNROLL for (int i = 0; i < n_vectors; i++)
            UNROLL for (int v = 0; v < HEAD_VECS; v++)
                sums[i][v] = (words){0} + screen->probes[q + i].head.start;
        for (ptrdiff_t g = 0; g < n_groups; g++, lines += SC_LINE_BYTES) {
            words codes[HEAD_VECS];
            UNROLL for (int v = 0; v < HEAD_VECS; v++)
                codes[v] = as_codes(((const words *)lines)[v]);
            UNROLL for (int i = 0; i < n_vectors; i++) {
                const words word = (words){0} + weights[i * n_groups + g];
                UNROLL for (int v = 0; v < HEAD_VECS; v++)
                    sums[i][v] = add_short_products(sums[i][v], codes[v], word);
            }
        }
        UNROLL for (int i = 0; i < n_vectors; i++)
            UNROLL for (int v = 0; v < HEAD_VECS; v += STRIP_VECS)
                list_strip(screen, q + i, own, lane + v * WIDTH, sums[i] + v);
    }
}

/* Apart from the loop over the tiles, whose many addresses would crowd out its registers. */
OUTLINE void bound_tile(sc_screen *screen, ptrdiff_t q, const head_block *own)
{
    bound_strips(HEAD_TILE, screen, q, own);
}

INLINE int has_full_strips(const sc_screen *screen)
{
    int is_full = 0;
    for (ptrdiff_t q = 0; q < screen->sweep->n_vectors; q++)
        is_full |= screen->probes[q].strips.count >= SC_MOST_STRIPS;
    return is_full;
}

OUTLINE ptrdiff_t list_strips(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const sc_head *head = &screen->sweep->quantized->head;
    const ptrdiff_t n_vectors = screen->sweep->n_vectors;
    const ptrdiff_t bytes = sc_head_block_bytes(head->n_codes);
    head_block own;
    for (ptrdiff_t row = first - first % LANES; row < end; row += LANES) {
        if (row > first && row % SC_ROWS_PER_CHECK == 0 && has_full_strips(screen))
            return row;
        own.rows = (block){head->blocks + row / LANES * bytes, head->n_codes / SC_GROUP, row,
                           sc_eligible_rows(screen->sweep, row, first, end)};
        if (!own.rows.eligible)
            continue;
        for (ptrdiff_t at = 0; at < bytes; at += SC_LINE_BYTES)
            prefetch_line((const float *)(own.rows.lines + at + PREFETCH_BYTES));
        prefetch_keys(screen, row, end);
        read_measures(&own, screen->bound == SC_BOUND_DISTANCES);
        ptrdiff_t q = 0;
        for (; q + HEAD_TILE <= n_vectors; q += HEAD_TILE)
            bound_tile(screen, q, &own);
        for (; q < n_vectors; q++)
            bound_strips(1, screen, q, &own);
    }
    return end;
}

#endif
