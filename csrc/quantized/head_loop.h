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
        if (!(own->rows.eligible >> lane << (LANES - HEAD_VECS * WIDTH)))
            continue; /* no row of these registers is eligible */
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

/* A narrow filter leaves few blocks, at uneven distances. So a queue holds the next ones that have
 * an eligible row, and only those are fetched. An entry is a block's number above its bits. */
OUTLINE ptrdiff_t list_strips(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const sc_sweep *sweep = screen->sweep;
    const sc_stretch stretch = sc_stretch_of(sweep, first, end);
    const sc_head head = sweep->quantized->head;
    const size_t bytes = sc_head_block_bytes(head.n_codes), n_vectors = sweep->n_vectors;
    uint64_t queue[LEAD_BLOCKS];
    head_block own;
    for (size_t ahead = first / LANES, n_queued = 0, n_done = 0;; n_done++) {
        for (; ahead * LANES < (size_t)end && n_queued < n_done + LEAD_BLOCKS; ahead++) {
            const uint32_t eligible = sc_eligible_rows(stretch, ahead * LANES);
            if (!eligible)
                continue;
            queue[n_queued++ % LEAD_BLOCKS] = (uint64_t)ahead << LANES | eligible;
            for (size_t at = 0; at < bytes; at += SC_LINE_BYTES)
                prefetch_line((const float *)(head.blocks + ahead * bytes + at));
            prefetch_keys(screen, ahead * LANES, end);
        }
        if (n_done == n_queued)
            return end;
        const uint64_t entry = queue[n_done % LEAD_BLOCKS], number = entry >> LANES;
        if (n_done && n_done % (SC_ROWS_PER_CHECK / LANES) == 0 && has_full_strips(screen))
            return number * LANES;
        own.rows = (block){head.blocks + number * bytes, head.n_codes / SC_GROUP, number * LANES,
                           (uint32_t)entry};
        read_measures(&own, screen->bound == SC_BOUND_DISTANCES);
        size_t q = 0;
        for (; q + HEAD_TILE <= n_vectors; q += HEAD_TILE)
            bound_tile(screen, q, &own);
        for (; q < n_vectors; q++)
            bound_strips(1, screen, q, &own);
    }
}

#endif
