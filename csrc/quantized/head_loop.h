/* The loop over the head's blocks, which lists the strips that reach each vector's bar. */
#ifndef SC_HEAD_LOOP_H
#define SC_HEAD_LOOP_H

#include "screen_loop.h"

/* The registers of a strip; and the registers and the vectors that are summed together. */
enum {
    STRIP_VECS = SC_STRIP_ROWS / WIDTH,
    HEAD_VECS = STRIP_VECS > 2 ? STRIP_VECS : 2,
    HEAD_TILE = VECTOR_BYTES == 32 ? 6 : TILE_WORDS * 2 / HEAD_VECS,
    TILED_VECTORS = 48 /* a multiple of that, with a bit for each in a word */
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

typedef words head_sums[HEAD_TILE][HEAD_VECS];

/* For the rows from `lane` on. `n_vectors` is a constant once this is inlined. */
INLINE void sum_codes(int n_vectors, const sc_head_vector *const *vectors, const head_block *own,
                      int lane, head_sums sums)
{
    const uint8_t *lines = own->rows.lines + lane * SC_GROUP;
    UNROLL for (int i = 0; i < n_vectors; i++)
        UNROLL for (int v = 0; v < HEAD_VECS; v++) sums[i][v] = (words){0} + vectors[i]->start;
    for (ptrdiff_t g = 0; g < own->rows.n_groups; g++, lines += SC_LINE_BYTES) {
        words codes[HEAD_VECS];
        UNROLL for (int v = 0; v < HEAD_VECS; v++) codes[v] = as_codes(((const words *)lines)[v]);
        UNROLL for (int i = 0; i < n_vectors; i++) {
            const words word = (words){0} + vectors[i]->words[g];
            UNROLL for (int v = 0; v < HEAD_VECS; v++)
                sums[i][v] = add_short_products(sums[i][v], codes[v], word);
        }
    }
}

/* Its highest lane is the best upper bound of the strip at `lane`. */
INLINE vec bound_strip(const sc_head_vector *vector, const head_block *own, int lane,
                       const words *sums)
{
    vec most;
    UNROLL for (int v = 0; v < STRIP_VECS; v++) {
        const int at = lane / WIDTH + v;
        const vec uppers =
            to_floats(short_total(sums[v])) * vector->step * own->steps[at] - own->halves[at];
        most = v ? larger(most, uppers) : uppers;
    }
    return most;
}

/* Whether the registers from `lane` on have an eligible row. */
INLINE int is_wanted(const head_block *own, int lane)
{
    return own->rows.eligible >> lane << (LANES - HEAD_VECS * WIDTH) != 0;
}

/* A row that is the vector has no bound. */
INLINE int has_same_row(const sc_screen *screen, ptrdiff_t q, const head_block *own, int lane)
{
    const uint16_t eligible = own->rows.eligible >> lane;
    return screen->keys &&
           same_rows(screen, q, own->rows.first_row + lane, SC_STRIP_ROWS) & eligible;
}

/* There is no branch on `is_kept`, which can be hard to predict. */
INLINE void list_strip(sc_strips *strips, const head_block *own, int lane, float best, int is_kept)
{
    const uint16_t eligible = own->rows.eligible >> lane;
    const ptrdiff_t count = strips->count;
    strips->uppers[count] = best;
    strips->rows[count] = (uint64_t)(own->rows.first_row + lane) << SC_STRIP_ROWS | eligible;
    strips->count = count + (is_kept & (eligible != 0));
}

INLINE void bound_one(sc_screen *screen, ptrdiff_t q, const head_block *own)
{
    const sc_head_vector *vector = sc_head_vector_at(screen, q);
    sc_probe *probe = screen->probes + q;
    UNROLL for (int first = 0; first < LANES; first += HEAD_VECS * WIDTH) {
        head_sums sums;
        if (!is_wanted(own, first))
            continue;
        sum_codes(1, &vector, own, first, sums);
        UNROLL for (int v = 0; v < HEAD_VECS; v += STRIP_VECS) {
            const int lane = first + v * WIDTH;
            const float most = highest(bound_strip(vector, own, lane, sums[0] + v));
            const float best = has_same_row(screen, q, own, lane) ? INFINITY : most;
            list_strip(&probe->strips, own, lane, best, best >= probe->head.bar);
        }
    }
}

/* For the registers of rows from `first` on, and so many vectors from q on. Few vectors
 * want a strip, so a bit for each spares the others' lists and the search for their best lane.
 * It is apart from the loop over the blocks, whose many addresses would crowd out its registers. */
OUTLINE void bound_tiles(sc_screen *screen, ptrdiff_t q, int count, const head_block *own,
                         int first)
{
    enum { N_STRIPS = HEAD_VECS / STRIP_VECS };
    const size_t bytes = sc_head_vector_bytes(own->rows.n_groups * SC_GROUP);
    const char *items = (const char *)sc_head_vector_at(screen, q);
    vec mosts[N_STRIPS][TILED_VECTORS];
    for (int at = 0; at < count; at += HEAD_TILE) {
        const sc_head_vector *vectors[HEAD_TILE];
        head_sums sums;
        UNROLL for (int i = 0; i < HEAD_TILE; i++)
            vectors[i] = (const void *)(items + smaller(at + i, count - 1) * bytes);
        sum_codes(HEAD_TILE, vectors, own, first, sums);
        UNROLL for (int i = 0; i < HEAD_TILE; i++)
            UNROLL for (int s = 0; s < N_STRIPS; s++)
                mosts[s][at + i] = bound_strip(vectors[i], own, first + s * SC_STRIP_ROWS,
                                               sums[i] + s * STRIP_VECS);
    }
    UNROLL for (int s = 0; s < N_STRIPS; s++) {
        const int lane = first + s * SC_STRIP_ROWS;
        uint64_t wanting = 0;
        for (int i = 0; screen->keys && i < count; i++)
            if (has_same_row(screen, q + i, own, lane))
                mosts[s][i] = (vec){0} + INFINITY;
        for (int i = count - 1; i >= 0; i--) {
            const sc_head_vector *vector = (const void *)(items + i * bytes);
            wanting += wanting + (not_below(mosts[s][i], vector->bar) != 0);
        }
        for (uint64_t left = wanting; left; left &= left - 1) {
            const int i = __builtin_ctzll(left);
            list_strip(&screen->probes[q + i].strips, own, lane, highest(mosts[s][i]), 1);
        }
    }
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
    const size_t n_left = n_vectors % HEAD_TILE;
    const size_t n_tiled = n_vectors - (3 * n_left > HEAD_TILE ? 0 : n_left);
    uint64_t queue[LEAD_BLOCKS];
    head_block own;
    for (size_t q = 0; q < n_tiled; q++)
        sc_head_vector_at(screen, q)->bar = screen->probes[q].head.bar;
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
        for (size_t q = 0; q < n_tiled; q += TILED_VECTORS)
            for (int lane = 0; lane < LANES; lane += HEAD_VECS * WIDTH)
                if (is_wanted(&own, lane))
                    bound_tiles(screen, q, smaller(TILED_VECTORS, n_tiled - q), &own, lane);
        for (size_t q = n_tiled; q < n_vectors; q++)
            bound_one(screen, q, &own);
    }
}

#endif
