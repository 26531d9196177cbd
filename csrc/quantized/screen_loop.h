/* The loop over the blocks: products of bytes for a tile of vectors, and then their bounds. */
#ifndef SC_SCREEN_LOOP_H
#define SC_SCREEN_LOOP_H

#include "bounds.h"

/* The sums of a tile cover two registers of rows. */
enum { TILE_VECS = 2, TILE_BYTES = TILE_VECS * VECTOR_BYTES };

/* The parts of a block each prefetch a share of the bytes ahead, in order, so that memory is never
 * idle. The first part touches every line sooner, so more parts need a longer lead. */
enum { PREFETCH_BYTES = PREFETCH_LINES * SC_LINE_BYTES * (SC_LINE_BYTES / TILE_BYTES) };
/* Keys, and the head's short blocks, are fetched so many blocks ahead. */
enum { LEAD_BLOCKS = 8 };

typedef struct {
    const uint8_t *lines;
    ptrdiff_t n_groups, first_row;
    uint32_t eligible; /* a bit for each row */
} block;

typedef words tile_sums[TILE_WORDS][TILE_VECS];

/* The first four arguments are constants once this is inlined. */
INLINE void sum_products(sc_bound bound, int n_vectors, int n_vecs, int prefetches,
                         const sc_probe *probes, const int32_t *weights, block rows, int lane,
                         tile_sums out)
{
    const int n_words = sc_count_words(bound), stride = TILE_WORDS / n_words * n_words;
    const int mask_word = n_words > 1 ? n_words - 1 : -1;
    const uint8_t *lines = rows.lines + lane * SC_GROUP;
    const uint8_t *ahead = rows.lines + PREFETCH_BYTES + lane * SC_GROUP * rows.n_groups;
    tile_sums sums;
    UNROLL for (int i = 0; i < n_vectors * n_words; i++) {
        const sc_probe *probe = probes + i / n_words;
        const int32_t total = i % n_words ? probe->second.sum : probe->first.sum;
        UNROLL for (int v = 0; v < n_vecs; v++)
            sums[i][v] = (words){0} - (i % n_words == mask_word ? 0 : CODE_BIAS * total);
    }
    for (ptrdiff_t g = 0; g < rows.n_groups; g++, lines += SC_LINE_BYTES, weights += stride) {
        words codes[TILE_VECS], sizes[TILE_VECS];
        for (int at = 0; prefetches && at < TILE_BYTES; at += SC_LINE_BYTES / 2)
            __builtin_prefetch(ahead + g * TILE_BYTES + at, 0, 2);
        UNROLL for (int v = 0; v < n_vecs; v++) {
            codes[v] = as_codes(((const words *)lines)[v]);
            sizes[v] = magnitudes(((const words *)lines)[v]);
        }
        UNROLL for (int i = 0; i < n_vectors * n_words; i++) {
            const words word = (words){0} + weights[i];
            UNROLL for (int v = 0; v < n_vecs; v++)
                sums[i][v] = i % n_words == mask_word
                                 ? add_products(sums[i][v], sizes[v] & word, sizes[v])
                                 : add_products(sums[i][v], codes[v], word);
        }
    }
    UNROLL for (int i = 0; i < n_vectors * n_words; i++)
        UNROLL for (int v = 0; v < n_vecs; v++) out[i][v] = sums[i][v];
}

INLINE uint32_t same_rows(const sc_screen *screen, ptrdiff_t q, ptrdiff_t first, int count)
{
    return sc_same_rows(screen->sweep, screen->keys, q, first, count);
}

INLINE void prefetch_keys(const sc_screen *screen, ptrdiff_t row, ptrdiff_t end)
{
    for (int i = 0; screen->keys && row + LANES <= end && i < LANES; i += 8)
        __builtin_prefetch(screen->keys + row + i);
}

INLINE void test_bounds(sc_bound bound, int n_vectors, int n_vecs, sc_screen *screen,
                        sc_probe *probes, block rows, int lane, tile_sums sums)
{
    const int n_words = sc_count_words(bound);
    const float *measures = (const float *)(rows.lines + rows.n_groups * SC_LINE_BYTES);
    const int has_keys = n_words == 1 && screen->keys;
    for (int q = 0; q < n_vectors; q++) {
        const uint32_t same = has_keys ? same_rows(screen, probes + q - screen->probes,
                                                   rows.first_row + lane, n_vecs * WIDTH)
                                       : 0;
        UNROLL for (int v = 0; v < n_vecs; v++) {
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

INLINE const int32_t *words_of(sc_bound bound, const sc_screen *screen, ptrdiff_t q, block rows)
{
    const ptrdiff_t place = q % (TILE_WORDS / sc_count_words(bound));
    return screen->words + ((q - place) * rows.n_groups + place) * sc_count_words(bound);
}

/* The first tile prefetches the lines ahead. */
INLINE void screen_block(sc_bound bound, sc_screen *screen, block rows)
{
    const int n_words = sc_count_words(bound), tile_size = TILE_WORDS / n_words;
    const ptrdiff_t n_vectors = screen->sweep->n_vectors;
    for (ptrdiff_t q = 0, count; q < n_vectors; q += count) {
        const ptrdiff_t left = n_vectors - q;
        const int32_t *weights = words_of(bound, screen, q, rows);
        count = left >= tile_size ? tile_size : left >= 4 ? 4 : 1;
        for (int lane = 0; lane < LANES; lane += TILE_VECS * WIDTH) {
            tile_sums sums;
#define SUM_PRODUCTS(size, prefetches) \
    sum_products(bound, size, TILE_VECS, prefetches, screen->probes + q, weights, rows, lane, sums)
            const int is_first = q == 0;
            if (count == tile_size)
                is_first ? SUM_PRODUCTS(tile_size, 1) : SUM_PRODUCTS(tile_size, 0);
            else if (count == 4 && tile_size > 4)
                is_first ? SUM_PRODUCTS(4, 1) : SUM_PRODUCTS(4, 0);
            else
                is_first ? SUM_PRODUCTS(1, 1) : SUM_PRODUCTS(1, 0);
#undef SUM_PRODUCTS
            test_bounds(bound, count, TILE_VECS, screen, screen->probes + q, rows, lane, sums);
        }
    }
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
    const sc_stretch stretch = sc_stretch_of(sweep, first, end);
    const ptrdiff_t d = sweep->rows.n_features;
    for (ptrdiff_t row = first - first % LANES; row < end; row += LANES) {
        if (row > first && (screen->is_full || has_too_many(screen, row - first)))
            return row;
        const block rows = {sweep->quantized->blocks + row / LANES * sc_block_bytes(d),
                            sc_count_groups(d), row, sc_eligible_rows(stretch, row)};
        if (!rows.eligible)
            continue;
        const uint8_t *measures = rows.lines + rows.n_groups * SC_LINE_BYTES;
        for (int line = 0; line < SC_N_MEASURES; line++)
            prefetch_line((const float *)(measures + line * SC_LINE_BYTES + PREFETCH_BYTES));
        prefetch_keys(screen, row + LEAD_BLOCKS * LANES, end);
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

INLINE void screen_one(sc_bound bound, sc_screen *screen, ptrdiff_t q, uint64_t strip)
{
    enum { N_VECS = WIDTH < SC_STRIP_ROWS ? TILE_VECS : 1 };
    const ptrdiff_t d = screen->sweep->rows.n_features, row = strip >> SC_STRIP_ROWS;
    const int first = row % LANES;
    const block rows = {screen->sweep->quantized->blocks + row / LANES * sc_block_bytes(d),
                        sc_count_groups(d), row - first, (uint32_t)(uint16_t)strip << first};
    for (int lane = first; lane < first + SC_STRIP_ROWS; lane += N_VECS * WIDTH) {
        tile_sums sums;
        sum_products(bound, 1, N_VECS, 0, screen->probes + q, words_of(bound, screen, q, rows),
                     rows, lane, sums);
        test_bounds(bound, 1, N_VECS, screen, screen->probes + q, rows, lane, sums);
    }
}

/* One of the head's strips, for one vector. */
OUTLINE void screen_strip(sc_screen *screen, ptrdiff_t q, uint64_t strip)
{
    if (screen->bound == SC_BOUND_PRODUCTS)
        screen_one(SC_BOUND_PRODUCTS, screen, q, strip);
    else if (screen->bound == SC_BOUND_DISTANCES)
        screen_one(SC_BOUND_DISTANCES, screen, q, strip);
    else
        screen_one(SC_BOUND_MASKED_COSINES, screen, q, strip);
}

#endif
