/* Screens the copy only in the strips that the head lists.
 *
 * The bar starts low, so most of the early strips are listed. They wait until it has risen: each
 * *round* screens only the most promising, and by the last, few of the others still reach the bar.
 */
#include "../variant.h"

/* The visible rows of the first round, and by how many times each later one multiplies them. */
#define FIRST_ROUND 4096
#define ROUND_GROWTH 4
/* From this many rows on, it shows whether the head prunes. */
#define TELLING_ROWS 16384
/* Strips that are fetched ahead. */
#define LEAD 2
/* Of the copy, so many bytes stay in the cache while each vector takes its strips of them. */
#define SHARED_BYTES (1 << 18)

/* An integer in the order of the floats. */
static int32_t rank_of(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ (bits < 0 ? INT32_MAX : 0);
}

/* The largest value that at least n of the uppers reach, or one that at most `spare` more do. */
static float nth_largest(const sc_strips *strips, ptrdiff_t n, ptrdiff_t spare)
{
    int32_t least = INT32_MAX, most = INT32_MIN;
    float value = -INFINITY;
    if (strips->count <= n + spare)
        return value;
    for (ptrdiff_t i = 0; i < strips->count; i++) {
        const int32_t rank = rank_of(strips->uppers[i]);
        least = rank < least ? rank : least;
        most = rank > most ? rank : most;
    }
    for (int64_t low = least, high = most; low <= high;) {
        const int32_t middle = (int32_t)(low + (high - low) / 2);
        const int32_t bits = middle ^ (middle < 0 ? INT32_MAX : 0);
        int32_t count = 0;
        float tried;
        memcpy(&tried, &bits, sizeof tried);
        for (ptrdiff_t i = 0; i < strips->count; i++)
            count += strips->uppers[i] >= tried;
        if (n <= count && count <= n + spare)
            return tried;
        value = count > n ? tried : value;
        low = count > n ? (int64_t)middle + 1 : low;
        high = count > n ? high : (int64_t)middle - 1;
    }
    return value;
}

static void keep_from(sc_strips *strips, float least)
{
    ptrdiff_t n_kept = 0;
    for (ptrdiff_t i = 0; i < strips->count; i++) {
        strips->rows[n_kept] = strips->rows[i];
        n_kept += (strips->uppers[n_kept] = strips->uppers[i]) >= least;
    }
    strips->count = n_kept;
}

/* GCC drops a call that only prefetches, unless it is inlined. */
static inline __attribute__((always_inline)) void prefetch_strip(const sc_sweep *sweep,
                                                                 uint64_t strip)
{
    const ptrdiff_t row = strip >> SC_STRIP_ROWS, bytes = sc_block_bytes(sweep->rows.n_features);
    const uint8_t *lines = sweep->quantized->blocks + row / SC_BLOCK_ROWS * bytes;
    for (ptrdiff_t at = row % SC_BLOCK_ROWS * SC_GROUP; at < bytes; at += SC_LINE_BYTES)
        __builtin_prefetch(lines + at);
    if (sweep->quantized->partitions.order)
        __builtin_prefetch(sweep->quantized->partitions.order + row);
}

static void screen_strip(sc_screen *screen, ptrdiff_t q, ptrdiff_t i)
{
    sc_probe *probe = screen->probes + q;
    if (probe->strips.uppers[i] >= probe->head.bar && !screen->gave_up)
        sc_quantized_in_use()->screen_strip(screen, q, probe->strips.rows[i]);
    probe->strips.uppers[i] = NAN;
    if (screen->is_full)
        sc_make_room(screen);
}

/* Screen the vector's strips that reach `least`, and keep the others that reach its bar. */
static void screen_strips(sc_screen *screen, ptrdiff_t q, float least)
{
    sc_probe *probe = screen->probes + q;
    sc_strips *strips = &probe->strips;
    for (ptrdiff_t i = 0, ahead = 0, n_fetched = 0; i < strips->count; i++) {
        if (strips->uppers[i] < least)
            continue;
        for (; ahead < strips->count && n_fetched <= LEAD; ahead++)
            if (strips->uppers[ahead] >= least) {
                if (strips->uppers[ahead] >= probe->head.bar)
                    prefetch_strip(screen->sweep, strips->rows[ahead]);
                n_fetched++;
            }
        n_fetched--;
        screen_strip(screen, q, i);
    }
    keep_from(strips, probe->head.bar);
}

/* Returns how many strips wait. */
static ptrdiff_t screen_the_best(sc_screen *screen)
{
    ptrdiff_t n_waiting = 0;
    for (ptrdiff_t q = 0; q < screen->sweep->n_vectors; q++) {
        sc_strips *strips = &screen->probes[q].strips;
        if (screen->sweep->sink == SC_TOP_K)
            screen_strips(screen, q, nth_largest(strips, screen->sweep->k, screen->sweep->k));
        n_waiting += strips->count;
    }
    return n_waiting;
}

/* All the vectors go through the positions together, so that a strip is fetched once. */
static void screen_together(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const sc_sweep *sweep = screen->sweep;
    const ptrdiff_t bytes = sc_block_bytes(sweep->rows.n_features);
    const ptrdiff_t n_blocks = SHARED_BYTES / bytes + 1;
    for (ptrdiff_t block = first / SC_BLOCK_ROWS; block * SC_BLOCK_ROWS < end;) {
        block += n_blocks;
        const uint64_t stop = (uint64_t)block * SC_BLOCK_ROWS << SC_STRIP_ROWS;
        for (ptrdiff_t q = 0; q < sweep->n_vectors; q++) {
            sc_strips *strips = &screen->probes[q].strips;
            while (strips->n_done < strips->count && strips->rows[strips->n_done] < stop) {
                if (strips->n_done + 1 < strips->count)
                    prefetch_strip(sweep, strips->rows[strips->n_done + 1]);
                screen_strip(screen, q, strips->n_done++);
            }
        }
    }
    for (ptrdiff_t q = 0; q < sweep->n_vectors; q++)
        screen->probes[q].strips.count = screen->probes[q].strips.n_done = 0;
}

static void screen_the_rest(sc_screen *screen, ptrdiff_t n_waiting, ptrdiff_t first, ptrdiff_t end)
{
    if (n_waiting * SC_STRIP_ROWS > end - first)
        screen_together(screen, first, end);
    else
        for (ptrdiff_t q = 0; q < screen->sweep->n_vectors; q++)
            screen_strips(screen, q, -INFINITY);
}

/* Forget all but the bars, so that the same rows can be screened again. */
static void start_again(sc_screen *screen)
{
    for (ptrdiff_t q = 0; q < screen->sweep->n_vectors; q++) {
        sc_clear_hits(screen->probes[q].lowers, screen->sweep->k);
        screen->probes[q].n_listed = screen->probes[q].strips.count = 0;
    }
}

ptrdiff_t sc_screen_by_head(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const ptrdiff_t n_vectors = screen->sweep->n_vectors;
    const double visible = 1 - screen->sweep->filter.hidden_share;
    const ptrdiff_t first_round = (ptrdiff_t)fmin(end, FIRST_ROUND / visible);
    ptrdiff_t row = first;
    while (row < end && !screen->gave_up) {
        const ptrdiff_t size = row == first ? first_round : (row - first) * (ROUND_GROWTH - 1);
        const ptrdiff_t stop = (row + size + SC_BLOCK_ROWS - 1) / SC_BLOCK_ROWS * SC_BLOCK_ROWS;
        row = sc_quantized_in_use()->list_strips(screen, row, stop < end ? stop : end);
        const ptrdiff_t n_waiting = screen_the_best(screen);
        const double share = (double)n_waiting * SC_STRIP_ROWS / n_vectors / (row - first);
        const int is_telling = row - first >= TELLING_ROWS && !screen->sweep->quantized->is_forced;
        const int is_futile = is_telling && share > (row < end ? 0.8 : 0.5);
        if (is_futile && !screen->has_visited) {
            start_again(screen);
            return first;
        }
        if (is_futile || row == end)
            screen_the_rest(screen, n_waiting, first, row);
        for (ptrdiff_t q = 0; q < n_vectors; q++)
            if (screen->probes[q].strips.count > SC_MOST_STRIPS / 2)
                screen_strips(screen, q, -INFINITY);
        if (is_futile)
            break;
    }
    return row;
}

/* Of strips that tie, the first stay. */
static void shorten(sc_probe *probe, ptrdiff_t size)
{
    sc_strips *strips = &probe->strips;
    if (strips->count <= size)
        return;
    keep_from(strips, probe->head.bar = nth_largest(strips, size, 0));
    for (ptrdiff_t i = strips->count - 1, extra = strips->count - size; extra > 0; i--)
        if (strips->uppers[i] == probe->head.bar) {
            strips->uppers[i] = NAN;
            extra--;
        }
    keep_from(strips, probe->head.bar);
}

void sc_screen_shortlist(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const ptrdiff_t size = screen->sweep->filter.shortlist;
    for (ptrdiff_t row = first; row < end;) {
        const ptrdiff_t stop = row + (row - first) + size * SC_BLOCK_ROWS;
        row = sc_quantized_in_use()->list_strips(screen, row, stop < end ? stop : end);
        for (ptrdiff_t q = 0; q < screen->sweep->n_vectors; q++)
            shorten(screen->probes + q, size);
    }
    screen_the_rest(screen, screen_the_best(screen), first, end);
}
