/* The loop over the blocks: products of bytes for a tile of vectors, and then their bounds. */
#ifndef SC_SCREEN_LOOP_H
#define SC_SCREEN_LOOP_H

#include "bounds.h"

/* The sums of a tile cover a strip of two registers of rows. */
enum { STRIP_VECS = 2, STRIP_BYTES = STRIP_VECS * VECTOR_BYTES };

/* The strips of a block each prefetch a share of the bytes ahead, in order, so that memory is never
 * idle. The first strip touches every line sooner, so more strips need a longer lead. */
enum { PREFETCH_BYTES = PREFETCH_LINES * SC_LINE_BYTES * (SC_LINE_BYTES / STRIP_BYTES) };

typedef struct {
    const uint8_t *lines;
    ptrdiff_t n_groups, first_row;
    uint32_t eligible; /* a bit for each row */
} block;

typedef words strip_sums[TILE_WORDS][STRIP_VECS];

/* `bound`, `n_vectors` and `prefetches` are constants once this is inlined. */
INLINE void sum_products(sc_bound bound, int n_vectors, int prefetches, const sc_probe *probes,
                         const int32_t *weights, block rows, int lane, strip_sums out)
{
    const int n_words = sc_count_words(bound), stride = TILE_WORDS / n_words * n_words;
    const int mask_word = n_words > 1 ? n_words - 1 : -1;
    const uint8_t *lines = rows.lines + lane * SC_GROUP;
    const uint8_t *ahead = rows.lines + PREFETCH_BYTES + lane * SC_GROUP * rows.n_groups;
    strip_sums sums;
    UNROLL for (int i = 0; i < n_vectors * n_words; i++) {
        const sc_probe *probe = probes + i / n_words;
        const int32_t total = i % n_words ? probe->second.sum : probe->first.sum;
        UNROLL for (int v = 0; v < STRIP_VECS; v++)
            sums[i][v] = (words){0} - (i % n_words == mask_word ? 0 : CODE_BIAS * total);
    }
    for (ptrdiff_t g = 0; g < rows.n_groups; g++, lines += SC_LINE_BYTES, weights += stride) {
        words codes[STRIP_VECS], sizes[STRIP_VECS];
        for (int at = 0; prefetches && at < STRIP_BYTES; at += SC_LINE_BYTES / 2)
            __builtin_prefetch(ahead + g * STRIP_BYTES + at, 0, 2);
        UNROLL for (int v = 0; v < STRIP_VECS; v++) {
            codes[v] = as_codes(((const words *)lines)[v]);
            sizes[v] = magnitudes(((const words *)lines)[v]);
        }
        UNROLL for (int i = 0; i < n_vectors * n_words; i++) {
            const words word = (words){0} + weights[i];
            UNROLL for (int v = 0; v < STRIP_VECS; v++)
                sums[i][v] = i % n_words == mask_word
                                 ? add_products(sums[i][v], sizes[v] & word, sizes[v])
                                 : add_products(sums[i][v], codes[v], word);
        }
    }
    UNROLL for (int i = 0; i < n_vectors * n_words; i++)
        UNROLL for (int v = 0; v < STRIP_VECS; v++) out[i][v] = sums[i][v];
}

INLINE void test_bounds(sc_bound bound, int n_vectors, sc_screen *screen, sc_probe *probes,
                        block rows, int lane, strip_sums sums)
{
    const int n_words = sc_count_words(bound);
    const float *measures = (const float *)(rows.lines + rows.n_groups * SC_LINE_BYTES);
    const sc_sweep *sweep = screen->sweep;
    const int has_keys = n_words == 1 && sweep->axes.keys && sweep->filter.axes.keys;
    for (int q = 0; q < n_vectors; q++) {
        const uint32_t same = has_keys ? sc_same_rows(sweep, probes + q - screen->probes,
                                                      rows.first_row + lane, STRIP_VECS * WIDTH)
                                       : 0;
        UNROLL for (int v = 0; v < STRIP_VECS; v++) {
            const int at = lane + v * WIDTH;
            words own[3];
            UNROLL for (int w = 0; w < n_words; w++) own[w] = sums[q * n_words + w][v];
            const interval keys = bound_keys(bound, probes + q, own, measures + at);
            const uint32_t is_same = same >> v * WIDTH & ((1u << WIDTH) - 1);
            const uint32_t lanes =
                (not_below(keys.upper, probes[q].bar) | is_same) & rows.eligible >> at;
            if (__builtin_expect(lanes != 0, 0)) {
                interval kept = keys;
                for (uint32_t left = is_same; left; left &= left - 1)
                    kept.upper[__builtin_ctz(left)] = INFINITY;
                sc_note_contenders(screen, probes + q, rows.first_row + at, lanes,
                                   (const float *)&kept.upper, (const float *)&kept.lower);
            }
        }
    }
}

/* The first tile prefetches the lines ahead. */
INLINE void screen_block(sc_bound bound, sc_screen *screen, block rows)
{
    const int n_words = sc_count_words(bound), tile_size = TILE_WORDS / n_words;
    const ptrdiff_t n_vectors = screen->sweep->n_vectors;
    for (ptrdiff_t q = 0, count; q < n_vectors; q += count) {
        const ptrdiff_t place = q % tile_size, left = n_vectors - q;
        const int32_t *weights = screen->words + ((q - place) * rows.n_groups + place) * n_words;
        count = left >= tile_size ? tile_size : left >= 4 ? 4 : 1;
        for (int lane = 0; lane < LANES; lane += STRIP_VECS * WIDTH) {
            strip_sums sums;
#define SUM_PRODUCTS(size, prefetches) \
    sum_products(bound, size, prefetches, screen->probes + q, weights, rows, lane, sums)
            const int is_first = q == 0;
            if (count == tile_size)
                is_first ? SUM_PRODUCTS(tile_size, 1) : SUM_PRODUCTS(tile_size, 0);
            else if (count == 4 && tile_size > 4)
                is_first ? SUM_PRODUCTS(4, 1) : SUM_PRODUCTS(4, 0);
            else
                is_first ? SUM_PRODUCTS(1, 1) : SUM_PRODUCTS(1, 0);
#undef SUM_PRODUCTS
            test_bounds(bound, count, screen, screen->probes + q, rows, lane, sums);
        }
    }
}

/* Of the block's rows, those from `first` to `end` that are not hidden. */
INLINE uint32_t eligible_rows(const sc_sweep *sweep, ptrdiff_t first_row, ptrdiff_t first,
                              ptrdiff_t end)
{
    const ptrdiff_t n_lanes = smaller(LANES, end - first_row);
    const uint32_t bits = sc_visible(sweep->filter.hidden, sweep->first_row + first_row, n_lanes);
    return first > first_row ? bits & UINT32_MAX << (first - first_row) : bits;
}

/* Rows in random order give a vector about s (1 + ln(n / s)) contenders, where s is 2 k to 5 k.
 * Far more than that, or nearly every row, means that the bounds are too wide for these rows. */
INLINE int has_too_many(const sc_screen *screen, ptrdiff_t n_screened)
{
    const ptrdiff_t k = screen->sweep->k;
    const ptrdiff_t most = smaller(32 * k + 64 + n_screened / 16, 2 * k + n_screened * 7 / 8);
    return screen->n_contenders > most * screen->sweep->n_vectors;
}

INLINE ptrdiff_t screen_blocks(sc_bound bound, sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const sc_sweep *sweep = screen->sweep;
    const ptrdiff_t d = sweep->rows.n_features;
    for (ptrdiff_t row = first - first % LANES; row < end; row += LANES) {
        if (row > first && (screen->is_full || has_too_many(screen, row - first)))
            return row;
        const block rows = {sweep->quantized->blocks + row / LANES * sc_block_bytes(d),
                            sc_count_groups(d), row, eligible_rows(sweep, row, first, end)};
        if (!rows.eligible)
            continue;
        const uint8_t *measures = rows.lines + rows.n_groups * SC_LINE_BYTES;
        for (int line = 0; line < SC_N_MEASURES; line++)
            prefetch_line((const float *)(measures + line * SC_LINE_BYTES + PREFETCH_BYTES));
        if (sweep->axes.keys && sweep->filter.axes.keys && row + 8 * LANES <= end)
            for (int i = 0; i < LANES; i += 8)
                __builtin_prefetch(sweep->axes.keys + row + 7 * LANES + i);
        screen_block(bound, screen, rows);
    }
    return end;
}

OUTLINE ptrdiff_t screen_rows(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    switch (screen->bound) {
    case SC_BOUND_PRODUCTS:
        return screen_blocks(SC_BOUND_PRODUCTS, screen, first, end);
    case SC_BOUND_DISTANCES:
        return screen_blocks(SC_BOUND_DISTANCES, screen, first, end);
    case SC_BOUND_MASKED_DISTANCES:
        return screen_blocks(SC_BOUND_MASKED_DISTANCES, screen, first, end);
    default:
        return screen_blocks(SC_BOUND_MASKED_COSINES, screen, first, end);
    }
}

#endif
